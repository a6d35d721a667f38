// A variant's two entry points, `prepare` and `run`, whatever runs its kernels.
#pragma once

#include "Call.h"

#include "fusec/Codegen/Codegen.h"
#include "fusec/Graph/Control.h"

namespace fusec::codegen {

class HostEmitter {
public:
  virtual ~HostEmitter() = default;
  Program emit();

protected:
  HostEmitter(func::FuncOp model, WeightTable &weights);

  /// Emits the code of `kernel`, whose results are not empty. Returns the bytes
  /// of scratch that it needs.
  virtual Dim addKernel(KernelOp kernel) = 0;

  /// What a function that launches kernels has. Its first argument is the call.
  struct Frame {
    /// The symbols' values, and the workspace beyond the arena.
    Value symbols, scratch;
    /// On the stack, for a launch's arguments.
    Pointer slots;
  };
  virtual Pointer allocateFrame(Emitter &e, Value symbols, Value scratch) = 0;
  /// `addresses` are those of the kernel's inputs, then of its results.
  virtual void launch(Emitter &e, const Frame &frame, KernelOp kernel,
                      int64_t step, ValueRange addresses) = 0;
  /// The element at `from`, once the kernels so far have run.
  virtual Value read(Emitter &e, const Frame &frame, Pointer from) = 0;

  Value text(Emitter &e, StringRef message);

  func::FuncOp model;
  Program program;
  /// The inputs', then those that a run sets.
  SmallVector<StringRef> symbols;
  Type pointer, integer;
  /// What `prepare` refuses: sizes at which a margin is negative.
  SmallVector<std::pair<Dim, std::string>> guards;
  Dim scratchBytes;
  bool scratchIsPerThread = false;

private:
  class FunctionEmitter;

  void needScratch(Dim bytes);
  void emitPrepare();
  void emitHostFunction(func::FuncOp function);

  WeightTable &weights;
  /// Of all functions together.
  Dim arena;
  Shape scratchSizes;
  /// The kernels that have results, with their numbers among all.
  DenseMap<Operation *, int64_t> steps;
  int64_t texts = 0, pieces = 0;
};

/// Keys a map by what a kernel's code depends on, so that kernels which differ
/// only in their operands and locations are emitted once.
struct SameCode : DenseMapInfo<KernelOp> {
  static unsigned getHashValue(KernelOp kernel);
  static bool isEqual(KernelOp a, KernelOp b);
};
/// A symbol for the kernel that holds none of the user's text.
std::string nameKernel(KernelOp kernel, size_t number);
/// What to tell the user if `kernel` fails; empty if it can't.
std::string failureOf(KernelOp kernel);

/// A new block of `e`'s function. The insertion point stays.
Block *addBlock(Emitter &e, TypeRange arguments = {});
/// Ends the function with `message` if `test` holds.
void returnIf(Emitter &e, Index test, Value message);

} // namespace fusec::codegen
