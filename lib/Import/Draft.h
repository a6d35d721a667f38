// Ops that may become a function.
#pragma once

#include "Extents.h"

namespace fusec::importer {

/// A branch or a loop body in the making. Its ops are first built at the end of
/// the model like any others, so that all that is known of outer values serves
/// them too. `close` then takes them out, and forgets what they established.
class Draft {
public:
  explicit Draft(Node &n);
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;
  ~Draft();

  /// Stands for an argument of the function.
  Value parameter(Type type);
  /// Whether `dim` mentions a symbol that has no value outside the draft.
  bool isLocal(Dim dim) const;
  /// Whether `dim` mentions any symbol that a run sets.
  bool varies(Dim dim) const { return Bounds(bounds()).varies(dim); }
  /// At least `size`, whatever the draft's symbols are, if there is such a
  /// bound.
  std::optional<Dim> largest(Dim size) const;
  /// The same, where their allowances hold.
  std::optional<Dim> allowed(Dim size) const;
  void close();

  // The rest is for a closed draft.

  /// Runs `build`, whose ops go into the draft. It must evaluate nothing.
  void append(function_ref<void()> build);
  /// Puts the ops back into the model, after those that `prelude` builds.
  void restore(function_ref<void()> prelude);
  /// Ends the draft with `results`, and adds the outer values that it reads to
  /// `captures`. Constants are copied instead.
  void finish(ValueRange results, SetVector<Value> &captures);
  /// Makes a finished draft a function of `parameters`, then `captures`.
  FlatSymbolRefAttr outline(StringRef kind, ValueRange parameters,
                            ArrayRef<Value> captures);

private:
  DictionaryAttr bounds() const;

  Node &n;
  func::FuncOp model;
  /// The model's last op before the draft, if it had any.
  Operation *before;
  Guards outerGuards;
  Evaluator::Mark outerKnowledge;
  DictionaryAttr outerBounds, innerBounds;
  std::vector<OwningOpRef<UnrealizedConversionCastOp>> standIns;
  std::unique_ptr<Block> body;
};

/// The corner of `x` that has `shape`, with zeros where that is larger.
Value padTo(Node &n, Value x, ArrayRef<Dim> shape);
/// The same for a `shape` that is nowhere larger.
Value cropTo(Node &n, Value x, ArrayRef<Dim> shape);

} // namespace fusec::importer
