// ONNX to the fc dialect. No other library sees protobuf.
#pragma once

#include "fusec/Graph/HostTensor.h"
#include "fusec/Import/HostArray.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

#include <map>
#include <variant>

namespace fusec {

struct ImportOptions {
  /// The least and the greatest size of symbols, by name. Equal ones fix it.
  std::map<std::string, std::pair<int64_t, int64_t>> dims;
  /// Replaces the shapes that the file declares for inputs, by name, before the
  /// other options apply. Each extent is a number or the name of a symbol.
  std::map<std::string, std::vector<std::variant<int64_t, std::string>>>
      declarations;
  /// Inputs whose whole shape is fixed, by name.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// Inputs whose values are fixed, by name. They are inputs no longer.
  std::map<std::string, HostArray> constants;
  /// Whether PRelu's 1-D slope runs along the channels, as before opset 7.
  bool slopesAreChannels = false;
  /// Whether the floating-point initializers that kernels read become inputs,
  /// after the model's own.
  bool weightsAreInputs = false;
  /// For each Loop whose trip count is not known before a run.
  std::optional<int64_t> maxIterations;
};

/// The error for a model whose shapes depend on the values of an input.
class UnboundInput : public llvm::ErrorInfo<UnboundInput> {
public:
  UnboundInput(std::string text, std::string input)
      : text(std::move(text)), input(std::move(input)) {}
  void log(llvm::raw_ostream &out) const override { out << text; }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  static inline char ID; // NOLINT(readability-identifier-naming)
  std::string text, input;
};

/// Reads an ONNX file into a module with one function, `main`. Each extent of
/// its arguments is a constant or a bare symbol, and each op's location names
/// its ONNX node: `Conv 'stem'`. An error's text is the user's whole message
/// after `FILE: error: `, with any `note:` and `help:` lines. Warnings go to
/// the context's diagnostic handler.
llvm::Expected<OwningOpRef<ModuleOp>>
importModel(MLIRContext &context, StringRef path, const ImportOptions &options);

/// On an imported module: how many nodes its main graph has, the operators of
/// those that an output needs, and the files that its external data came from.
constexpr llvm::StringLiteral NodeCountAttrName = "fc.nodes",
                              OperatorsAttrName = "fc.operators",
                              DataFilesAttrName = "fc.files";

/// Whether an ONNX file computes on quantized activations.
bool isQuantizedModel(StringRef path);

/// What an ONNX file says of itself, whether or not it can be imported.
llvm::Expected<llvm::json::Value> describeModel(StringRef path);

// Both copy the elements.
HostTensor toTensor(MLIRContext &context, const HostArray &array);
HostArray toArray(const HostTensor &tensor);

} // namespace fusec
