#include "CudaLauncher.h"

#include "Model.h"
#include "Processor.h"
#include "Supervisor.h"

#include <bit>
#include <span>

namespace fusec::cuda {
namespace {

/// What a variant's host code calls.
struct Queue {
  void launch(int64_t kernel, int64_t blocks, int64_t threads,
              void **parameters) {
    if (blocks == 0)
      return;
    poll();
    if (blocks > INT32_MAX)
      call.fail(FUSEC_BAD_INPUT)
          << "these shapes need " << blocks << " blocks of kernel "
          << program.variant->kernel_names[kernel] << ", over a GPU's limit";
    if (observer)
      observer.open(call, spare);
    hasLaunched |= program.launch(call, kernel, blocks, threads,
                                  observer ? spare : stream, parameters);
  }

  void afterStep(int64_t index, int64_t operations, int64_t bytes) {
    observer.close(
        call, stream,
        describeStep(*program.variant, index, operations, bytes, stepShape));
  }

  void read(void *to, const void *from, int64_t bytes, int64_t *stopped) {
    hasRead = true;
    poll();
    call(cuMemcpyDtoHAsync, to, from, bytes, stream);
    if (program.variant->failure_count)
      call(cuMemcpyDtoHAsync, &failure, failureOnCard, sizeof failure, stream);
    call.always(cuStreamSynchronize, stream);
    *stopped = !call.ok() || failure;
  }

  /// After a cancel no call is made, and the next read ends the run.
  void poll() {
    if (call.ok() && Supervisor::proceed(supervisor, 0, -1))
      call.fail(FUSEC_CANCELLED) << CancelMessage;
  }

  Calls &call;
  const Program &program;
  void *supervisor;
  Observer &observer;
  Handle stream, spare;
  const int64_t *failureOnCard, *stepShape = nullptr;
  int64_t failure = 0;
  bool hasLaunched = false, hasRead = false;
};

} // namespace

bool Launcher::init(const FusecArtifact &artifact, const Program &program) {
  this->artifact = &artifact;
  this->program = &program;
  symbolCount = symbolsAndPitches(artifact);
  keySize =
      2 + symbolCount + portCount(artifact) + 2 * statesOf(artifact).size();
  return keys.allocate((Capacity + 1) * keySize);
}

const char *Launcher::launch(Calls &call, const FusecCall &arguments,
                             Handle stream, Handle spare) {
  Entry &entry = find(call, arguments);
  entry.lastUse = ++clock;
  if (!entry.isRepeatable || observer)
    return launchEach(call, arguments, stream, spare, entry.isRepeatable);
  if (!entry.graph)
    record(call, arguments, spare, entry);
  call(cuGraphLaunch, entry.graph, stream);
  return nullptr;
}

void Launcher::release(Calls &call) {
  observer.release(call);
  for (Entry &entry : entries)
    call.release(cuGraphExecDestroy, entry.graph);
}

/// The entry for these arguments, which may replace the least recently used.
Launcher::Entry &Launcher::find(Calls &call, const FusecCall &arguments) {
  uint64_t *key = keyOf(Capacity), *end = key;
  auto append = [&](const auto *values, size_t count) {
    for (auto value : std::span(values, count))
      *end++ = std::bit_cast<uint64_t>(value);
  };
  size_t stateCount = statesOf(*artifact).size();
  append(arguments.symbols, symbolCount);
  append(arguments.inputs, artifact->input_count + stateCount);
  append(arguments.outputs, artifact->output_count + stateCount);
  append(&arguments.workspace, 1);
  append(&arguments.failure, 1);
  for (size_t index = 0; index < Capacity; ++index)
    if (entries[index].lastUse && std::equal(key, end, keyOf(index)))
      return entries[index];

  // The driver lets a destroyed graph finish its launches.
  Entry *oldest = std::ranges::min_element(entries, {}, &Entry::lastUse);
  call.release(cuGraphExecDestroy, oldest->graph);
  *oldest = {};
  std::copy(key, end, keyOf(oldest - entries));
  return *oldest;
}

/// Runs the variant's host code, and tells whether a graph could do the same.
const char *Launcher::launchEach(Calls &call, FusecCall arguments,
                                 Handle stream, Handle spare,
                                 bool &isRepeatable) {
  Queue queue = {call,   *program, arguments.supervisor, observer,
                 stream, spare,    arguments.failure};
  arguments.observer = &queue;
  arguments.step_shape = &queue.stepShape;
  if (observer)
    arguments.after_step = [](void *queue, auto... rest) {
      static_cast<Queue *>(queue)->afterStep(rest...);
    };
  arguments.launcher = &queue;
  arguments.launch = [](void *queue, auto... rest) {
    static_cast<Queue *>(queue)->launch(rest...);
  };
  arguments.read = [](void *queue, auto... rest) {
    static_cast<Queue *>(queue)->read(rest...);
  };
  FloatMode mode;
  const char *problem = program->variant->run(&arguments, program->weights);
  isRepeatable = queue.hasLaunched && !queue.hasRead && !problem &&
                 !arguments.allocate && !isRandom(*program->variant);
  // A kernel's failure is reported with its own message, when the run ends.
  return queue.failure ? nullptr : problem;
}

void Launcher::record(Calls &call, const FusecCall &arguments, Handle stream,
                      Entry &entry) {
  // In the stricter modes, other threads may not allocate meanwhile.
  if (!call(cuStreamBeginCapture, stream, CaptureRelaxed))
    return;
  if (const char *problem =
          launchEach(call, arguments, stream, nullptr, entry.isRepeatable))
    call.fail(FUSEC_RUN_FAILED) << problem;
  entry.graph = endRecording(call, stream);
}

} // namespace fusec::cuda
