// Ways to take tensors apart and rearrange them, which all families use.
#pragma once

#include "Node.h"

#include <variant>

namespace fusec::importer {

/// Keeps products of two attributes, such as a window's span, from overflowing.
constexpr int64_t MaxAttribute = 1 << 24;

/// An attribute that counts something.
int64_t positiveInteger(Node &n, StringRef name,
                        std::optional<int64_t> fallback = {});
/// The one value of an attribute or input, which may depend on the symbols.
Dim scalarDim(Node &n, StringRef name);
/// An input of one element, with no axes.
Value scalarInput(Node &n, StringRef name);
/// One element of an input, as a scalar.
Value scalarAt(Node &n, StringRef name, size_t index);
/// For an input that its signature can't group with `other`.
void requireSameType(Node &n, StringRef name, Value other);

using Attributes =
    ArrayRef<std::pair<StringRef, std::variant<int64_t, double, StringRef>>>;
/// Builds what a node of one of ONNX's own operators would, in the name of `n`.
Results delegate(Node &n, StringRef type, ArrayRef<Value> inputs,
                 Attributes attributes = {});

/// The operator `type`, on the node's own inputs and attributes.
inline Value importAs(Node &n, StringRef type) {
  return findOperator(type, NewestOpset)->import(n)[0];
}

/// The axes of `x` from `first` on.
inline Integers axesFrom(int64_t first, Value x) {
  return llvm::to_vector(llvm::seq(first, rankOf(x)));
}
/// The order of axes that brings `axis` to the front.
Integers frontFirst(int64_t axis, int64_t rank);
/// The extents of `x` from axis `first` up to, and without, axis `end`.
Shape extentsOf(Value x, int64_t first, std::optional<int64_t> end = {});
Shape join(std::initializer_list<ArrayRef<Dim>> parts);
/// An extent of `x` over `divisor`, which must leave no remainder.
Dim divideEvenly(Node &n, Value x, int64_t axis, Dim divisor);

/// The i64 vector 0, 1, ..., count - 1.
Value positions(Node &n, Dim count);
Value filled(Node &n, ArrayRef<Dim> shape, double value, Type element);

Value sliceAlong(Node &n, Value x, int64_t axis, Dim start, Dim extent,
                 int64_t step = 1);
/// One position of `axis`, without that axis.
Value itemAlong(Node &n, Value x, int64_t axis, Dim position);
/// A slice that may leave `x`, and reads `fill` there.
Value paddedAlong(Node &n, Value x, int64_t axis, Dim start, Dim extent,
                  double fill = 0);
Value reversedAlong(Node &n, Value x, int64_t axis);
Value withUnitAxis(Node &n, Value x, int64_t axis);
/// Lays all of `x` along one axis of `rank`, to broadcast over the others.
Value alongAxis(Node &n, Value x, int64_t axis, int64_t rank);
/// From [batch, sequence, heads * size] to [batch, heads, sequence, size].
Value unpackHeads(Node &n, Value x, int64_t heads);

/// ONNX's GatherElements. Axes of `x` past those of `indices` come along whole.
Value gatherElements(Node &n, Value x, Value indices, int64_t axis);
/// `fc.scatter`, but bools combine by `or` and `and`.
Value scatter(Node &n, std::optional<Combiner> combiner, Value x, Value indices,
              Value updates, int64_t axis);

} // namespace fusec::importer
