// The values that symbols, and so extents, may take in a run.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

/// On a module: the least and the greatest value of some of the inputs'
/// symbols. Guards refuse the others.
constexpr llvm::StringLiteral RangesAttrName = "fc.ranges";

class Ranges {
public:
  /// Those that hold at `op`.
  explicit Ranges(Operation *op);

  Interval of(Dim dim) const;
  /// Its value with each symbol as near to `size` as that may be.
  double near(Dim dim, double size) const;
  Interval ofSymbol(StringRef name) const;

private:
  /// The module's, and the function's bounds on what a run sets.
  DictionaryAttr given, limits;
};

} // namespace fusec
