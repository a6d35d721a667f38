// Lets an artifact store the model's own weights, and compute from them at load
// the constants that the passes have folded.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

/// Has the passes record, in `module`, how they fold each constant.
void keepRecipes(ModuleOp module);

/// Replaces those records by a function with no inputs, whose results are
/// `constants`, and which no pass folds.
func::FuncOp buildPacker(ModuleOp module, ArrayRef<ElementsAttr> constants);

} // namespace fusec
