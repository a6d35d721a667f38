// Compiles only if the runtime's declarations agree with NVIDIA's.
#if __has_include(<cuda.h>)

#include "CudaApi.h"

#include <cuda.h>
#include <string_view>
#include <type_traits>

namespace fusec::cuda {
namespace {

/// Whether a value of either type is passed in the same way, and so is what it
/// points to, as far as both types say.
template <typename Ours, typename Theirs> constexpr bool alike() {
  if constexpr (std::is_void_v<Ours> || std::is_void_v<Theirs>)
    return true;
  else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
    return alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  else
    return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs>;
}

template <typename... Ours, typename... Theirs>
constexpr bool agree(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return (alike<Ours, Theirs>() && ...);
}

// cuda.h renames a function to its current version with a macro.
#define SPELLING(name) #name
#define CHECK(name, suffix, ...)                                               \
  static_assert(std::string_view(SPELLING(name)) == #name suffix);             \
  static_assert(agree(static_cast<Result (*)(__VA_ARGS__)>(nullptr), &::name));
FUSEC_CUDA_FUNCTIONS(CHECK)
FUSEC_CUDA_LATER_FUNCTIONS(CHECK)

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) ==
              offsetof(CUlaunchAttribute, value));
static_assert(offsetof(LaunchConfig, sharedBytes) ==
              offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, attributes) ==
              offsetof(CUlaunchConfig, attrs));
static_assert(MayStartEarly ==
              CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(MaxDynamicSharedBytes ==
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(EventRecordExternal == CU_EVENT_RECORD_EXTERNAL);
static_assert(HostMemory == CU_MEMORYTYPE_HOST);

static_assert(alike<Result, CUresult>() && alike<Device, CUdevice>());
static_assert(OutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(StubLibrary == CUDA_ERROR_STUB_LIBRARY);
static_assert(NoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(UnsupportedPtxVersion == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
static_assert(JitNotFound == CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
static_assert(JitDisabled == CUDA_ERROR_JIT_COMPILATION_DISABLED);
static_assert(CapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(CapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(JitErrorLog == CU_JIT_ERROR_LOG_BUFFER);
static_assert(JitErrorLogSize == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(PointerMemoryType == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(PointerDevice == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(DeviceMemory == CU_MEMORYTYPE_DEVICE);
static_assert(StreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(EventWithoutTiming == CU_EVENT_DISABLE_TIMING);
static_assert(CaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);

} // namespace
} // namespace fusec::cuda

#endif
