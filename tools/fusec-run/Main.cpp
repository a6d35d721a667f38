// fusec-run: runs a compiled model on .npy files, or times it.
#include "Inputs.h"
#include "Profile.h"
#include "ProgressBar.h"
#include "Save.h"
#include "Trace.h"
#include "tools/Terminal.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <optional>

using namespace fusec;

namespace {

/// Calls a function of the C API, and throws its message if it fails.
template <typename Function, typename... Args>
void checked(Function call, Args... arguments) {
  FusecError error;
  if (call(arguments..., &error) != FUSEC_OK)
    throw std::runtime_error(error.message);
}

auto loadModel(const RunOptions &options) {
  FusecModel *model = nullptr;
  checked(fusec_model_load, options.artifact.c_str(), &model);
  return std::unique_ptr<FusecModel, decltype(&fusec_model_free)>(
      model, fusec_model_free);
}

auto createContext(const FusecModel *model, const RunOptions &options) {
  FusecContextOptions settings = {sizeof settings, options.threads,
                                  options.device.c_str()};
  FusecContext *context = nullptr;
  checked(fusec_context_create, model, &settings, &context);
  return std::unique_ptr<FusecContext, decltype(&fusec_context_free)>(
      context, fusec_context_free);
}

/// A fall back to the CPU is always mentioned.
void reportPlacement(const FusecPlacement &where, bool verbose) {
  if (verbose || where.fell_back)
    std::fprintf(stderr, "fusec-run: note: running on %s (%s, %s code): %s\n",
                 where.device, where.name, where.processor, where.reason);
}

/// As in "2 threads, x86-64-v3".
std::string describeHardware(const FusecContext *context) {
  const FusecPlacement &where = *fusec_context_placement(context);
  int64_t threads = fusec_context_threads(context);
  std::string text = std::string(where.name) + " with copies, ";
  if (std::string_view(where.device) == "cpu")
    text =
        std::to_string(threads) + (threads == 1 ? " thread, " : " threads, ");
  return text + where.processor;
}

std::vector<FusecTensor> viewsOf(const std::vector<HostArray> &arrays) {
  std::vector<FusecTensor> views;
  views.reserve(arrays.size());
  for (const HostArray &array : arrays)
    views.push_back({array.type, std::ssize(array.shape), array.shape.data(),
                     array.data.data()});
  return views;
}

void printOutput(const char *name, const FusecTensor &tensor, size_t width) {
  std::string type = ": " + std::string(fusec_type_name(tensor.type)) + "[";
  for (int64_t axis = 0; axis < tensor.rank; ++axis)
    type += (axis ? "," : "") + std::to_string(tensor.dims[axis]);
  type = clip(type + "]", width / 2);
  std::puts((clip(name, width - type.size()) + type).c_str());
}

using Clock = std::chrono::steady_clock;

/// Calls `run` for about a second, but at least 5 times and at most `most`.
template <typename Function> void repeat(size_t most, Function run) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  for (size_t count = 0; count < (Clock::now() < deadline ? most : 5); ++count)
    run();
}

/// The sorted milliseconds of repeated runs.
template <typename Function> std::vector<double> timeRuns(Function run) {
  std::vector<double> times;
  repeat(100'000, [&] {
    Clock::time_point start = Clock::now();
    run();
    std::chrono::duration<double, std::milli> time = Clock::now() - start;
    times.push_back(time.count());
  });
  std::ranges::sort(times);
  return times;
}

template <typename Function>
std::vector<Timeline> timeKernels(FusecContext *context, StepShapes &shapes,
                                  Function run) {
  // A first run counts the steps, so that the timed ones allocate nothing.
  size_t steps = 0;
  auto note = [&](const FusecStep &step) {
    ++steps;
    std::string shape;
    for (int64_t extent : std::span(step.dims, step.rank))
      shape += (shape.empty() ? "[" : ",") + std::to_string(extent);
    if (step.dims)
      shapes[step.index] = shape + "]";
  };
  auto count = [](void *user, const FusecStep *step) noexcept {
    (*static_cast<decltype(note) *>(user))(*step);
  };
  checked(fusec_context_observe, context, count, &note);
  run();

  std::vector<Timeline> runs;
  auto record = [](void *timeline, const FusecStep *step) {
    static_cast<Timeline *>(timeline)->push_back(*step);
  };
  repeat(1000, [&] {
    runs.emplace_back().reserve(steps);
    checked(fusec_context_observe, context, record, &runs.back());
    run();
  });
  checked(fusec_context_observe, context, nullptr, nullptr);
  return runs;
}

void reportKernels(std::span<const Timeline> runs, const std::string &hardware,
                   const StepShapes &shapes, const RunOptions &options) {
  if (options.profile) {
    printProfile(runs, shapes);
    std::printf("each kernel's p10 (%zu runs, %s)\n", runs.size(),
                hardware.c_str());
  }
  if (!options.traceFile.empty())
    saveText(toPath(options.traceFile),
             formatTrace(typicalRun(runs), hardware));
}

void run(const RunOptions &options) {
  auto model = loadModel(options);
  auto context = createContext(model.get(), options);
  checked(fusec_context_set_seed, context.get(), options.seed);
  const FusecPlacement &where = *fusec_context_placement(context.get());
  reportPlacement(where, options.verbose);
  const FusecArtifact &artifact = *fusec_model_artifact(model.get());
  std::vector<HostArray> arrays = gatherInputs(artifact, options);
  std::vector<FusecTensor> inputs = viewsOf(arrays);
  std::vector<FusecOutput> outputs(artifact.output_count);
  auto call = [&](auto function) {
    checked(function, context.get(), inputs.data(), inputs.size(),
            outputs.data(), outputs.size());
  };
  call(fusec_infer_outputs);
  fillRandomly(arrays);
  inputs = viewsOf(arrays);
  // Each run starts from zeros, so that all of them take the same steps.
  auto runOnce = [&] {
    checked(fusec_context_reset_state, context.get());
    call(fusec_run);
  };
  std::optional<ProgressBar> bar(context.get());
  runOnce();
  // Listening would show in the time of a short run.
  if (!bar->hasAppeared())
    bar.reset();

  if (!options.saveFolder.empty())
    saveOutputs(toPath(options.saveFolder), outputs);
  for (size_t index = 0; index < outputs.size(); ++index)
    printOutput(artifact.outputs[index]->name, outputs[index].tensor,
                options.profile ? Columns : SIZE_MAX);
  if (options.bench) {
    std::vector<double> times = timeRuns(runOnce);
    std::printf("min %.4f ms, p10 %.4f ms, median %.4f ms (%zu runs, %s)\n",
                times.front(), times[times.size() / 10],
                times[times.size() / 2], times.size(),
                describeHardware(context.get()).c_str());
  }
  if (StepShapes shapes; options.timesKernels())
    reportKernels(timeKernels(context.get(), shapes, runOnce),
                  describeHardware(context.get()), shapes, options);
}

} // namespace

int main(int Count, char **Arguments) {
  try {
    RunOptions options = parseOptions({Arguments + 1, Arguments + Count});
    if (options.reply.empty())
      run(options);
    else
      std::fputs(options.reply.c_str(), stdout);
    return 0;
  } catch (const UsageError &error) {
    std::fprintf(stderr, "fusec-run: error: %s\n  see fusec-run --help\n",
                 error.what());
    return 2;
  } catch (const std::bad_alloc &) {
    std::fputs("fusec-run: error: out of memory\n", stderr);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "fusec-run: error: %s\n", error.what());
  }
  return 1;
}
