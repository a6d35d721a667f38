// One rule for each primitive: from the gradient of its result, `dy`, to the
// gradients of its operands.
#pragma once

#include "fusec/Graph/Builder.h"

namespace fusec::gradients {

/// One for each operand. Null stands for zero, and a rule may build gradients
/// that nothing will read.
using Gradients = SmallVector<Value, 2>;
/// Empty for a form of the op that has no rule.
using Outcome = std::optional<Gradients>;

/// `dys` has an entry, which may be null, for each result. Only the operands
/// that `varies` accepts get a gradient.
Outcome differentiate(GraphBuilder &b, MapOp op, ArrayRef<Value> dys,
                      function_ref<bool(Value)> varies);

Outcome differentiate(GraphBuilder &b, ViewOp op, Value dy);
Outcome differentiate(GraphBuilder &b, ReshapeOp op, Value dy);
Outcome differentiate(GraphBuilder &b, ConcatOp op, Value dy);
Outcome differentiate(GraphBuilder &b, GatherOp op, Value dy);
Outcome differentiate(GraphBuilder &b, FourierOp op, Value dy);
Outcome differentiate(GraphBuilder &b, ScatterOp op, Value dy);
Outcome differentiate(GraphBuilder &b, ReduceOp op, Value dy);
Outcome differentiate(GraphBuilder &b, ContractOp op, Value dy);

Outcome differentiate(GraphBuilder &b, ConvOp op, Value dy);
Outcome differentiate(GraphBuilder &b, CorrelateOp op, Value dy);
Outcome differentiate(GraphBuilder &b, WindowOp op, Value dy);

/// A tensor with the type of `like`.
Value zerosLike(GraphBuilder &b, Value like);
/// Undoes a broadcast from `shape`, summing in at least f32.
Value sumTo(GraphBuilder &b, Value terms, ArrayRef<Dim> shape, Type element);
/// Follows each element along axis `a` with `steps[a] - 1` zeros.
Value spreadOut(GraphBuilder &b, Value source, ArrayRef<int64_t> steps);

} // namespace fusec::gradients
