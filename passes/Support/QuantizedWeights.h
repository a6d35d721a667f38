// Finds the integers behind a product's weights.
#pragma once

#include "Conversion.h"

namespace fusec {

/// The source has the weights' shape, and the scale and zero point their rank.
/// Along an axis they have one value, or one for each position, or else one for
/// each `block` of positions.
struct QuantizedWeights : Conversion {
  int64_t block = 1;
};

/// Follows `weights` back through views, reshapes and a rounding to half
/// precision, to a constant that is dequantized. Builds the same steps for its
/// integers.
std::optional<QuantizedWeights> traceWeights(GraphBuilder &builder,
                                             Value weights);

} // namespace fusec
