// The simulated entry points, with the ABI of cuda.h.
#ifndef PTXSIM_CUDAAPI_H
#define PTXSIM_CUDAAPI_H

#include <cstddef>
#include <cstdint>

namespace ptxsim {
/// A context, module, function, stream, event or graph. It is never reused, so
/// a stale one is always noticed.
using Handle = uintptr_t;
using DevicePointer = uint64_t;

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  Handle stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

#pragma GCC visibility push(default)
extern "C" {
int cuInit(unsigned flags);
int cuDriverGetVersion(int *version);
int cuGetErrorName(int status, const char **name);
int cuGetErrorString(int status, const char **text);

int cuDeviceGet(int *device, int ordinal);
int cuDeviceGetCount(int *count);
int cuDeviceGetName(char *name, int size, int device);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuDevicePrimaryCtxRetain(Handle *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuCtxPushCurrent_v2(Handle context);
int cuCtxPopCurrent_v2(Handle *context);
int cuCtxGetCurrent(Handle *context);
int cuCtxSetCurrent(Handle context);
int cuCtxSynchronize();

int cuModuleLoadDataEx(Handle *module, const void *image, unsigned count,
                       const int *options, void **values);
int cuModuleGetFunction(Handle *function, Handle module, const char *name);
int cuFuncSetAttribute(Handle function, int attribute, int value);
int cuModuleUnload(Handle module);
int cuLaunchKernel(Handle function, unsigned gridX, unsigned gridY,
                   unsigned gridZ, unsigned blockX, unsigned blockY,
                   unsigned blockZ, unsigned sharedBytes, Handle stream,
                   void **parameters, void **extra);
int cuLaunchKernelEx(const LaunchConfig *config, Handle function,
                     void **parameters, void **extra);

int cuMemAlloc_v2(DevicePointer *pointer, size_t size);
int cuMemFree_v2(DevicePointer pointer);
int cuMemHostAlloc(void **pointer, size_t size, unsigned flags);
int cuMemFreeHost(void *pointer);
int cuMemcpyHtoD_v2(DevicePointer to, const void *from, size_t size);
int cuMemcpyDtoH_v2(void *to, DevicePointer from, size_t size);
int cuMemcpyDtoD_v2(DevicePointer to, DevicePointer from, size_t size);
int cuMemcpyHtoDAsync_v2(DevicePointer to, const void *from, size_t size,
                         Handle stream);
int cuMemcpyDtoHAsync_v2(void *to, DevicePointer from, size_t size,
                         Handle stream);
int cuMemcpyDtoDAsync_v2(DevicePointer to, DevicePointer from, size_t size,
                         Handle stream);
int cuMemsetD8Async(DevicePointer to, unsigned char value, size_t size,
                    Handle stream);
int cuPointerGetAttribute(void *value, int attribute, DevicePointer pointer);
int cuPointerGetAttributes(unsigned count, const int *attributes, void **values,
                           DevicePointer pointer);

int cuStreamCreate(Handle *stream, unsigned flags);
int cuStreamDestroy_v2(Handle stream);
int cuStreamSynchronize(Handle stream);
int cuStreamQuery(Handle stream);
int cuStreamWaitEvent(Handle stream, Handle event, unsigned flags);
int cuEventCreate(Handle *event, unsigned flags);
int cuEventRecord(Handle event, Handle stream);
int cuEventRecordWithFlags(Handle event, Handle stream, unsigned flags);
int cuEventElapsedTime(float *milliseconds, Handle start, Handle end);
int cuEventSynchronize(Handle event);
int cuEventQuery(Handle event);
int cuEventDestroy_v2(Handle event);

int cuThreadExchangeStreamCaptureMode(int *mode);
int cuStreamIsCapturing(Handle stream, int *status);
int cuStreamBeginCapture_v2(Handle stream, int mode);
int cuStreamEndCapture(Handle stream, Handle *graph);
int cuGraphInstantiateWithFlags(Handle *executable, Handle graph,
                                unsigned long long flags);
int cuGraphLaunch(Handle executable, Handle stream);
int cuGraphDestroy(Handle graph);
int cuGraphExecDestroy(Handle executable);
}
#pragma GCC visibility pop

} // namespace ptxsim

#endif
