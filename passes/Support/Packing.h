// Rearranges weights into the order in which a schedule reads them.
#pragma once

#include "fusec/Graph/Builder.h"

namespace fusec {

/// Ops that give `weights`, the right operand of a product of `matrices`, as
/// `packing` describes.
Value packWeights(GraphBuilder &builder, Value weights, Matrices matrices,
                  PackingAttr packing);
/// The `totals` of an `fc.unpack`.
Value sumWeights(GraphBuilder &builder, Value weights,
                 const Matrices &matrices);
/// G g G' for each block of `packed`, which is [1, blocks, 9 * channels,
/// width].
Value transformForWinograd(GraphBuilder &builder, Value packed, int64_t size);

} // namespace fusec
