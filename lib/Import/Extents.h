// Extents from the elements of tensors.
//
// Such an extent is a formula if the evaluator finds one. If it only follows
// from the inputs' shapes, it is a symbol that is derived before a run.
// Otherwise it is a symbol that the run sets when it has the element.
#pragma once

#include "Node.h"

#include "fusec/Graph/Control.h"

namespace fusec::importer {

/// The symbols that a run has set where `n` builds, and a way to change them.
DictionaryAttr boundsAt(Node &n);
void setBounds(func::FuncOp function, DictionaryAttr bounds);

/// A new symbol, named after `stem`, that will be at most `bound`.
Dim declareSymbol(Node &n, StringRef stem, std::optional<Dim> bound);
/// The same for a size, whose bound `--dim` may lower. Without either, it may
/// have an allowance.
Dim declareSize(Node &n, StringRef stem, std::optional<Dim> bound,
                std::optional<Dim> allowance = {});
/// Refuses a `value` for `size` that is above its range, or if it `isFinal`,
/// below.
void guardRange(Node &n, Dim size, Dim value, bool isFinal);

/// The one element of an integer or bool tensor, if it has a formula.
std::optional<Dim> knownValue(Node &n, Value tensor);
/// The same, or else a derived symbol. Negative values become 0.
std::optional<Dim> knownBeforeRun(Node &n, Value tensor);

/// How to speak of an extent that may come from the data.
struct Role {
  /// For a message: "K". The run fails if it is negative, or above `bound`.
  StringRef subject;
  /// What its symbol is named after, if not simply a size.
  StringRef stem = {};
  std::optional<Dim> bound = {};
};
/// The elements of a tensor, which is small and has a fixed shape. Those that
/// have formulas come unchecked.
Shape toExtents(Node &n, Value tensor, const Role &role);
/// The one element of a tensor, which is from 0 to `bound`.
Dim toExtent(Node &n, Value tensor, StringRef stem, std::optional<Dim> bound);
/// `extent`, which is from 0 to `bound`, or else a symbol for it if its formula
/// is long.
Dim abbreviate(Node &n, Dim extent, StringRef stem, Dim bound);
/// The reverse of toExtent: an i64 scalar.
Value toScalar(Node &n, Dim extent);

/// Fails with `problem`, and says how to make `dims` constant, or why nothing
/// can.
[[noreturn]] void failUnfixed(Node &n, ArrayRef<Dim> dims, StringRef problem);

/// What tells one draw of a random operator from another: the parts of the
/// run's seed, and the counters of the loops around it.
Shape randomStream(Node &n);

} // namespace fusec::importer
