// FusecCall::proceed, and the estimates of work that a run gives to it.
#pragma once

#include "fusec/Graph/Control.h"

namespace fusec::codegen {

/// What each iteration of a loop counts, beside its kernels.
constexpr int64_t IterationWork = 1000;
/// Asking in each would slow a recurrent layer down. Long kernels ask anyway.
constexpr int64_t IterationsPerQuestion = 64;

/// What `kernel` counts. One that is too short to be shared counts nothing, and
/// does not ask whether to go on.
Dim countedWork(FusedOp kernel);

/// The work that remains after each op that reveals more of it, and for null at
/// the start of `model`. Sizes that are not known by then are guessed.
DenseMap<Operation *, Dim> estimateWork(func::FuncOp model);

/// proceed(call, done, left) gives what FusecCall::proceed does, or else 0.
func::FuncOp emitProceed(ModuleOp module);

} // namespace fusec::codegen
