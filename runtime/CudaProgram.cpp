#include "CudaProgram.h"

#include "Model.h"
#include "Weights.h"

#include <bit>
#include <charconv>
#include <cstring>

namespace fusec::cuda {
namespace {

void loadKernels(Calls &call, Program &program) {
  if (!call.ok())
    return;
  const FusecVariant &variant = *program.variant;
  char log[512] = "";
  int options[] = {JitErrorLog, JitErrorLogSize};
  void *values[] = {log, std::bit_cast<void *>(sizeof log - 1)};
  if (Result result = cuModuleLoadDataEx.address(&program.module, variant.ptx,
                                                 2, options, values)) {
    std::ranges::replace(log, '\n', ' ');
    call.report(cuModuleLoadDataEx.name, result) << (*log ? ": " : "") << log;
  }
  for (int64_t index = 0; index < variant.kernel_count; ++index) {
    call(cuModuleGetFunction, &program.kernels[index], program.module,
         variant.kernel_names[index]);
    if (unsigned bytes = program.sharedBytes(index))
      call(cuFuncSetAttribute, program.kernels[index], MaxDynamicSharedBytes,
           static_cast<int>(bytes));
  }
}

void uploadWeights(Calls &call, Program &program,
                   std::span<const std::byte> bytes) {
  if (!call.ok())
    return;
  size_t size = bytes.size();
  if (Result result = cuMemAlloc.address(&program.weights, size))
    call.report(cuMemAlloc.name, result)
        << "; the weights need " << size << " bytes";
  // A plain cuMemcpyHtoD may return before the bytes have arrived.
  call(cuStreamCreate, &program.uploads, StreamNonBlocking);
  call(cuMemcpyHtoDAsync, program.weights, bytes.data(), size, program.uploads);
  call(cuStreamSynchronize, program.uploads);
}

} // namespace

int capabilityNeeded(const FusecVariant &variant) {
  if (std::strncmp(variant.processor, "sm_", 3) != 0)
    return 0;
  const char *end = variant.processor + std::strlen(variant.processor);
  int64_t capability = 0;
  return std::from_chars(variant.processor + 3, end, capability).ptr == end
             ? static_cast<int>(capability)
             : 0;
}

FusecStatus Program::load(const Card &card, const FusecVariant &variant,
                          FusecError *error) {
  this->card = card;
  this->variant = &variant;
  if (!kernels.allocate(variant.kernel_count))
    return outOfMemory(error);
  Weights onHost;
  if (FusecStatus failed = onHost.init(variant, error))
    return failed;
  RelaxedCalls retain(error);
  retain(cuDevicePrimaryCtxRetain, &context, card.device);
  if (FusecStatus failed = retain.leave())
    return failed;
  Scope call(context, error);
  if (variant.kernel_count)
    loadKernels(call, *this);
  if (!onHost.bytes().empty())
    uploadWeights(call, *this, onHost.bytes());
  return call.leave();
}

unsigned Program::sharedBytes(int64_t kernel) const {
  return sharedBytesOf(*variant) ? sharedBytesOf(*variant)[kernel] : 0;
}

bool Program::launch(Calls &call, int64_t kernel, unsigned blocks,
                     unsigned threads, Handle stream, void **parameters) const {
  if (!card.overlapsKernels || !kernelsOverlap(*variant))
    return call(cuLaunchKernel, kernels[kernel], blocks, 1, 1, threads, 1, 1,
                sharedBytes(kernel), stream, parameters, nullptr);
  LaunchAttribute early = {MayStartEarly, {1}};
  LaunchConfig config = {{blocks, 1, 1}, {threads, 1, 1}, sharedBytes(kernel),
                         stream,         &early,          1};
  return call(cuLaunchKernelEx, &config, kernels[kernel], parameters, nullptr);
}

Program::~Program() {
  if (!context)
    return;
  Scope call(context, nullptr);
  call.release(cuStreamDestroy, uploads);
  call.release(cuMemFree, weights);
  call.release(cuModuleUnload, module);
  call.leave();
  RelaxedCalls(nullptr).always(cuDevicePrimaryCtxRelease, card.device);
}

FusecStatus Programs::findOrLoad(const Card &card, const FusecVariant &variant,
                                 const Program *&result, FusecError *error) {
  Lock lock(mutex);
  Owned<Program> *link = &first;
  while (*link && (*link)->card.index != card.index)
    link = &(*link)->next;
  FusecStatus status = FUSEC_OK;
  if (!*link) {
    link->reset(create<Program>());
    status = *link ? (*link)->load(card, variant, error) : outOfMemory(error);
    if (status)
      link->reset();
  }
  result = link->get();
  return status;
}

} // namespace fusec::cuda
