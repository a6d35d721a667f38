// From planned kernels to the LLVM dialect. Emitters carry out a schedule; they
// don't choose one.
#pragma once

#include "fusec/Graph/HostTensor.h"
#include "fusec/Target/Cpu.h"
#include "fusec/Target/Gpu.h"

#include "llvm/Support/Error.h"

namespace fusec {

/// A constant, at `offset` bytes from the pointer that `run` is given.
struct Weight {
  int64_t offset;
  HostTensor value;
};

/// One FusecVariant, as loops and vectors.
struct Program {
  /// The functions of `host` that a FusecVariant points to.
  static constexpr llvm::StringLiteral Prepare = "prepare", Run = "run";

  /// Those, and a CPU's kernels.
  OwningOpRef<ModuleOp> host;
  /// In ascending order. They borrow the model's constants.
  std::vector<Weight> weights;

  /// A GPU's kernels, or null.
  OwningOpRef<ModuleOp> device;
  std::vector<std::string> kernelNames, failures;
};

// `model` has been through every Phase.
Program emitProgram(func::FuncOp model, const System &system, const Cpu &cpu);
/// Fails on what a GPU can't compute.
llvm::Expected<Program> emitProgram(func::FuncOp model, const Gpu &gpu);

/// `cpu` runs the host code.
LogicalResult lowerToLlvmDialect(Program &program, const Cpu &cpu);

} // namespace fusec
