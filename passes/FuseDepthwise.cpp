#include "Support/KernelBuilder.h"
#include "Support/Sizes.h"
#include "fusec/Graph/Addressing.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_FUSEDEPTHWISEPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Their loads are all in flight at once, and the epilogue is in the main loop.
constexpr int64_t MostTaps = 9, MostOps = 32;
/// One tile can have this many output channels.
constexpr int64_t TileColumns = 128;
/// With more, a layer must have so few pixels that it leaves the card idle.
constexpr double FewPixels = 256;

bool canFuse(FusedOp producer, FusedOp reader, ConvOp conv) {
  if (!producer || !keepsChannelsApart(producer.getAnchor()) ||
      producer.getNumResults() != 1 || !producer->hasOneUse() ||
      !provablyAtMost(producer.getAnchor().getTerms(), MostTaps) ||
      producer.countScalarOps() > MostOps)
    return false;
  Matrices m = conv.getMatrices();
  Value source = conv.getSource();
  Type element = elementOf(source);
  if (!m.isExplicit || !isa<BlockArgument>(source) || !source.hasOneUse() ||
      !elementOf(conv).isF32() || element != elementOf(conv.getWeights()) ||
      llvm::is_contained(shapeOf(conv.getWeights()), 0) ||
      !elementOf(producer.getAnchor()->getOperand(0)).isFloat() ||
      widen(elementOf(producer.getAnchor()->getResult(0))) != elementOf(conv))
    return false;
  // It must be written as it is, and read in whole chunks.
  Value yielded = producer.getYielded()[0];
  int64_t chunk = Gpu::VectorBytes / byteWidth(element);
  return !isa<ViewOp>(yielded.getDefiningOp()) &&
         Addressing(producer).layoutOf(0).widthAlong(
             rankOf(source) - 1, m.channels(), chunk) == chunk &&
         (provablyAtMost(m.columns, TileColumns) ||
          Ranges(reader).of(m.rows()).high <= FewPixels);
}

struct FuseDepthwise : impl::FuseDepthwisePassBase<FuseDepthwise> {
  void runOnOperation() override {
    for (FusedOp reader : llvm::to_vector(getOperation().getOps<FusedOp>()))
      if (auto conv = reader.getAnchorAs<ConvOp>())
        if (auto producer = anchorInput(reader, 0).getDefiningOp<FusedOp>();
            canFuse(producer, reader, conv))
          moveInto(producer, reader);
  }
};

} // namespace
} // namespace fusec
