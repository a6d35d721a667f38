// The record of how constants were folded, from which Packer.h works.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

class Recipes {
public:
  /// Those of the module that holds `function`, if it keeps any.
  explicit Recipes(func::FuncOp function);

  /// Whether the function's work is to wait until the model is loaded.
  bool forbidsFolding() const { return isPacker; }
  /// Notes that `op` gave `constants`, unless they are smaller to store than
  /// what it takes, or a kernel would give others.
  void record(Operation *op, ValueRange constants);
  /// Whether a recipe may yet read the elements of `constant`.
  bool mayNeed(ConstantOp constant) const;

private:
  func::FuncOp book;
  bool isPacker = false;
};

} // namespace fusec
