#include "CostModel.h"

#include "ConstantFolder.h"
#include "Reductions.h"
#include "fusec/Graph/Winograd.h"

#include <map>

namespace fusec {
namespace {

// What recent cores of every vendor have in common.
constexpr double FmasPerCycle = 2, LoadsPerCycle = 2, FmaLatency = 4;
constexpr double MemoryBytesPerCycle = 5;
/// Each row of a tile keeps its address in a general register.
constexpr int64_t MaxRows = 8;
constexpr int64_t MaxColumns = 8;
/// A sliding tile unrolls the taps of its last axis.
constexpr int64_t MaxSlidingTaps = 16;

/// One step along the reduction of a `rows` by `columns` tile. The last terms
/// stand for operands that miss the first-level cache.
double stepCycles(int64_t rows, int64_t columns) {
  return std::max({double(rows * columns) / FmasPerCycle,
                   double(rows + columns) / LoadsPerCycle, FmaLatency}) +
         0.05 * double(rows) + 0.15 * double(columns);
}

/// Whether neighbouring elements of the result are far apart in some tensor.
bool transposes(FusedOp kernel) {
  return llvm::any_of(kernel.getBody().getOps<ViewOp>(), [](ViewOp view) {
    return view.getAxes().back() != rankOf(view) - 1;
  });
}

class Ranking {
public:
  explicit Ranking(const Cpu &cpu)
      : cpu(cpu), lanes(cpu.vectorBytes / int64_t(sizeof(float))) {}

  std::vector<Schedule> sorted() const {
    auto schedules = llvm::make_second_range(candidates);
    return {schedules.begin(), schedules.end()};
  }

  void addLoops(FusedOp kernel) {
    Operation *anchor = kernel.getAnchor();
    // One cache line: the lines of a longer band would compete for cache sets.
    constexpr int64_t TransposedBand = 16;
    // Where no tiles suit its type, a product has lanes along its columns.
    bool hasLanes = vectorizes(anchor) || isa<ContractOp>(anchor);
    candidates.emplace(
        INFINITY,
        Schedule{.lanes = hasLanes ? lanes : 1,
                 .band = !anchor && transposes(kernel) ? TransposedBand : 1});
  }

  void addSliding(Value source, const WindowAxis &axis) {
    // The pixels whose taps all lie inside the source.
    int64_t inner =
        estimate(floorDiv(shapeOf(source).end()[-2] + axis.before - axis.span(),
                          axis.stride) +
                 1 - ceilDiv(axis.before, axis.stride));
    int64_t most = axis.spread > 1 ? 1 : std::min(inner, MaxRows);
    for (int64_t rows = 1; rows <= most; ++rows) {
      int64_t loads =
          std::min((rows - 1) * axis.stride + axis.span(), rows * axis.size);
      double tile = std::max({double(rows * axis.size) / FmasPerCycle,
                              double(loads + axis.size) / LoadsPerCycle,
                              double(axis.size) * FmaLatency / 2});
      candidates.emplace(double(llvm::divideCeilSigned(inner, rows)) *
                             (tile + 1),
                         Schedule{Algorithm::Sliding, lanes, rows});
    }
  }

  void addDirect(const Product &p) {
    addTiles({.algorithm = Algorithm::Tiled, .band = bandOf(p)}, p, 1, 0);
  }

  /// With as many vectors of channels as hide an FMA's latency behind the two
  /// loads that each needs.
  void addDepthwiseCorrelation() {
    candidates.emplace(
        0, Schedule{Algorithm::Sliding, lanes, 1, int64_t(FmaLatency)});
  }

  void addNarrow(const Product &p) {
    addTiles({.algorithm = Algorithm::Narrow, .band = bandOf(p)}, p, 1, 0);
  }

  /// `steps` is the length of the reduction. A left operand that `isAcross`
  /// has its steps in different cache lines, so fewer of them fit.
  void addBlocked(Product p, Dim steps, bool isAcross) {
    constexpr int64_t Band = 576;
    int64_t depth = isAcross ? 128 : 256;
    if (steps.isConstant())
      depth = llvm::divideCeilSigned(p.channels,
                                     llvm::divideCeilSigned(p.channels, depth));
    // Packed a slice at a time, the right operand is always in cache.
    p.weightBytes = 0;
    addTiles({.algorithm = Algorithm::Tiled, .band = Band, .depth = depth}, p,
             1, 0);
  }

