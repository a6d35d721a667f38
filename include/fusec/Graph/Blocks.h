// The memory of a function, once it is planned.
//
// Tensors whose sizes are known before a run lie in the arena. The others are
// late: they lie in blocks, which the run takes from its context when it knows
// how large they are. Blocks are numbered within each function.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

/// On a function: the bytes of its arena.
constexpr llvm::StringLiteral ArenaAttrName = "fc.arena";
Dim ownArenaOf(func::FuncOp function);
/// The same with its callees', each of which starts where its caller's ends.
Dim stackedArenaOf(func::FuncOp function);

/// Where a late result lies.
struct LateResult {
  /// A carried value that its callee sizes also has the next block.
  int64_t block;
  /// If it is the first in the block, the bytes to take before its op runs.
  std::optional<Dim> taken;
};
std::optional<LateResult> lateResultOf(OpResult result);
/// For each result of `op`.
void setLateResults(Operation *op, ArrayRef<std::optional<LateResult>> results);

/// A bound on each block of a model and its callees, unless it has none.
class BlockTable {
public:
  /// The model's blocks start at `first`, and a callee's follow its caller's.
  BlockTable(func::FuncOp model, int64_t first);

  int64_t firstOf(func::FuncOp function) const { return firsts.at(function); }
  /// Makes `block` large enough for `bytes`, which are in `function`'s symbols.
  void hold(int64_t block, Dim bytes, func::FuncOp function);
  ArrayRef<std::optional<Dim>> bounds() const { return largest; }

private:
  void add(func::FuncOp function, int64_t first);

  DenseMap<Operation *, int64_t> firsts;
  SmallVector<std::optional<Dim>> largest;
};

} // namespace fusec
