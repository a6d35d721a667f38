// Half-precision types on processors that have no instructions for them.
#pragma once

#include "fusec/Target/Cpu.h"

#include "mlir/IR/BuiltinOps.h"

namespace fusec::codegen {

/// Holds the values of those types as integers, and converts them by arithmetic
/// on vectors. LLVM would call a library for each element, even to move it.
void emulateHalves(mlir::ModuleOp module, const Cpu &cpu);

} // namespace fusec::codegen
