// Replaces ops by constants, and frees the weights that become dead.
#pragma once

#include "Recipes.h"

#include "fusec/Graph/Builder.h"

namespace fusec {

class ConstantFolder {
public:
  explicit ConstantFolder(func::FuncOp model);

  /// Replaces `op` if its operands are constant, and erases those left unused.
  void fold(Operation *op);
  /// Folds `value`, and the views, reshapes and products that it is made
  /// from. Returns the constant, or else `value`.
  Value foldNew(Value value);
  /// Erases `op` if nothing reads it, then likewise what it read.
  void eraseIfDead(Operation *op);
  void eraseDeadOps();

private:
  /// The constants that `op` computes; none if it is to run with the model.
  SmallVector<Value> evaluateNow(Operation *op);
  void erase(Operation *op);

  func::FuncOp model;
  Recipes recipes;
  DenseSet<Attribute> sharedBlobs;
};

inline bool isConstant(Value value) {
  return bool(value.getDefiningOp<ConstantOp>());
}

} // namespace fusec
