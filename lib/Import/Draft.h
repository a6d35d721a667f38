// Ops that may become a function, and symbols that only a run can give a value.
#pragma once

#include "Node.h"

#include "fusec/Graph/Control.h"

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
  /// At least `size`, whatever a run reveals.
  Dim largest(Dim size) const { return Bounds(bounds()).largest(size); }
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
  size_t outerKnowledge;
  DictionaryAttr outerBounds, innerBounds;
  std::vector<OwningOpRef<UnrealizedConversionCastOp>> standIns;
  std::unique_ptr<Block> body;
};

/// A new symbol, named after `stem`, that will be at most `bound`.
Dim declareSymbol(Node &n, StringRef stem, Dim bound);

/// The one element of an integer or bool tensor, if it is known before a run.
std::optional<Dim> knownValue(Node &n, Value tensor);
/// The one element of an integer tensor, which is from 0 to `bound`, as an
/// extent: if need be, a new symbol that the run sets at this point.
Dim toExtent(Node &n, Value tensor, StringRef stem, Dim bound);
/// Whether `tensor` is computed from data that `--const` could hardly bind.
bool comesFromData(Node &n, Value tensor);
/// The reverse of toExtent: an i64 scalar.
Value toScalar(Node &n, Dim extent);

/// The corner of `x` that has `shape`, with zeros where that is larger.
Value padTo(Node &n, Value x, ArrayRef<Dim> shape);
/// The same for a `shape` that is nowhere larger.
Value cropTo(Node &n, Value x, ArrayRef<Dim> shape);

} // namespace fusec::importer
