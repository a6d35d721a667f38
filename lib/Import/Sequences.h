// Sequences of tensors. The graph has no such type, so they end in the
// importer.
//
// Most are only described, and their readers take the items from there. One
// that passes through a Loop or an If must be a tensor: a vector that holds all
// of its items' elements, in the order that ConcatFromSequence wants.
#pragma once

#include "Program.h"

#include "llvm/ADT/MapVector.h"

namespace fusec::importer {

struct Sequence {
  Dim length;
  /// Builds the item at a position from 0 to `length - 1`.
  std::function<Value(Node &, Dim)> at;
};

/// Of an item in a vector: its extents, but for the one along which it is
/// joined.
struct Row {
  Shape extents;
  /// Whether one of them has a value only in a loop or a branch that has ended.
  bool varies = false;
};

struct Sequences {
  /// Follows a node with subgraphs. `outer` has the symbols that the run had
  /// set before it.
  void leave(Node &n, DictionaryAttr outer);

  std::vector<Sequence> described;
  /// For each call that adds to a vector.
  llvm::MapVector<const Call *, Row> rows;
};

/// Checks that sequences and tensors each go where they may, and sets
/// `Call::join`.
void traceSequences(Program &program);

} // namespace fusec::importer
