// The tensors and options of one call, and a builder for its graph.
#pragma once

#include "fusec/Graph/Builder.h"

#include "llvm/Support/JSON.h"

#include <stdexcept>

namespace fusec::ops {

/// Caught by buildCall. As in the importer, nothing may throw from a callback
/// that LLVM calls.
template <typename... Values>
[[noreturn]] void fail(const char *pattern, Values &&...values) {
  throw std::invalid_argument(
      llvm::formatv(pattern, std::forward<Values>(values)...).str());
}

inline std::string show(Value tensor) { return toString(shapeOf(tensor)); }

/// Getters fail on a value of the wrong kind, and `finish` on an argument that
/// none of them asked for.
class Arguments : public GraphBuilder {
public:
  /// Gives `body` an argument for each of `tensors`, and builds at its end.
  Arguments(Location location, Block &body, const llvm::json::Array &tensors,
            llvm::json::Object options);
  void finish() const;

  ArrayRef<StringRef> tensorNames() const { return names; }
  /// Null if the call has none.
  Value optionalTensor(StringRef name);
  Value tensor(StringRef name);
  /// With from `least` to `most` axes.
  Value tensor(StringRef name, int64_t least, int64_t most);
  /// Null, or a tensor that broadcasts to `shape`, with that rank.
  Value broadcastable(StringRef name, ArrayRef<Dim> shape, StringRef target);

  llvm::json::Value option(StringRef name, const llvm::json::Value &fallback);
  bool flag(StringRef name);
  double real(StringRef name, double fallback);
  /// One of `choices`, of which the first is the default.
  StringRef choice(StringRef name, ArrayRef<StringRef> choices);

private:
  Block &body;
  SmallVector<StringRef> names;
  llvm::json::Object options;
  llvm::SmallDenseSet<StringRef, 16> asked;
};

} // namespace fusec::ops
