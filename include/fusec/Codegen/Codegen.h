// From planned kernels to the LLVM dialect. Emitters carry out a schedule; they
// don't choose one.
#pragma once

#include "fusec/Graph/HostTensor.h"
#include "fusec/Target/Cpu.h"
#include "fusec/Target/Gpu.h"

#include "llvm/Support/Error.h"

#include <map>

namespace fusec {

/// Lays out constants in the order of their first use, each on a cache line.
/// Those with the same bytes share a place.
class WeightTable {
public:
  struct Weight {
    int64_t offset;
    /// These borrow from a constant.
    HostTensor value;
    ElementsAttr attribute;
  };

  int64_t offsetOf(ConstantOp constant);
  /// In ascending order.
  ArrayRef<Weight> weights() const { return entries; }
  int64_t bytes() const { return end; }
  bool operator==(const WeightTable &other) const {
    return offsetsByContents == other.offsetsByContents;
  }

private:
  std::vector<Weight> entries;
  DenseMap<Attribute, int64_t> offsets;
  std::map<StringRef, int64_t> offsetsByContents;
  int64_t end = 0;
};

/// One FusecVariant, as loops and vectors.
struct Program {
  /// The functions of `host` that a FusecVariant points to.
  static constexpr llvm::StringLiteral Prepare = "prepare", Run = "run",
                                       Pack = "pack";

  /// Those, and a CPU's kernels.
  OwningOpRef<ModuleOp> host;
  /// What a run on one thread needs, and the part of it that is scratch.
  Dim workspaceBytes, scratchBytes;
  /// As in FusecVariant.
  int64_t blockCount = 0;
  bool isRandom = false;
  /// Whether it can run in a workspace and outputs of the caller's.
  bool isBounded = true;

  /// A GPU's kernels, or null.
  OwningOpRef<ModuleOp> device;
  std::vector<std::string> kernelNames, failures;
  std::vector<int64_t> kernelSharedBytes;
};

// `model` has been through every Phase. Its constants are added to `weights`.
Program emitProgram(func::FuncOp model, WeightTable &weights,
                    const System &system, const Cpu &cpu);
/// Fails on what a GPU can't compute.
llvm::Expected<Program> emitProgram(func::FuncOp model, WeightTable &weights,
                                    const Gpu &gpu);
/// A program with the function `pack`, which writes each result of `model` at
/// its offset in `packed`.
Program emitPacker(func::FuncOp model, WeightTable &weights,
                   const WeightTable &packed, const Cpu &cpu);

/// `cpu` runs the host code.
LogicalResult lowerToLlvmDialect(Program &program, const Cpu &cpu);

} // namespace fusec
