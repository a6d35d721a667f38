#include "../Support/Tiles.h"

namespace fusec {

template <> void propose<TiledAttr>(CpuRanking &r) {
  auto conv = r.op.getAnchorAs<ConvOp>();
  if (!conv || !r.isTileable() || r.hasEvenRows())
    return;
  // Bands that are short beside their reach would copy each line many times.
  WindowAxis top = conv.getWindow().front();
  int64_t reach = llvm::divideCeilSigned(top.span(), top.spread);
  int64_t leastLines = std::max<int64_t>(reach / top.stride - 1, 1);
  TileWork work(r);
  auto wrap = [&, band = work.directBand()](TileAttr tile) {
    return TiledAttr::get(r.context, tile, band, leastLines);
  };
  work.offer(wrap);
  work.offer(wrap, /*narrow=*/true);
}

} // namespace fusec
