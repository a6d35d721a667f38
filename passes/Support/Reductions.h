// How kernels of reductions are cut up and scheduled.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

/// Rewrites each long reduction of `model` as partial ones and their total.
void splitReductions(func::FuncOp model);

/// For a kernel whose anchor is a reduction, on a CPU with `lanes`.
Schedule scheduleReductions(FusedOp kernel, int64_t lanes);

/// Typically, how many terms of `op` lie next to each other in its source.
int64_t adjacentTerms(ReduceOp op);

} // namespace fusec
