// What a processor has no instruction for, as plain arithmetic.
#pragma once

#include "fusec/Graph/Ops.h"
#include "fusec/Target/Cpu.h"

namespace fusec::codegen {

/// Rewrites atan, expm1, log1p, and exp and erf in single precision. A GPU, for
/// which `cpu` is null, has no library: there it rewrites all functions, but
/// for single-precision log and tanh.
void expandFunctions(ModuleOp module, const Cpu *cpu);

/// Holds the half-precision types that `cpu` lacks as integers, and converts
/// `f16` on vectors, as MLIR does `bf16`. LLVM would call a library for each
/// element.
void emulateHalves(ModuleOp module, const Cpu &cpu);

} // namespace fusec::codegen
