#include "Support/ConstantFolder.h"
#include "Support/KernelBuilder.h"
#include "Support/Reshapes.h"
#include "fusec/Graph/Dispatch.h"
#include "fusec/Passes/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fusec {

#define GEN_PASS_DEF_LAYOUTPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// The view behind `value`, if it reorders axes.
ViewOp reordering(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  return view && !llvm::is_sorted(view.getAxes()) ? view : nullptr;
}

/// The view behind `value`, if it only slices a reshape of another view. That
/// reshape is a copy, which has no layout of its own yet.
ViewOp sliceOfCopy(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  auto merge = view ? view.getSource().getDefiningOp<ReshapeOp>() : nullptr;
  return merge && merge.getSource().getDefiningOp<ViewOp>() &&
                 !reordering(value) && !view.getFill()
             ? view
             : nullptr;
}

class Sinker {
public:
  explicit Sinker(MLIRContext *context)
      : builder(UnknownLoc::get(context), context) {}

  void visit(Operation *op) {
    if (op->getNumResults() != 1)
      return;
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    Value result = op->getResult(0);
    Value replacement;
    AllOps::dispatch(op, [&](auto typed) -> std::void_t<decltype(sink(typed))> {
      replacement = sink(typed);
    });
    if (replacement && replacement != result) {
      inheritRounding(replacement, result);
      result.replaceAllUsesWith(replacement);
    }
    if (isa<ProductOp>(op))
      recency[result] = ++anchors;
  }

private:
  Value sink(ViewOp op) {
    if (op.isTranspose() && op.getSource().getDefiningOp<ReshapeOp>())
      return transpose(op.getSource(), op.getAxes());
    if (!op.getSource().getDefiningOp<ViewOp>())
      return {};
    return builder.view(op.getSource(), GraphBuilder::axesOf(op),
                        op.getFillAttr());
  }

  Value sink(ReshapeOp op) {
    // Next to its kernel, a transpose that ends the model needs no copy.
    ViewOp view = reordering(op.getSource());
    if (view && view.getSource().hasOneUse() &&
        isComputation(view.getSource().getDefiningOp()) &&
        llvm::all_of(op->getUsers(), isBarrier) &&
        llvm::all_of(groupAxes(shapeOf(view), shapeOf(op)),
                     [](const AxisGroup &group) {
                       return group.from.size() == 1 && group.to.size() == 1;
                     }))
      return {};
    return reshape(op.getSource(), shapeOf(op.getResult()));
  }

  Value sink(ConcatOp op) {
    auto found = llvm::find_if(op.getInputs(), reordering);
    if (found == op.getInputs().end())
      return {};
    ArrayRef<int64_t> order = reordering(*found).getAxes();
    return builder.transpose(
        builder.concat(untranspose(op.getInputs(), order), order[op.getAxis()]),
        order);
  }

  Value sink(ReduceOp op) {
    ViewOp view = reordering(op.getSource());
    if (!view)
      return {};
    ArrayRef<int64_t> order = view.getAxes();
    Axes axes =
        llvm::map_to_vector(op.getAxes(), [&](int64_t a) { return order[a]; });
    Value totals =
        builder.reduce(op.getCombiner(), untranspose({view}, order)[0], axes);
    auto moved = totals.getDefiningOp<ReduceOp>();
    if (llvm::is_sorted(axes)) {
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPoint(moved);
      moved.getLengthsMutable().assign(untranspose(op.getLengths(), order));
    }
    return builder.transpose(totals, order);
  }

  /// The result's axes take the order of the source's. One that only the
  /// indices have stays with the indexed axis that it stands for, or follows.
  Value sink(GatherOp op) {
    ViewOp view = reordering(op.getSource());
    if (!view || rankOf(op) == 0 || readsCopy(op))
      return {};
    ArrayRef<int64_t> stored = view.getAxes(), axes = op.getAxes();
    Axes keys, layout = llvm::to_vector(llvm::seq(rankOf(op)));
    size_t next = 0, indexed = op.getFirstIndexed();
    for (int64_t axis : layout) {
      size_t from = llvm::find(axes, axis) - axes.begin();
      if (from < axes.size())
        next = from + 1;
      else if (next < axes.size() && axes[next] == GatherOp::Indexed)
        indexed = next++;
      keys.push_back(stored[from < axes.size() ? from : indexed]);
    }
    llvm::sort(layout, [&](int64_t a, int64_t b) {
      return std::pair(keys[a], a) < std::pair(keys[b], b);
    });
    Axes order = invertPermutationVector(layout), moved;
    SmallVector<Value> indices;
    for (int64_t from : invertPermutationVector(stored)) {
      bool isIndexed = axes[from] == GatherOp::Indexed;
      moved.push_back(isIndexed ? axes[from] : order[axes[from]]);
      if (isIndexed)
        indices.push_back(transpose(
            op.getIndices()[llvm::count(axes.take_front(from), axes[from])],
            layout));
    }
    return builder.transpose(builder.gatherAt(untranspose({view}, stored)[0],
                                              indices, moved,
                                              IndexFacts::of(op)),
                             order);
  }

