// A variant's two entry points, `prepare` and `run`, whatever runs its kernels.
#pragma once

#include "Call.h"
#include "Turn.h"

#include "fusec/Codegen/Codegen.h"
#include "fusec/Graph/Blocks.h"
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
  virtual Dim addKernel(FusedOp kernel) = 0;

  /// What a function that launches kernels has. Its first argument is the call.
  struct Frame {
    /// The symbols' values, and the scratch memory with the bytes of one copy.
    Value symbols, scratch, scratchStride;
    /// On the stack, for a launch's arguments.
    Pointer slots;
    /// How many of a kernel's lines the launch computes, and of how many.
    Index lines = 1, allLines = 1;
  };
  virtual Pointer allocateFrame(Emitter &e, Value symbols) = 0;
  /// `addresses` are those of the kernel's inputs, then of its results.
  virtual void launch(Emitter &e, const Frame &frame, FusedOp kernel,
                      int64_t step, ValueRange addresses) = 0;
  /// The element at `from`, once the kernels so far have run.
  virtual Value read(Emitter &e, const Frame &frame, Pointer from) = 0;
  /// Only a CPU has groups.
  virtual void copy(Emitter &, const Frame &, const Turn::Copy &) {}

  /// The launch's part of what all of a kernel's lines have.
  static Index shareOf(Emitter &e, const Frame &frame, Dim whole);
  /// Calls FusecCall::after_step. `room` is for the kernel's rank and shape.
  void report(Emitter &e, const Frame &frame, FusedOp kernel, int64_t step,
              Pointer room);

  /// What FusecCall::proceed answers.
  Value ask(Emitter &e, Index done, Index left);
  void stopIf(Emitter &e, Value stops);
  /// Both, with the numbers only if the processor `countsWork`.
  void proceed(Emitter &e, Dim done, Dim left);
  /// The one that the table of symbols at `table` describes.
  Turn turnIn(Emitter &e, Value table) const;
  Value text(Emitter &e, StringRef message);

  func::FuncOp model;
  Program program;
  /// The inputs', the images' pitches, those derived from the inputs', those
  /// that a run sets, and last a Turn's.
  SmallVector<StringRef> symbols;
  Type pointer, integer;
  /// Refuses sizes at which the margin is negative.
  using Guard = std::pair<Dim, std::string>;
  /// Those that `prepare` checks, and those that wait for a kernel's turn.
  SmallVector<Guard> guards;
  DenseMap<Operation *, SmallVector<Guard, 0>> kernelGuards;
  bool scratchIsPerThread = false;
  /// A GPU's host is far ahead of its kernels.
  bool countsWork = false;
  func::FuncOp proceeder;

private:
  class FunctionEmitter;

  /// take(call, symbols, block, bytes) gives the block's address, or null.
  static constexpr StringLiteral Take = "take";
  /// The outputs' blocks come first, and the functions' own after these.
  int64_t arenaBlock() { return model.getNumResults(); }
  int64_t scratchBlock() { return arenaBlock() + 1; }

  void needScratch(FusedOp kernel, Dim bytes);
  void planBlocks();
  /// The symbols at `given`, with room after them for the others and then for
  /// the blocks' addresses. It computes the derived ones, and binds them all.
  /// Only a run is given the pitches.
  Pointer completeSymbols(Emitter &e, Value given, bool hasPitches = true);
  Index scratchCopies(Emitter &e);
  /// What each block has of a workspace and of outputs that are at their
  /// bounds.
  Indices roomsOfBlocks(Emitter &e, Index copies);
  void emitPrepare();
  void emitTake();
  void emitHostFunction(func::FuncOp function);

  WeightTable &weights;
  /// Of all functions together.
  Dim arena;
  BlockTable blocks;
  /// For the kernels whose scratch is known before a run, and for each other.
  Dim scratchBytes;
  Shape scratchSizes;
  DenseMap<Operation *, Dim> lateScratch;
  /// For each result whose function takes its memory: the block, as a formula
  /// of its loop's counter.
  DenseMap<Value, Dim> resultBlocks;
  /// The kernels that have results, with their numbers among all.
  DenseMap<Operation *, int64_t> steps;
  DenseMap<Value, PlacedBuffer> rolling;
  /// The global that holds each message.
  llvm::StringMap<std::string> texts;
  int64_t pieces = 0;
  func::FuncOp reporter;
};

/// Keys a map by what a kernel's code depends on, so that kernels which differ
/// only in their operands and locations are emitted once.
struct SameCode : DenseMapInfo<FusedOp> {
  static unsigned getHashValue(FusedOp kernel);
  static bool isEqual(FusedOp a, FusedOp b);
};
/// A symbol for the kernel that holds none of the user's text.
std::string nameKernel(FusedOp kernel, size_t number);
/// What to tell the user if `kernel` fails; empty if it can't.
std::string failureOf(FusedOp kernel);

/// A new block of `e`'s function. The insertion point stays.
Block *addBlock(Emitter &e, TypeRange arguments = {});
/// Like Emitter::when, for a `body` that may end the function.
void skipUnless(Emitter &e, Index test, function_ref<void()> body);
/// Ends the function with `message` if `test` holds.
void returnIf(Emitter &e, Index test, Value message);

} // namespace fusec::codegen
