// Compiles the model for one processor.
#pragma once

#include "fusec/Codegen/Codegen.h"
#include "fusec/Driver/Compile.h"

namespace fusec {

void announce(const CompileOptions &options, const Twine &activity);

/// Passes free the weights that they replace, so each variant starts from the
/// file, in a context of its own. Each step prints its stage, if that is
/// wanted.
class VariantCompiler {
public:
  /// `cpu` runs the variant's host code, and its kernels if `gpu` is null.
  VariantCompiler(const CompileOptions &options, const Cpu &cpu, const Gpu *gpu,
                  llvm::raw_ostream &out);

  /// Forms the kernels, and adds to `report`.
  llvm::Error plan(Report &report);
  /// Emits them, down to the LLVM dialect. Adds to `stored` the weights that
  /// the library must hold, which live as long as this object.
  llvm::Error lower(WeightTable &stored);
  /// Adds the code to `library`, where those weights are at `weightsOffset`.
  llvm::Error generate(llvm::LLVMContext &llvmContext, int64_t weightsOffset,
                       Library &library);
  /// Of each thread, once it is lowered.
  Dim scratchBytes() const { return program.scratchBytes; }

private:
  StringRef processor() const { return gpu ? gpu->name : cpu.name; }
  void describeSource(Report &report);
  LogicalResult runPhases(func::FuncOp function, bool isPacker);
  LogicalResult emitPacker(WeightTable &stored);
  llvm::Error print(Operation *op);
  llvm::Error printFunctions();
  llvm::Error internalError();

  const CompileOptions &options;
  const Cpu &cpu;
  const Gpu *gpu;
  llvm::raw_ostream &out;
  std::string diagnostics;
  MLIRContext context;
  OwningOpRef<ModuleOp> module;
  func::FuncOp model;
  Program program;
  Variant variant;
  /// With `small`: what the program reads, and the code that computes it.
  WeightTable packed;
  Program packer;
};

} // namespace fusec
