// Round r compiles the whole model with every kernel's r-th candidate, so each
// is timed with its real neighbours and caches. The rounds' runs alternate, so
// that a drifting machine favours none.
#include "fusec/Tuning/Tuning.h"

#include "fusec/Trial/Trial.h"

#include <chrono>
#include <set>

namespace fusec {
namespace {

constexpr size_t Rounds = 8, LeastRuns = 5;
constexpr std::chrono::seconds TimingBudget(2);
/// A candidate must beat the cost model's choice by more than noise.
constexpr double Margin = 0.97;

/// The cost model's choice, that with other bands, and its best rivals, with no
/// more than three of any algorithm. The generic loops, which are last, are
/// none.
std::vector<Choice> shortlist(ArrayRef<ScheduleAttr> ranked) {
  std::vector<Choice> list(1);
  Knobs first = ranked.front().getKnobs();
  std::map<StringRef, int> taken{{first.name, 1}};
  if (first.band > 1)
    for (int64_t band : {first.band / 2, first.band * 2})
      list.push_back({0, band});
  for (size_t number = 1; number + 1 < ranked.size(); ++number)
    if (++taken[ranked[number].getKnobs().name] <= 3)
      list.push_back({number});
  return list;
}

/// The same on a GPU, where one algorithm has all the tiles and splits. Some of
/// those come to the same thing.
std::vector<Choice> shortlistBlocks(FusedOp kernel,
                                    ArrayRef<ScheduleAttr> ranked) {
  auto product = kernel.getAnchorAs<ProductOp>();
  auto identify = [&](ScheduleAttr schedule) {
    std::string text = schedule.describe();
    if (product)
      schedule.walk([&](BlockAttr block) {
        Shape tiles =
            product.getMatrices().tiles(block.getRows(), block.getColumns());
        text +=
            toString(Shape{block.getSplit().partsFor(fusec::product(tiles))});
      });
    return text;
  };
  std::vector<Choice> list(1);
  std::set<std::string> taken{identify(ranked.front())};
  for (size_t number = 1; number + 1 < ranked.size(); ++number)
    if (taken.insert(identify(ranked[number])).second)
      list.push_back({number});
  return list;
}

/// One build of the model, loaded, with the best time of each kernel.
class Round {
public:
  struct Entry {
    /// Empty if the kernel has only one schedule.
    std::string key;
    Knobs schedule;
    int64_t nanoseconds = INT64_MAX;
  };

  llvm::Error build(CompileOptions options, size_t number) {
    DenseMap<Operation *, Entry> chosen;
    options.pipeline.choose = [&](StringRef processor, FusedOp kernel,
                                  ArrayRef<ScheduleAttr> ranked) {
      std::vector<Choice> list = Gpu::named(processor)
                                     ? shortlistBlocks(kernel, ranked)
                                     : shortlist(ranked);
      Choice choice = list[number % list.size()];
      Knobs knobs = ranked[choice.number].getKnobs();
      knobs.band = choice.band.value_or(knobs.band);
      chosen[kernel] = {
          list.size() > 1 ? TuningFile::keyOf(processor, kernel, ranked) : "",
          knobs};
      return choice;
    };
    // A kernel that packs weights is chosen after its reader, but runs first.
    options.beforePass = [&](Phase phase, StringRef, func::FuncOp function) {
      if (phase == Phase::PlanMemory)
        for (FusedOp kernel : function.getOps<FusedOp>())
          entries.push_back(chosen.lookup(kernel));
    };
    if (llvm::Error error =
            Trial::build(options, /*threads=*/1).moveInto(trial))
      return error;
    return trial.observe(observe, this);
  }

  Trial trial;
  /// By step.
  std::vector<Entry> entries;

private:
  static void observe(void *self, const FusecStep *step) {
    int64_t &best =
        static_cast<Round *>(self)->entries[step->index].nanoseconds;
    best = std::min(best, step->end_ns - step->start_ns);
  }
};

/// Zeros: no kernel's time depends on its values, and any index may be 0.
class Inputs {
public:
  llvm::Error make(const FusecArtifact &artifact, const ImportOptions &model,
                   const std::map<std::string, int64_t> &sizes) {
    for (const auto &[name, size] : sizes)
      if (!llvm::is_contained(ArrayRef(artifact.symbols, artifact.symbol_count),
                              name))
        return llvm::createStringError("--tune-dim: the model has no symbol '" +
                                       name + "'");
    for (const FusecTensorInfo *input :
         ArrayRef(artifact.inputs, artifact.input_count)) {
      std::vector<int64_t> &shape =
          shapes.emplace_back(input->dims, input->dims + input->rank);
      Dim bytes = int64_t(fusec_type_size(input->type));
      for (auto [axis, extent] : llvm::enumerate(shape)) {
        if (const char *symbol = input->dim_names[axis]) {
          if (axis > 0 && !sizes.contains(symbol))
            return llvm::createStringError(
                "--tune needs a size for '" + Twine(symbol) +
                "'\n  help: pass a typical one with --tune-dim " + symbol +
                "=N");
          int64_t least =
              model.dims.contains(symbol) ? model.dims.at(symbol).first : 1;
          extent = sizes.contains(symbol) ? sizes.at(symbol)
                                          : std::max<int64_t>(least, 1);
        }
        bytes = bytes * extent;
      }
      void *zeros =
          storage.emplace_back(calloc(bytes.constant(), 1), free).get();
      if (!zeros)
        return llvm::createStringError("--tune-dim: '" + Twine(input->name) +
                                       "' would not fit in memory");
      tensors.push_back({input->type, input->rank, shape.data(), zeros});
    }
    return llvm::Error::success();
  }

