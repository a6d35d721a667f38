// Changes a model's inputs and outputs after the import. An error's text is the
// user's whole message.
#pragma once

#include "fusec/Driver/Compile.h"

namespace fusec {

/// Moves those of `states` behind all others, and marks them.
llvm::Error declareStates(func::FuncOp model, ArrayRef<StateOptions> states);
/// Turns those of `images` into rows of pixels.
llvm::Error declareImages(func::FuncOp model,
                          const std::map<std::string, ImageOptions> &images);

/// For example `'a', 'b'`, or `none`.
std::string listNames(ArrayRef<Signature::Tensor> tensors);
/// Gives `model` the types of its arguments and of what it returns.
inline void updateType(func::FuncOp model) {
  model.setFunctionType(
      FunctionType::get(model.getContext(), model.front().getArgumentTypes(),
                        model.front().back().getOperandTypes()));
}

} // namespace fusec