  /// A map takes on the layout of its leading operand.
  Value sink(MapOp op) {
    Value leader = leaderOf(op), result = op.getResult(0);
    if (!leader)
      return {};
    if (ViewOp view = reordering(leader)) {
      ArrayRef<int64_t> order = view.getAxes();
      for (IndexOp index : op.getBody().getOps<IndexOp>())
        index.setAxis(order[index.getAxis()]);
      Value inner = moveBody(
          op, untranspose(op.getInputs(), order),
          applyPermutation(shapeOf(result), invertPermutationVector(order)));
      return builder.transpose(inner, order);
    }
    if (auto crop = leader.getDefiningOp<ViewOp>();
        crop && canSinkCrop(op, crop)) {
      SmallVector<Value> inputs(op.getInputs());
      llvm::replace(inputs, leader, Value(crop.getSource()));
      return builder.view(moveBody(op, inputs, shapeOf(crop.getSource())),
                          GraphBuilder::axesOf(crop));
    }
    if (auto source = leader.getDefiningOp<ReshapeOp>())
      if (Value inner = sinkReshape(op, source.getSource()))
        return reshape(inner, shapeOf(result));
    if (int64_t age = recency.lookup(leader))
      recency[result] = age;
    return {};
  }

  /// Whether `op` can just as well run on the few pixels that `crop` removes
  /// from a convolution's result.
  bool canSinkCrop(MapOp op, ViewOp crop) {
    if (crop.getFill() || !recency.contains(originOf(crop)) ||
        !op.getBody().getOps<IndexOp>().empty() ||
        !crop.keepsAxis(rankOf(crop) - 1) ||
        !llvm::all_of(crop.getSteps(), [](int64_t step) { return step == 1; }))
      return false;
    return llvm::all_of(op.getInputs(), [&](Value input) {
      return input == crop ||
             llvm::all_of(llvm::seq(rankOf(crop)), [&](int64_t axis) {
               return crop.keepsAxis(axis) || shapeOf(input)[axis] == 1;
             });
    });
  }

  /// `op` at the shape of `source`, if that brings it nearer to an anchor or a
  /// view without forcing a copy of another operand.
  Value sinkReshape(MapOp op, Value source) {
    bool isView = bool(source.getDefiningOp<ViewOp>());
    Shape shape = shapeOf(source), whole = shapeOf(op.getResult(0));
    SmallVector<AxisGroup> groups = groupAxes(shape, whole);
    if ((!isView && !recency.contains(source)) || groups.empty() ||
        !op.getBody().getOps<IndexOp>().empty())
      return {};
    SmallVector<Value> inputs;
    for (Value input : op.getInputs()) {
      Shape own = shapeOf(input), expanded = own, target(shape.size(), 1);
      for (const AxisGroup &group : groups) {
        if (llvm::all_of(group.to, [&](int64_t a) { return own[a] == 1; }))
          continue;
        for (int64_t axis : group.to)
          expanded[axis] = whole[axis];
        for (int64_t axis : group.from)
          target[axis] = shape[axis];
      }
      bool isFree =
          isConstant(originOf(input))
              ? expanded == own ||
                    provablyAtMost(product(expanded), MaxExpansion)
              : expanded == own && (isView || !input.getDefiningOp<ViewOp>());
      if (!isFree)
        return {};
      inputs.push_back(reshape(builder.broadcast(input, expanded), target));
    }
    return moveBody(op, inputs, shape);
  }

  /// Of the operands with the map's own shape, the one from the latest
  /// convolution or matrix product, or else the first that is computed.
  Value leaderOf(MapOp op) {
    Value leader;
    int64_t best = -1;
    Shape shape = shapeOf(op.getResult(0));
    for (Value input : op.getInputs()) {
      Value origin = originOf(input);
      if (shapeOf(input) != shape || isConstant(origin))
        continue;
      int64_t rank = sliceOfCopy(input)
                         ? 0
                         : recency.lookup(origin) + !isa<BlockArgument>(origin);
      if (rank > best)
        std::tie(best, leader) = std::pair(rank, input);
    }
    return leader;
  }