  void addWinograd(Algorithm algorithm, ConvOp conv, Product p) {
    Winograd winograd(algorithm);
    int64_t points = winograd.inputs() * winograd.inputs();
    Shape result = shapeOf(conv.getResult());
    Dim patches = 1;
    for (auto [axis, dilation] : llvm::enumerate(conv.getDilations()))
      patches = patches * dilation *
                ceilDiv(result[axis + 1], winograd.outputs() * dilation);
    p.pixels = result[0] * patches;
    p.fewestPixels = estimate(result[0].isConstant() ? p.pixels : patches);
    p.taps = 1;
    p.weightBytes = points * p.channels * p.outputs * 4;
    int64_t bytes = cpu.cacheBytes / (isStreamed(p.weightBytes) ? 2 : 8);
    int64_t band =
        std::clamp<int64_t>(bytes / (points * p.channels * 4), 18, 48);
    int64_t vectors = llvm::divideCeilSigned(p.channels, lanes) +
                      llvm::divideCeilSigned(p.outputs, lanes);
    constexpr double CyclesPerPoint = 3.5;
    addTiles({.algorithm = algorithm, .band = band}, p, points,
             double(vectors * points) * CyclesPerPoint);
  }

private:
  bool isStreamed(int64_t weightBytes) const {
    return weightBytes > cpu.cacheBytes / 2;
  }

  /// Streamed weights come in once per band, so their bands are as long as can
  /// be. Otherwise short ones leave room for the output.
  int64_t bandOf(const Product &p) const {
    int64_t bytes = cpu.cacheBytes / (isStreamed(p.weightBytes) ? 2 : 8);
    return std::clamp<int64_t>(bytes / p.bytesPerPixel, 48, 1024);
  }

  /// Adds every register tile for `repeats` products like `p`, with `extra`
  /// cycles for each of its pixels.
  void addTiles(Schedule schedule, const Product &p, int64_t repeats,
                double extra) {
    schedule.lanes = lanes;
    for (schedule.columns = 1; schedule.columns <= MaxColumns;
         ++schedule.columns)
      for (schedule.rows = 1; schedule.rows <= MaxRows; ++schedule.rows) {
        int64_t rows = schedule.rows, columns = schedule.columns;
        // Accumulators, weights that several rows share, and one input.
        if (rows * columns + (rows > 1 ? columns : 0) + 1 >
                cpu.vectorRegisters ||
            (columns > 1 && columns > unitsOf(schedule, p)))
          continue;
        schedule.prefetch = schedule.algorithm != Algorithm::Narrow &&
                            rows > 1 && p.weightBytes > cpu.cacheBytes;
        double tile = double(repeats) * tileCycles(schedule, p);
        double memory = isStreamed(p.weightBytes)
                            ? double(p.weightBytes) / MemoryBytesPerCycle
                            : 0;
        double packing = packingCycles(schedule, p);
        // For one image, when there are `pixels` in all.
        auto cycles = [&](int64_t pixels) {
          double compute = tile * double(llvm::divideCeilSigned(pixels, rows)) +
                           extra * double(pixels);
          // Prefetching hides most of the shorter of the two.
          return (std::max(compute, memory) + std::min(compute, memory) / 4 +
                  packing) *
                 double(p.fewestPixels) / double(pixels);
        };
        // Latency at batch 1 counts for more than throughput.
        candidates.emplace(
            3 * cycles(p.fewestPixels) + cycles(estimate(p.pixels)), schedule);
      }
  }

  int64_t unitsOf(const Schedule &schedule, const Product &p) const {
    return schedule.algorithm == Algorithm::Narrow
               ? p.outputs
               : llvm::divideCeilSigned(p.outputs, lanes);
  }

  /// For the kernels that pack weights which are not constant.
  double packingCycles(const Schedule &schedule, const Product &p) const {
    if (!p.packsOnEachRun)
      return 0;
    int64_t copies = p.outputs % (schedule.columns * lanes) ? 3 : 1;
    int64_t bytes =
        isWinograd(schedule.algorithm)
            ? copies * 9 * p.channels * p.outputs * 4 + p.weightBytes
            : copies * p.weightBytes;
    // Each byte is read, and then written.
    return 2 * double(bytes) / MemoryBytesPerCycle;
  }

