#include "../Support/Tiles.h"

namespace fusec {

/// To load or store one element, in vectors whose lanes lie `stride` apart.
static double cyclesToMove(Dim stride, int64_t lanes) {
  // A load or a store, and moving it into or out of its lane.
  constexpr double CyclesPerLoneElement = 1.5;
  return provablyAtMost(stride, FewChannels) && stride.isConstant()
             ? double(1 + std::abs(stride.constant())) / double(lanes)
             : CyclesPerLoneElement;
}

template <> void propose<PixelwiseAttr>(CpuRanking &r) {
  constexpr int64_t MostOutputs = 8, MostVectors = 8;
  // A strip is long beside its overhang, and a band's planes stay in cache.
  constexpr int64_t LeastStrip = 512, MostLines = 32, CacheShare = 4;
  // Most loads straddle two cache lines.
  constexpr double CyclesPerLoad = 1, CyclesPerTile = 8;
  auto local = r.op.getAnchorAs<LocalOp>();
  if (!local || !widen(elementOf(local->getResult(0))).isF32() ||
      r.matrices.isTransposed || r.layoutOf(0).pixels)
    return;
  Window window = local.getWindow();
  WindowAxis along = window.back();
  size_t axis = window.size();
  int64_t lanes = r.lanes(), length = r.sizes.of(r.domain[axis]);
  bool isApart = keepsChannelsApart(local);
  int64_t outputs = isApart ? 1 : r.sizes.of(r.matrices.columns),
          channels = isApart ? 1 : r.sizes.of(r.matrices.channels());
  bool fillsLanes = r.layoutOf(0).strides.back() == 1 &&
                    !provablyAtMost(2 * r.domain.back(), lanes);
  if (outputs > MostOutputs || 2 * length < lanes ||
      (isApart &&
       (fillsLanes || !provablyAtMost(r.domain.back(), FewChannels))))
    return;

  int64_t steps = channels, moved = channels;
  for (const WindowAxis &each : window) {
    steps *= each.size;
    moved *= std::min(each.stride, each.span());
  }
  double perPixel =
      double(moved) *
          cyclesToMove(r.layoutOf(0).strides[axis] * along.stride, lanes) +
      double(outputs) * cyclesToMove(r.writes[0].second.strides[axis], lanes);
  // For each pixel of a line, the planes hold this much of one line's window.
  int64_t columnBytes =
      channels * std::min(along.stride, along.span()) * int64_t(sizeof(float));
  for (const WindowAxis &each : llvm::drop_end(window))
    columnBytes *= each.span();
  int64_t longest = r.cpu.cacheBytes / columnBytes;

  const Instruction &fma = *Instruction::named("fma");
  int64_t most = std::min({MostVectors, llvm::divideCeilSigned(length, lanes),
                           (r.cpu.vectorRegisters - outputs - 1) / outputs,
                           longest / lanes});
  for (int64_t vectors = isApart ? std::max<int64_t>(most, 1) : 1;
       vectors <= most; ++vectors) {
    int64_t width = vectors * lanes;
    int64_t strip = std::max(LeastStrip, along.span());
    if (r.domain[axis].isConstant())
      strip = std::min(strip, length);
    strip = std::min(roundUp(strip, width).constant(), longest / width * width);
    int64_t lines =
        std::clamp<int64_t>(r.cpu.cacheBytes / CacheShare /
                                (strip * moved * int64_t(sizeof(float))),
                            1, axis > 1 ? MostLines : 1);
    double step = std::max(
        {double(vectors * outputs) * fma.interval,
         double(vectors) * CyclesPerLoad + double(outputs) / LoadsPerCycle,
         fma.latency});
    double tile =
        double(steps) * step + double(width) * perPixel + CyclesPerTile;
    auto cycles = [=, &r](const Sizes &sizes) {
      int64_t pixels = sizes.of(r.domain[axis]);
      return isApart
                 ? byRule(sizes)
                 : double(sizes.rowsOf(r.matrices)) / double(pixels) * tile *
                       piecesOf(pixels, width, r.domain[axis].isConstant());
    };
    r.offer({PixelwiseAttr::get(r.context, lanes, vectors, lines, strip),
             nullptr, cycles});
  }
}

} // namespace fusec