  /// A map like `op` over other operands, itself sunk as far as it goes.
  Value moveBody(MapOp op, ValueRange inputs, ArrayRef<Dim> shape) {
    auto moved = MapOp::create(
        builder, TypeRange{tensorType(shape, elementOf(op.getResult(0)))},
        inputs);
    moved.getRegion().takeBody(op.getRegion());
    Value further = sink(moved);
    return further ? further : moved.getResult(0);
  }

  SmallVector<Value> untranspose(ValueRange values, ArrayRef<int64_t> order) {
    Axes inverse = invertPermutationVector(order);
    return llvm::map_to_vector(
        values, [&](Value value) { return transpose(value, inverse); });
  }

  /// Merging the axes of a view, as upsampling does, takes a copy. That copy
  /// can just as well be made in the order wanted here.
  Value transpose(Value value, ArrayRef<int64_t> order) {
    if (ViewOp slice = sliceOfCopy(value)) {
      auto axes = applyPermutation(GraphBuilder::axesOf(slice), order);
      for (auto [position, axis] : llvm::enumerate(axes))
        axis.axis = int64_t(position);
      return builder.view(transpose(slice.getSource(), order), axes);
    }
    auto merge = value.getDefiningOp<ReshapeOp>();
    SmallVector<AxisGroup> groups;
    if (merge && merge.getSource().getDefiningOp<ViewOp>() &&
        !isConstant(originOf(value)))
      groups = groupAxes(shapeOf(merge.getSource()), shapeOf(value));
    if (groups.empty() || llvm::any_of(groups, [](const AxisGroup &g) {
          return g.to.size() > 1;
        }))
      return builder.transpose(value, order);
    Axes before;
    for (auto [axis, extent] : llvm::enumerate(shapeOf(merge.getSource())))
      if (extent == 1)
        before.push_back(int64_t(axis));
    for (int64_t axis : order)
      for (const AxisGroup &group : groups)
        if (group.to[0] == axis)
          before.append(group.from);
    return builder.reshape(builder.transpose(merge.getSource(), before),
                           applyPermutation(shapeOf(value), order));
  }

  /// A reshape passes through a transpose if every group of axes that it merges
  /// or splits is also adjacent, and in order, before the transpose.
  Value reshape(Value source, ArrayRef<Dim> shape) {
    source = storageOf(source);
    ViewOp view = reordering(source);
    SmallVector<AxisGroup> groups;
    if (view && shapeOf(source) != shape)
      groups = groupAxes(shapeOf(source), shape);
    if (groups.empty())
      return reshapeSlice(builder, source, shape);

    ArrayRef<int64_t> order = view.getAxes();
    llvm::sort(groups, [&](const AxisGroup &a, const AxisGroup &b) {
      return order[a.from[0]] < order[b.from[0]];
    });
    Axes stored, layout;
    for (const AxisGroup &group : groups) {
      for (int64_t axis : group.from)
        stored.push_back(order[axis]);
      layout.append(group.to);
    }
    if (!llvm::is_sorted(stored))
      return builder.reshape(source, shape);
    // An axis of extent 1 can go anywhere. It keeps its place, where it leaves
    // the last axis to the channels.
    bool reorders = !llvm::is_sorted(layout);
    for (auto [axis, extent] : llvm::enumerate(shape))
      if (extent == 1)
        layout.insert(layout.begin() + std::min(axis, layout.size() - reorders),
                      int64_t(axis));
    return builder.transpose(reshapeSlice(builder,
                                          untranspose({source}, order)[0],
                                          applyPermutation(shape, layout)),
                             invertPermutationVector(layout));
  }

  static constexpr int64_t MaxExpansion = 1 << 16;

  GraphBuilder builder;
  /// For each convolution or matrix product, and the maps that it leads: its
  /// number among them.
  DenseMap<Value, int64_t> recency;
  int64_t anchors = 0;
};

struct Layout : impl::LayoutPassBase<Layout> {
  void runOnOperation() override {
    Sinker sinker(&getContext());
    for (Operation &op : getOperation().front())
      sinker.visit(&op);
    ConstantFolder(getOperation()).eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