  std::vector<FusecTensor> tensors;

private:
  std::vector<std::vector<int64_t>> shapes;
  std::vector<std::unique_ptr<void, decltype(&free)>> storage;
};

void showProgress(const CompileOptions &options, StringRef stage,
                  double fraction) {
  constexpr size_t Width = 30;
  size_t done = std::min(size_t(fraction * Width), Width);
  if (options.progress)
    options.progress("tuning: " + stage.str() + " [" + std::string(done, '#') +
                     std::string(Width - done, '.') + ']');
}

std::string keepWinners(ArrayRef<Round> rounds, StringRef place,
                        TuningFile &file) {
  // Kernels that share a key share a schedule, so their times add up.
  struct Total {
    Knobs schedule;
    double time = 0;
  };
  std::map<std::string, std::map<size_t, Total>> totals;
  for (auto [number, round] : llvm::enumerate(rounds))
    for (const Round::Entry &entry : round.entries)
      if (!entry.key.empty() && entry.nanoseconds != INT64_MAX) {
        Total &total = totals[entry.key][number];
        total = {entry.schedule, total.time + double(entry.nanoseconds)};
      }
  // Some kernels are there only for another's schedule.
  std::erase_if(totals,
                [](const auto &kind) { return kind.second.size() < Rounds; });
  double before = 0, after = 0;
  for (const auto &[key, byRound] : totals) {
    Total first = byRound.at(0), best = first;
    for (const auto &[number, total] : byRound)
      if (total.time < std::min(best.time, Margin * first.time))
        best = total;
    file.winners[key] = best.schedule;
    before += first.time;
    after += best.time;
  }
  return llvm::formatv(
      "Tuned {0} kinds of kernel, from {1:F3} ms to {2:F3} ms on {3}",
      totals.size(), before / 1e6, after / 1e6, place);
}

/// The `options` ask for one variant.
llvm::Expected<std::string>
tuneVariant(const CompileOptions &options,
            const std::map<std::string, int64_t> &sizes, TuningFile &file) {
  CompileOptions trial = options;
  trial.progress = nullptr;
  // A kernel's shortest turn would count as its time.
  trial.pipeline.turnBytes = 0;

  std::array<Round, Rounds> rounds;
  Inputs inputs;
  for (auto [number, round] : llvm::enumerate(rounds)) {
    showProgress(options, "compiling", double(number) / Rounds);
    if (llvm::Error error = round.build(trial, number))
      return error;
    if (llvm::Error error =
            number ? llvm::Error::success()
                   : inputs.make(round.trial.artifact(), options.import, sizes))
      return error;
  }

  auto start = std::chrono::steady_clock::now();
  double done = 0;
  for (size_t run = 1; done < 1; ++run) {
    // Twice, since the other rounds have just emptied the caches.
    for (size_t turn : llvm::seq(2 * Rounds))
      if (llvm::Error error =
              rounds[turn / 2].trial.run(inputs.tensors).takeError())
        return llvm::createStringError("can't tune: " +
                                       toString(std::move(error)));
    std::chrono::duration<double> spent =
        std::chrono::steady_clock::now() - start;
    done = std::min(double(run) / LeastRuns, spent / TimingBudget);
    showProgress(options, "timing   ", done);
  }
  return keepWinners(rounds, trial.gpus.empty() ? "one thread" : "cuda:0",
                     file);
}

} // namespace

llvm::Expected<std::string> tune(const CompileOptions &options,
                                 const std::map<std::string, int64_t> &sizes,
                                 TuningFile &file) {
  // The variants that this machine would load.
  auto runs = [](const auto *processor) { return runsHere(*processor); };
  auto cpu = llvm::find_if(options.cpus, runs);
  auto gpu = llvm::find_if(options.gpus, runs);
  bool hasCpu = cpu != options.cpus.end(), hasGpu = gpu != options.gpus.end();
  if (!hasCpu && !hasGpu)
    return llvm::createStringError(
        options.cpus.empty()
            ? "--tune needs a GPU on this machine that can run an --arch"
            : "--tune needs a --cpu that this machine can run");
  SmallVector<CompileOptions, 2> trials;
  if (hasCpu) {
    trials.emplace_back(options).gpus.clear();
    trials.back().cpus = {*cpu};
  }
  if (hasGpu) {
    trials.emplace_back(options).cpus.clear();
    trials.back().gpus = {*gpu};
  }
  SmallVector<std::string, 2> lines;
  for (const CompileOptions &trial : trials)
    if (llvm::Error error =
            tuneVariant(trial, sizes, file).moveInto(lines.emplace_back()))
      return error;
  if (!hasGpu && !options.gpus.empty())
    lines.emplace_back(
        "The GPU's kernels are not tuned: this machine can run no --arch");
  return llvm::join(lines, "\n");
}

} // namespace fusec
