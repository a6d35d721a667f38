// A model's graph as a flat list: local functions inlined, names resolved,
// nodes sorted, and dead ones left out.
#pragma once

#include "Operator.h"

namespace onnx {
class AttributeProto;
class ModelProto;
class ValueInfoProto;
} // namespace onnx

namespace fusec::importer {

/// The newest opset of ONNX's own domain, that of ONNX 1.24.
constexpr int64_t NewestOpset = 29;

/// The number of a tensor in a Program.
using Slot = int64_t;
constexpr Slot Omitted = -1;

/// Functions that each call the next one twice would otherwise never end, nor
/// would nested loops whose bodies are each drafted twice.
constexpr size_t MaxNodes = 1'000'000;
/// How deeply branches and loop bodies may nest.
constexpr size_t MaxNesting = 30;

struct Call;

/// A branch or a loop body. Its initializers are among the Program's.
struct Subgraph {
  /// Of the attribute that holds it.
  StringRef name;
  std::vector<Slot> inputs, outputs;
  std::vector<Call> calls;
  /// As the inputs declare them, or else 0.
  std::vector<int64_t> inputRanks;
};

/// One use of an operator.
struct Call {
  /// `name` is the first output's, for a node that has none of its own.
  std::string name, type, domain;
  int64_t opset = 0;
  const Operator *definition = nullptr;
  SmallVector<Slot, 3> inputs, outputs;
  SmallVector<std::pair<StringRef, onnx::AttributeProto *>, 0> attributes;
  std::vector<Subgraph> subgraphs;
  /// The outer tensors that those read.
  std::vector<Slot> captures;
  /// If it builds a sequence that passes through a Loop or an If: the
  /// ConcatFromSequence that reads it in the end.
  const Call *join = nullptr;

  /// For example `node 'stem' (Conv)`.
  std::string label() const;
};

struct Program {
  /// The inputs that are not initializers. They take the first slots.
  std::vector<const onnx::ValueInfoProto *> inputs;
  std::vector<std::pair<Slot, onnx::TensorProto *>> initializers;
  std::vector<std::pair<Slot, onnx::SparseTensorProto *>> sparseInitializers;
  std::vector<Call> calls;
  std::vector<Slot> outputs;
  /// By slot: whether a call or an output reads it.
  std::vector<bool> isRead;
};

/// The result points into `model`. Reports all unsupported operators at once.
Program flatten(onnx::ModelProto &model);

} // namespace fusec::importer
