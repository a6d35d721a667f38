#include "../Support/ConstantFolder.h"
#include "../Support/Tiles.h"

namespace fusec {

/// Whether the weights of `op` have four bits, and pair up within their blocks.
static bool hasNibbles(CpuRanking &r, ScaledContractOp op) {
  auto constant = anchorInput(r.op, 1).getDefiningOp<ConstantOp>();
  if (!constant || op.getBlock() % 2 != 0 || !isMultiple(op.getTerms(), 2))
    return false;
  int least = elementOf(constant).isUnsignedInteger() ? 0 : -8;
  HostTensor weights(constant);
  return llvm::all_of(weights.bytes(),
                      [&](char byte) { return uint8_t(byte - least) < 16; });
}

static void proposeScaled(CpuRanking &r, ScaledContractOp op) {
  // To widen, convert and scale a vector of weights, and to store it.
  constexpr double CyclesToConvert = 1, CyclesToStore = 1;
  bool nibbles = hasNibbles(r, op);
  for (bool expands : {false, true}) {
    TileWork work(r);
    work.nibbles = nibbles;
    work.weightBytes /= nibbles ? 2 : 1;
    work.cyclesPerLoad = expands ? 0 : CyclesToConvert;
    work.cyclesPerWeights = expands ? CyclesToConvert + CyclesToStore : 0;
    work.offer([&, band = work.directBand()](TileAttr tile) {
      return MatmulAttr::get(r.context, tile, band, expands);
    });
  }
}

template <> void propose<MatmulAttr>(CpuRanking &r) {
  // Packing an activation whole pays only where wide tiles would be mostly
  // empty, or where it opens the way to an instruction for bytes.
  constexpr int64_t FewColumns = 4;
  bool isConvolution = isa_and_present<LocalOp>(r.anchor);
  if (!r.isTileable() ||
      !(isConvolution ? r.hasEvenRows() : r.matrices.isExplicit))
    return;
  if (auto scaled = dyn_cast<ScaledContractOp>(r.anchor))
    return proposeScaled(r, scaled);
  TileWork work(r);
  auto wrap = [&, band = work.directBand()](TileAttr tile) {
    return MatmulAttr::get(r.context, tile, band, /*expands=*/false);
  };
  bool packingPays = isConvolution || isConstant(anchorInput(r.op, 1)) ||
                     elementOf(r.anchor->getResult(0)).isInteger(32);
  if (packingPays)
    work.offer(wrap);
  if (packingPays || provablyAtMost(r.matrices.columns, FewColumns))
    work.offer(wrap, /*narrow=*/true);
}

} // namespace fusec
