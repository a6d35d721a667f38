#include "Support/ConstantFolder.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_UNSPREADPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// More fill enough lanes by themselves, and then need no copy.
constexpr int64_t MostChannels = 8;

/// With spread s, position s*q + r of the result, counted from `skipped` before
/// its start, is channel r of position q. Tap t there is tap s*t + s-1 - r.
void unspread(ConvOp op) {
  GraphBuilder builder(op);
  Shape source = shapeOf(op.getSource()), result = shapeOf(op),
        weights = shapeOf(op.getWeights());
  Window window = op.getWindow();
  auto rank = std::ssize(window);
  SmallVector<ViewAxis> padded = GraphBuilder::wholeAxes(op.getWeights()),
                        crop = GraphBuilder::wholeAxes(op), taps, phases;
  Shape split, extents, spreads, whole = result;
  SmallVector<int64_t> interleaved{0};
  for (int64_t a : llvm::seq(rank)) {
    WindowAxis &axis = window[a];
    int64_t spread = std::exchange(axis.spread, 1);
    axis.size = llvm::divideCeilSigned(axis.size, spread);
    Dim before = floorDiv(axis.before, spread);
    Dim skipped = before * spread + spread - 1 - axis.before;
    Dim steps = ceilDiv(result[a + 1] + skipped, spread);
    axis.before = before;
    if (spread > 1)
      axis.after = steps + axis.size - 1 - source[a + 1] - before;

    padded[a].extent = axis.size * spread;
    split.append({axis.size, spread});
    taps.push_back({2 * a, axis.size});
    phases.push_back({2 * a + 1, spread, spread - 1, -1});
    extents.push_back(steps);
    spreads.push_back(spread);
    interleaved.append({1 + a, 1 + rank + a});
    whole[a + 1] = steps * spread;
    crop[a + 1].start = skipped;
    weights[a] = axis.size;
  }
  Dim depth = weights[rank], channels = result.back();
  split.append({depth, channels});
  taps.push_back({2 * rank, depth});
  taps.append(phases);
  taps.push_back({2 * rank + 1, channels});
  weights.back() = product(spreads) * channels;
  Value filters = builder.view(op.getWeights(), padded,
                               builder.getZeroAttr(elementOf(op.getWeights())));
  filters = builder.view(builder.reshape(filters, split), taps);
  Value sums = builder.conv(op.getSource(), builder.reshape(filters, weights),
                            window, /*groups=*/1, extents);

  extents.insert(extents.begin(), result[0]);
  extents.append(spreads);
  extents.push_back(channels);
  interleaved.push_back(2 * rank + 1);
  Value all = builder.reshape(
      builder.transpose(builder.reshape(sums, extents), interleaved), whole);
  inheritRounding(all, op);
  op.replaceAllUsesWith(builder.view(all, crop));
}

struct Unspread : impl::UnspreadPassBase<Unspread> {
  using Base::Base;

  bool suits(ConvOp op) const {
    Matrices matrices = op.getMatrices();
    return matrices.isTransposed && matrices.isRegular &&
           matrices.groups == 1 && elementOf(op).isFloat() &&
           provablyAtMost(matrices.columns, MostChannels) &&
           llvm::all_of(op.getWindow(), [&](const WindowAxis &axis) {
             return axis.spread == 1 ||
                    (axis.dilation == 1 && axis.size >= axis.spread &&
                     (padsFilters || axis.size % axis.spread == 0));
           });
  }

  void runOnOperation() override {
    for (ConvOp op : llvm::to_vector(getOperation().getOps<ConvOp>()))
      if (suits(op))
        unspread(op);
    ConstantFolder(getOperation()).eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
