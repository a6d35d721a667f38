// The types of a model's inputs, which introduce its symbols.
#pragma once

#include "Program.h"

#include "fusec/Import/Import.h"

namespace onnx {
class GraphProto;
} // namespace onnx

namespace fusec::importer {

/// One type for each of the program's inputs, with `options` applied.
SmallVector<Type> inputTypes(MLIRContext *context, const Program &program,
                             const ImportOptions &options);

/// Gives the values of `--const` to the initializers that are inputs' defaults.
void replaceDefaults(MLIRContext *context, onnx::GraphProto &graph,
                     const ImportOptions &options);

} // namespace fusec::importer
