// Arithmetic on elements, a vector at a time.
#pragma once

#include "Access.h"

namespace fusec::codegen {

/// One scalar op of a map's body, on vectors as wide as `position`'s.
Value emitScalar(Emitter &e, Operation *op, ValueRange operands,
                 const Position &position);

/// `fc.lookup`, on a CPU.
Value lookUp(Emitter &e, Value bytes, ArrayRef<int8_t> table);

/// Loads elements of a product's left operand as `type`, less the `zero` point
/// if that has an address. Bytes have no room for the difference. They keep
/// theirs, and are moved by 128 if the signs differ.
Value loadFactors(Emitter &e, Type type, Pointer from, Pointer zero,
                  Lanes lanes = {}, Index stride = 1);
/// What that gives for the padding around elements of `source`.
Value paddingFactors(Emitter &e, Type type, Type source, Pointer zero,
                     int64_t width);

/// The value that `combiner` leaves unchanged, for tensors of `element`.
Value identity(Emitter &e, Combiner combiner, Type element, int64_t width);
/// A maximum or minimum leaves out a NaN `value`.
Value combine(Emitter &e, Combiner combiner, Type element, Value sum,
              Value value);
/// The same, but a maximum or minimum propagates NaN.
Value reduceStep(Emitter &e, Combiner combiner, Type element, Value sum,
                 Value value);

} // namespace fusec::codegen
