// Dequantizes the packed weights of an fc.scaled_contract, in registers.
#pragma once

#include "Tile.h"

namespace fusec::codegen {

/// Carries `carried` through `step(number, the row's vectors of floats,
/// carried)` for each row of `block`'s weights.
using WeightStep = function_ref<Values(Index, const Values &, Values)>;
Values foldWeightRows(const Kernel &kernel, const Tiler &tiler,
                      const Block &block, const Values &carried,
                      WeightStep step);

} // namespace fusec::codegen
