// Builds primitives, working out their result types.
#pragma once

#include "fusec/Graph/HostTensor.h"
#include "fusec/Graph/Ops.h"

namespace fusec {

/// One result axis of a view: `extent` positions of source axis `axis`.
struct ViewAxis {
  int64_t axis;
  Dim extent, start = 0;
  int64_t step = 1;
};

/// What is known of a gather's indices: see `fc.gather`.
struct IndexFacts {
  bool inRange = false;
  ReachAttr near = {};

  static IndexFacts of(GatherOp op) {
    return {op.getInRange(), op.getNearAttr()};
  }
};

/// Operands must already satisfy the op's verifier. Views and reshapes that do
/// nothing are left out, and those of another one are merged with it.
class GraphBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Inserts before `op`, at its location.
  explicit GraphBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Value constant(const HostTensor &value);

  /// `body` gets the inputs' scalars, and builds with this builder.
  using MapBody = function_ref<Value(ValueRange)>;
  /// Inputs of a lower rank than `shape` gain leading axes.
  Value map(ArrayRef<Dim> shape, Type element, ValueRange inputs, MapBody body);
  /// A map of one scalar op, with the type of the first input.
  template <typename ScalarOp> Value map(Value first, Value second) {
    return map(
        shapeOf(first), elementOf(first), {first, second},
        [&](ValueRange x) { return ScalarOp::create(*this, x[0], x[1]); });
  }

  /// As ONNX's Cast does.
  Value convert(Value source, Type element);

  Value view(Value source, ArrayRef<ViewAxis> axes, TypedAttr fill = {});
  /// The axes of a view that changes nothing, to be edited.
  static SmallVector<ViewAxis> wholeAxes(Value source);
  static SmallVector<ViewAxis> axesOf(ViewOp view);
  /// Result axis `a` is source axis `order[a]`.
  Value transpose(Value source, ArrayRef<int64_t> order);
  /// Adds leading axes, and repeats axes of extent 1.
  Value broadcast(Value source, ArrayRef<Dim> shape);
  Value reshape(Value source, ArrayRef<Dim> shape);
  /// Adds leading axes of extent 1.
  Value raiseRank(Value source, int64_t rank);

  Value concat(ValueRange inputs, int64_t axis);
  Value gatherAt(Value source, ValueRange indices, ArrayRef<int64_t> axes,
                 IndexFacts facts = {});
  /// result[a..., i..., b...] = source[a..., indices[i...], b...]
  Value gather(Value source, Value indices, int64_t axis,
               IndexFacts facts = {});
  Value scatter(std::optional<Combiner> combiner, Value source, Value indices,
                Value updates, int64_t axis);
  Value scan(Combiner combiner, Value source, int64_t axis);
  /// The first `count` positions.
  Value sort(Value source, int64_t axis, Dim count, bool descending);
  /// The first `parts` of the first `count` frequencies.
  Value fourier(Value source, Dim count, Dim parts, bool inverse);
  /// A `block` of 0 is none.
  Value reduce(Combiner combiner, Value source, ArrayRef<int64_t> axes,
               int64_t block = 0);
  /// Like `conv` and `correlate`, it sums in at least 32 bits, and its result
  /// has that type. `zero` is that of the left operand, if it has one.
  Value contract(Value lhs, Value rhs, Value zero = {});
  /// `extents` are the result's spatial ones. Where symbolic, they may be
  /// simpler forms of WindowAxis::outputExtent, which is the default.
  Value window(Combiner combiner, Value source, const Window &window,
               ArrayRef<Dim> extents = {});
  Value conv(Value source, Value weights, const Window &window, int64_t groups,
             ArrayRef<Dim> extents = {}, Value zero = {});
  /// `window` has no spreads.
  Value correlate(Value source, Value factors, const Window &window,
                  int64_t groups);
};

} // namespace fusec
