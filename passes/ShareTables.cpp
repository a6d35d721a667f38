#include "Support/ConstantFolder.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_SHARETABLESPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Whether `packed`, as [blocks, depth, width], has the rows of `table` for its
/// columns.
bool holds(const HostTensor &packed, const HostTensor &table) {
  int64_t rows = table.shape()[0], length = table.shape()[1];
  int64_t depth = packed.shape().end()[-2], width = packed.shape().back();
  int64_t blocks = llvm::divideCeilSigned(rows, width);
  if (packed.element() != table.element() || depth < length ||
      packed.shape().end()[-3] != blocks ||
      packed.size() != blocks * depth * width)
    return false;
  int64_t bytes = byteWidth(table.element());
  auto at = [&](const HostTensor &tensor, int64_t position) {
    return tensor.bytes().slice(position * bytes, bytes);
  };
  for (int64_t row : llvm::seq(rows))
    for (int64_t k : llvm::seq(length))
      if (at(table, row * length + k) !=
          at(packed, (row / width * depth + k) * width + row % width))
        return false;
  return true;
}

struct ShareTables : impl::ShareTablesPassBase<ShareTables> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<FusedOp> kernels(getOperation().getOps<FusedOp>());
    ConstantFolder folder(getOperation());
    for (FusedOp lookup : kernels)
      if (ConstantOp table = tableOf(lookup))
        for (FusedOp product : kernels)
          if (share(lookup, table, product)) {
            folder.eraseIfDead(table);
            break;
          }
  }

  /// The constant matrix of which `kernel` gathers rows, and does nothing else.
  ConstantOp tableOf(FusedOp kernel) {
    GatherOp gather = kernel.getGather();
    auto source =
        gather ? dyn_cast<BlockArgument>(gather.getSource()) : nullptr;
    if (!source || !source.hasOneUse() || rankOf(source) != 2 ||
        gather.getFirstIndexed() != 0 || !gather.getPlainIndexShape())
      return nullptr;
    auto table =
        kernel.getOperand(source.getArgNumber()).getDefiningOp<ConstantOp>();
    return table && byteSize(table).constant() >= leastBytes ? table : nullptr;
  }

  static bool share(FusedOp lookup, ConstantOp table, FusedOp product) {
    PackingAttr packing = product.getPacking();
    if (!packing || !product.getAnchorAs<ProductOp>() ||
        packing.getStep() != 1 || packing.getWinograd() || packing.getNibbles())
      return false;
    auto packed = anchorInput(product, 1).getDefiningOp<ConstantOp>();
    if (!packed || !holds(HostTensor(packed), HostTensor(table)))
      return false;
    if (lookup->isBeforeInBlock(packed))
      packed->moveBefore(lookup);
    GatherOp gather = lookup.getGather();
    auto argument = cast<BlockArgument>(gather.getSource());
    lookup->setOperand(argument.getArgNumber(), packed);
    argument.setType(packed.getType());
    GraphBuilder builder(gather);
    gather.getSourceMutable().set(UnpackOp::create(
        builder, table.getType(), argument, /*totals=*/nullptr, packing));
    return true;
  }
};

} // namespace
} // namespace fusec
