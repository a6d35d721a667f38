#include "../Support/Tiles.h"

namespace fusec {

template <> void propose<SlidingAttr>(CpuRanking &r) {
  // A tile unrolls the taps of its last axis.
  constexpr int64_t MostTaps = 64;
  // Two tiles overlap in the processor. Each has a loop to go round.
  constexpr double TilesInFlight = 2, CyclesPerTile = 1;
  if (!keepsChannelsApart(r.anchor))
    return;
  Type sum = widen(elementOf(r.anchor->getResult(0)));
  if (!sum.isF32() && !(r.product ? sum.isInteger(32) : sum.isInteger(8)))
    return;
  // Bytes fill wider vectors, as long as there are that many channels.
  int64_t lanes = r.lanes();
  while (lanes * byteWidth(sum) < r.cpu.vectorBytes &&
         2 * lanes <= r.sizes.of(r.domain.back()))
    lanes *= 2;
  // A lone pixel has only its vectors to keep the processor busy.
  constexpr int64_t MostEdgeVectors = 4;
  int64_t edgeVectors = MostEdgeVectors;
  while (edgeVectors > 1 && !isMultiple(r.domain.back(), edgeVectors * lanes))
    edgeVectors /= 2;
  Window window = cast<LocalOp>(r.anchor).getWindow();
  WindowAxis axis = window.back();
  if (axis.size > MostTaps || llvm::any_of(window, [](const WindowAxis &each) {
        return each.spread > 1 && each.dilation > 1;
      }))
    return;

  auto [first, end] = axis.inside(shapeOf(r.anchor->getOperand(0)).end()[-2]);
  Dim inner = end - first;
  const Instruction &fma = *Instruction::named("fma");
  int64_t most =
      axis.spread > 1 ? 1 : std::min(r.sizes.of(inner), MostTileRows);
  for (int64_t pixels = 1; pixels <= most; ++pixels) {
    int64_t loads =
        std::min(axis.reach(pixels), pixels * axis.size) + axis.size;
    double tile = std::max({double(pixels * axis.size) * fma.interval,
                            double(loads) / LoadsPerCycle,
                            double(axis.size) * fma.latency / TilesInFlight}) +
                  CyclesPerTile;
    r.offer({SlidingAttr::get(r.context, lanes, pixels, edgeVectors), nullptr,
             [=](const Sizes &sizes) {
               return piecesOf(sizes.of(inner), pixels, inner.isConstant()) *
                      tile;
             }});
  }
}

} // namespace fusec
