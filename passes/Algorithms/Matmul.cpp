#include "../Support/ConstantFolder.h"
#include "../Support/Tiles.h"

namespace fusec {

template <> void propose<MatmulAttr>(CpuRanking &r) {
  // Packing an activation whole pays only where wide tiles would be mostly
  // empty.
  constexpr int64_t FewColumns = 4;
  bool isConvolution = isa_and_present<LocalOp>(r.anchor);
  if (!r.isTileable() ||
      !(isConvolution ? r.hasEvenRows() : r.matrices.isExplicit))
    return;
  TileWork work(r);
  auto wrap = [&, band = work.directBand()](TileAttr tile) {
    return MatmulAttr::get(r.context, tile, band);
  };
  bool packingPays = isConvolution || isConstant(anchorInput(r.op, 1));
  if (packingPays)
    work.offer(wrap);
  if (packingPays || provablyAtMost(r.matrices.columns, FewColumns))
    work.offer(wrap, /*narrow=*/true);
}

} // namespace fusec
