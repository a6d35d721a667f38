#include "Support/Reductions.h"
#include "Support/Sizes.h"
#include "fusec/Graph/Builder.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Partial results are worth their memory from this many terms each, and worth
/// a kernel from this many elements.
constexpr int64_t LeastTerms = 32, LeastElements = 1 << 16;

/// Whether `value` is a map of the totals of its own rows, as a normalization's
/// result is.
bool followsRows(Value value, int mostMaps = 6) {
  auto map = value.getDefiningOp<MapOp>();
  return map && mostMaps > 0 && llvm::any_of(map.getInputs(), [&](Value input) {
           auto reduce = input.getDefiningOp<ReduceOp>();
           return reduce ? reduce.getAxes() == ArrayRef(rankOf(value) - 1) &&
                               !reduce.getBlock()
                         : followsRows(input, mostMaps - 1);
         });
}

/// Whether `op` pools a window of gathered terms, as sampling does. Its many
/// results are enough to share, and partial ones would be a table.
bool poolsSamples(ReduceOp op) {
  auto map = op.getSource().getDefiningOp<MapOp>();
  auto isGathered = [](Value x) { return x.getDefiningOp<GatherOp>(); };
  return map && llvm::any_of(map.getInputs(), isGathered) &&
         llvm::count_if(shapeOf(op), [](Dim extent) { return extent != 1; }) >
             1;
}

/// The first step of `op`, if it should take several. It reads the source in
/// the order in which that lies, and gives threads or blocks enough to share.
Value partialOf(ReduceOp op, GraphBuilder &builder) {
  TermLimits limits = limitsOf(op);
  SmallVector<int64_t> run = innermostRun(op, true);
  int64_t terms = Sizes(op).of(op.getTermShape()), adjacent = sizeOf(op, run);
  bool isScattered = adjacent < terms && adjacent >= LeastTerms &&
                     sizeOf(op, wideAxes(op)) >= LeastElements;
  if (op.getBlock() || poolsSamples(op) ||
      (terms <= limits.most && !isScattered))
    return {};
  if (adjacent < LeastTerms)
    run = llvm::filter_to_vector(wideAxes(op), [&](int64_t axis) {
      return llvm::is_contained(op.getAxes(), axis);
    });

  ArrayRef<int64_t> axes = run;
  while (sizeOf(op, axes.drop_back()) > limits.block / 2)
    axes = axes.drop_back();
  int64_t block = limits.block / sizeOf(op, axes.drop_back());
  bool isWhole = sizeOf(op, axes.take_back()) <= 2 * block;
  return builder.reduce(op.getCombiner(), op.getSource(), axes,
                        isWhole ? 0 : block);
}

struct SplitReductions : impl::SplitReductionsPassBase<SplitReductions> {
  void runOnOperation() override {
    for (ReduceOp op : llvm::to_vector(getOperation().getOps<ReduceOp>())) {
      // Partial sums would be rounded to half precision.
      if (elementOf(op).isF16() || elementOf(op).isBF16())
        continue;
      GraphBuilder builder(op);
      if (Value source = op.getSource();
          llvm::is_contained({Combiner::Min, Combiner::Max},
                             op.getCombiner()) &&
          !op.getBlock() && rankOf(source) > 1 &&
          std::ssize(op.getAxes()) == rankOf(source) && followsRows(source))
        op.getSourceMutable().set(
            builder.reduce(op.getCombiner(), source, rankOf(source) - 1));
      while (Value partial = partialOf(op, builder))
        op.getSourceMutable().set(partial);
    }
  }
};

} // namespace
} // namespace fusec
