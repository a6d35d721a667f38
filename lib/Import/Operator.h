// The table of operators. Each file in Operators/ holds a family of them.
#pragma once

#include "Tensors.h"

namespace fusec::importer {

class Node;

/// A node's outputs, or as many of the first ones as are supported.
struct Results : SmallVector<Value, 1> {
  using SmallVector::SmallVector;
  Results(Value only) : SmallVector{only} {}
};

struct Operator {
  /// After its domain and a dot, unless that is ONNX's own.
  StringRef name;
  /// The inputs, as groups that share an element type:
  /// `any data constant_value?, integer axes?`. A group starts with `any`,
  /// `number`, `float`, `integer`, `8-bit` or `bool`, or with `mixed` if each
  /// has its own type. `?` marks an optional input, and `...` one that repeats.
  StringRef signature;
  Results (*import)(Node &);
  /// The opset from which this entry replaces an earlier one of its name.
  int64_t since = 1;
};

/// Null if the operator is not supported.
const Operator *findOperator(StringRef name, int64_t opset);

ArrayRef<Operator> attentionOperators();
ArrayRef<Operator> constantOperators();
ArrayRef<Operator> controlOperators();
ArrayRef<Operator> convolutionOperators();
ArrayRef<Operator> elementwiseOperators();
ArrayRef<Operator> gatherOperators();
ArrayRef<Operator> indexingOperators();
ArrayRef<Operator> lossOperators();
ArrayRef<Operator> matrixOperators();
ArrayRef<Operator> microsoftOperators();
ArrayRef<Operator> microsoftQuantizedOperators();
ArrayRef<Operator> normalizationOperators();
ArrayRef<Operator> poolOperators();
ArrayRef<Operator> quantizationOperators();
ArrayRef<Operator> randomOperators();
ArrayRef<Operator> recurrentOperators();
ArrayRef<Operator> reductionOperators();
ArrayRef<Operator> regionOperators();
ArrayRef<Operator> reshapingOperators();
ArrayRef<Operator> resizeOperators();
ArrayRef<Operator> samplingOperators();
ArrayRef<Operator> selectionOperators();
ArrayRef<Operator> sequenceOperators();
ArrayRef<Operator> signalOperators();
ArrayRef<Operator> textOperators();
ArrayRef<Operator> trigonometricOperators();

/// Checks `inputs`, of which omitted ones are null, against the signature.
/// Returns the name of each.
SmallVector<StringRef> matchSignature(StringRef signature,
                                      ArrayRef<Value> inputs);

} // namespace fusec::importer
