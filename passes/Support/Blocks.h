// The thread blocks of a GPU's products, for the algorithms that use them.
#pragma once

#include "Ranking.h"

namespace fusec {

/// The instruction for the kernel's product. Null if blocks can't take it.
const Instruction *findBlockInstruction(const GpuRanking &ranking);

/// Offers `wrap` of the block that suits the product, which has a multiple of
/// `leastColumns`. Its threads store `lanes` sums at once.
void offerBlock(GpuRanking &ranking, const Instruction &instruction,
                int64_t leastColumns, int64_t lanes,
                function_ref<ScheduleAttr(BlockAttr)> wrap);

} // namespace fusec
