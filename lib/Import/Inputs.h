// The types of a model's inputs, which introduce its symbols.
#pragma once

#include "Program.h"

#include "fusec/Import/Import.h"

namespace onnx {
class GraphProto;
} // namespace onnx

namespace fusec::importer {

/// One type for each of the program's inputs, with `options` applied. Adds
/// the names of their symbols to `symbols`, which is empty.
SmallVector<Type> inputTypes(MLIRContext *context, const Program &program,
                             const ImportOptions &options,
                             std::set<std::string> &symbols);
/// Fails unless `--dim` names only `symbols`.
void checkDims(const ImportOptions &options,
               const std::set<std::string> &symbols);

/// Gives the values of `--const` to the initializers that are inputs' defaults.
void replaceDefaults(MLIRContext *context, onnx::GraphProto &graph,
                     const ImportOptions &options);

} // namespace fusec::importer
