// The part of NVIDIA's driver API that the runtime uses, declared here so that
// it builds without CUDA. test/runtime/CudaApiCheck.cpp compares it to cuda.h.
#ifndef FUSEC_RUNTIME_CUDAAPI_H
#define FUSEC_RUNTIME_CUDAAPI_H

#include <cstddef>

namespace fusec::cuda {

using Result = int;
using Device = int;
/// A context, module, kernel, stream, event or graph.
using Handle = void *;
/// A CUdeviceptr, which is passed like a pointer.
using Address = const void *;

constexpr Result OutOfMemory = 2;
constexpr Result StubLibrary = 34;
constexpr Result NoDevice = 100;
constexpr Result JitNotFound = 221;
constexpr Result UnsupportedPtxVersion = 222;
constexpr Result JitDisabled = 223;

constexpr int CapabilityMajor = 75, CapabilityMinor = 76;
constexpr int JitErrorLog = 5, JitErrorLogSize = 6;
constexpr int PointerMemoryType = 2, PointerDevice = 9;
constexpr unsigned HostMemory = 1, DeviceMemory = 2;
constexpr unsigned StreamNonBlocking = 1;
constexpr unsigned EventWithoutTiming = 2;
constexpr unsigned EventRecordExternal = 1;
constexpr int CaptureRelaxed = 2;
constexpr int MaxDynamicSharedBytes = 8;
constexpr int MayStartEarly = 6; ///< Programmatic stream serialization.

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned blocks[3], threads[3], sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// CUDA 11.4, which brought cuGraphInstantiateWithFlags.
constexpr int OldestDriver = 11040;
/// CUDA 12.3, from which on a graph can hold kernels that start early.
constexpr int OverlappingDriver = 12030;

// X(name, the suffix of its symbol, parameters...). Each returns a Result.
// clang-format off
#define FUSEC_CUDA_FUNCTIONS(X)                                                \
  X(cuDriverGetVersion, "", int *)                                             \
  X(cuInit, "", unsigned)                                                      \
  X(cuGetErrorName, "", Result, const char **)                                 \
  X(cuGetErrorString, "", Result, const char **)                               \
  X(cuDeviceGetCount, "", int *)                                               \
  X(cuDeviceGet, "", Device *, int)                                            \
  X(cuDeviceGetName, "", char *, int, Device)                                  \
  X(cuDeviceGetAttribute, "", int *, int, Device)                              \
  X(cuDevicePrimaryCtxRetain, "", Handle *, Device)                            \
  X(cuDevicePrimaryCtxRelease, "_v2", Device)                                  \
  X(cuCtxGetCurrent, "", Handle *)                                             \
  X(cuCtxSetCurrent, "", Handle)                                               \
  X(cuModuleLoadDataEx, "", Handle *, const void *, unsigned, int *, void **)  \
  X(cuModuleGetFunction, "", Handle *, Handle, const char *)                   \
  X(cuFuncSetAttribute, "", Handle, int, int)                                  \
  X(cuModuleUnload, "", Handle)                                                \
  X(cuMemAlloc, "_v2", void **, size_t)                                        \
  X(cuMemFree, "_v2", void *)                                                  \
  X(cuMemHostAlloc, "", void **, size_t, unsigned)                             \
  X(cuMemFreeHost, "", void *)                                                 \
  X(cuMemcpyHtoDAsync, "_v2", Address, const void *, size_t, Handle)           \
  X(cuMemcpyDtoHAsync, "_v2", void *, Address, size_t, Handle)                 \
  X(cuMemcpyDtoDAsync, "_v2", Address, Address, size_t, Handle)                \
  X(cuMemsetD8Async, "", Address, unsigned char, size_t, Handle)               \
  X(cuPointerGetAttributes, "", unsigned, int *, void **, Address)             \
  X(cuStreamCreate, "", Handle *, unsigned)                                    \
  X(cuStreamDestroy, "_v2", Handle)                                            \
  X(cuStreamSynchronize, "", Handle)                                           \
  X(cuStreamWaitEvent, "", Handle, Handle, unsigned)                           \
  X(cuThreadExchangeStreamCaptureMode, "", int *)                              \
  X(cuStreamIsCapturing, "", Handle, int *)                                    \
  X(cuStreamBeginCapture, "_v2", Handle, int)                                  \
  X(cuStreamEndCapture, "", Handle, Handle *)                                  \
  X(cuEventCreate, "", Handle *, unsigned)                                     \
  X(cuEventDestroy, "_v2", Handle)                                             \
  X(cuEventRecord, "", Handle, Handle)                                         \
  X(cuEventRecordWithFlags, "", Handle, Handle, unsigned)                      \
  X(cuEventSynchronize, "", Handle)                                            \
  X(cuLaunchKernel, "", Handle, unsigned, unsigned, unsigned, unsigned,        \
    unsigned, unsigned, unsigned, Handle, void **, void **)                    \
  X(cuGraphInstantiateWithFlags, "", Handle *, Handle, unsigned long long)     \
  X(cuGraphLaunch, "", Handle, Handle)                                         \
  X(cuGraphDestroy, "", Handle)                                                \
  X(cuGraphExecDestroy, "", Handle)

// One that the oldest driver lacks.
#define FUSEC_CUDA_LATER_FUNCTIONS(X)                                          \
  X(cuLaunchKernelEx, "", const LaunchConfig *, Handle, void **, void **)

// One that cuda.h now replaces with a version that few drivers have.
#define FUSEC_CUDA_EARLIER_FUNCTIONS(X)                                        \
  X(cuEventElapsedTime, "", float *, Handle, Handle)
// clang-format on

} // namespace fusec::cuda

#endif // FUSEC_RUNTIME_CUDAAPI_H
