// The reductions that normalizations build on. Axes keep an extent of 1.
#pragma once

#include "Parts.h"

namespace fusec::importer {

using Axes = ArrayRef<int64_t>;

Value sumOf(Node &n, Value x, Axes axes);
Value meanOf(Node &n, Value x, Axes axes);
Value maxOf(Node &n, Value x, Axes axes);
Value l1NormOf(Node &n, Value x, Axes axes);
Value l2NormOf(Node &n, Value x, Axes axes);
/// The norm that the attribute `p` names, over whatever `sum` adds up.
Value lpNormOf(Node &n, Value x, function_ref<Value(Value)> sum);
/// The first or last position that holds the extreme value, or NaN.
Value positionOf(Node &n, Combiner extreme, Value x, int64_t axis,
                 bool last = false);

/// These two compute in `x`'s type, and give `element`.
Value softmaxOf(Node &n, Value x, Axes axes, Type element);
Value logSoftmaxOf(Node &n, Value x, Axes axes, Type element);

} // namespace fusec::importer