  /// For `rows` pixels and all outputs.
  double tileCycles(const Schedule &schedule, const Product &p) const {
    bool narrow = schedule.algorithm == Algorithm::Narrow;
    int64_t steps = p.taps * (narrow ? llvm::divideCeilSigned(p.channels, lanes)
                                     : p.channels);
    // Summing an accumulator's lanes dominates a narrow tile's epilogue.
    double finish = narrow ? 6 : isWinograd(schedule.algorithm) ? 0.5 : 1.5;
    auto block = [&](int64_t columns) {
      return columns ? double(steps) * stepCycles(schedule.rows, columns) +
                           double(schedule.rows * columns) * finish + 8
                     : 0;
    };
    int64_t units = unitsOf(schedule, p), whole = units / schedule.columns;
    return double(whole) * block(schedule.columns) +
           block(units % schedule.columns);
  }

  const Cpu &cpu;
  int64_t lanes;
  std::multimap<double, Schedule> candidates;
};

bool suitsWinograd(ConvOp conv) {
  Window window = conv.getWindow();
  return window.size() == 2 && conv.getGroups() == 1 &&
         llvm::all_of(window,
                      [](const WindowAxis &axis) {
                        return axis.size == 3 && axis.stride == 1 &&
                               axis.spread == 1;
                      }) &&
         // With a few channels, the transforms cost more than they save.
         shapeOf(conv.getSource()).back().constant() >= 8;
}

void addProduct(Ranking &ranking, FusedOp kernel, bool allowsWinograd) {
  Operation *anchor = kernel.getAnchor();
  Product p = describeProduct(anchor);
  Value weights = anchorInput(kernel, 1);
  p.weightBytes = p.weightBytes / 4 * byteWidth(elementOf(weights));
  auto conv = dyn_cast<ConvOp>(anchor);
  auto view = anchor->getOperand(0).getDefiningOp<ViewOp>();
  p.packsOnEachRun = conv && !isConstant(weights);
  bool isBlocked = !conv && !isConstant(weights);
  if (isBlocked)
    ranking.addBlocked(p, shapeOf(anchor->getOperand(0)).back(),
                       view && !view.hasContiguousLastAxis());
  else
    ranking.addDirect(p);
  // Packing an activation whole pays only where tiles would be mostly empty.
  if (p.allowsNarrow && (!isBlocked || p.outputs <= 4))
    ranking.addNarrow(p);
  if (allowsWinograd && conv && suitsWinograd(conv))
    for (Algorithm algorithm : {Algorithm::Winograd2, Algorithm::Winograd4})
      ranking.addWinograd(algorithm, conv, p);
}

void addCorrelation(Ranking &ranking, CorrelateOp op) {
  Shape result = shapeOf(op.getResult());
  Dim rows = product(ArrayRef(result).drop_back());
  Dim steps = product(ArrayRef(shapeOf(op.getFactors())).drop_back());
  ranking.addBlocked(
      {.pixels = rows,
       .fewestPixels = estimate(rows),
       .channels = estimate(steps),
       .outputs = estimate(floorDiv(result.back(), int64_t(op.getGroups())))},
      steps, /*isAcross=*/true);
}

void addTuned(Ranking &ranking, FusedOp kernel, bool allowsWinograd) {
  Operation *anchor = kernel.getAnchor();
  auto conv = dyn_cast<ConvOp>(anchor);
  auto pool = dyn_cast<WindowOp>(anchor);
  if (pool || (conv && isDepthwise(conv))) {
    Window window = conv ? conv.getWindow() : pool.getWindow();
    if (window.back().size <= MaxSlidingTaps &&
        llvm::all_of(window, [](const WindowAxis &axis) {
          return axis.spread == 1 || axis.dilation == 1;
        }))
      ranking.addSliding(anchor->getOperand(0), window.back());
  } else if (auto correlation = dyn_cast<CorrelateOp>(anchor)) {
    if (isDepthwise(correlation))
      ranking.addDepthwiseCorrelation();
    else
      addCorrelation(ranking, correlation);
  } else if (hasTiledForm(anchor)) {
    addProduct(ranking, kernel, allowsWinograd);
  }
}

} // namespace

std::vector<Schedule> rankSchedules(FusedOp kernel, const Cpu &cpu,
                                    bool allowsWinograd) {
  Ranking ranking(cpu);
  Operation *anchor = kernel.getAnchor();
  if (isa_and_present<ReduceOp>(anchor))
    return {scheduleReductions(kernel, cpu.vectorBytes / 4)};
  if (isa_and_present<ConvOp, CorrelateOp, ContractOp, WindowOp>(anchor) &&
      isa<Float32Type, Float16Type, BFloat16Type>(storedType(kernel)))
    addTuned(ranking, kernel, allowsWinograd);
  ranking.addLoops(kernel);
  return ranking.sorted();
}

} // namespace fusec
