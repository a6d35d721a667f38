// What a compile did, for its user.
#pragma once

#include "fusec/Artifact/Artifact.h"
#include "fusec/Graph/Ops.h"

namespace fusec {

/// A tensor that a kernel reads, or that the model gives.
struct OperandReport {
  /// For example `float32[N,56,56,64]`.
  std::string type;
  /// The model's inputs and the kernels that it comes from, by number. Weights
  /// have neither, and a concatenation can have several kernels.
  std::vector<size_t> inputs, kernels;
};

struct KernelReport {
  Step step;
  std::vector<SourceNode> nodes;
  /// Whether it only maps elements.
  bool isMap = false;
  std::vector<OperandReport> operands;
  /// Their types.
  std::vector<std::string> results;
  /// Why it is not part of another kernel, if that was considered.
  std::string refusal;
  /// Whether it multiplies integers, and why not if its values are quantized.
  bool isInteger = false;
  std::string whyNotInteger;
  /// Why it is not in the group whose results it reads.
  std::string whyNotGrouped;
};

/// Kernels that advance together, by number.
struct GroupReport {
  size_t first, last;
  /// Those that read its results, but could not join it.
  std::vector<size_t> endedBy;
};

/// Bytes, times some sizes.
struct FormulaTerm {
  double bytes;
  std::vector<std::string> factors;
};
using Formula = std::vector<FormulaTerm>;
/// A short sum that is at least `bytes`, but for roundings.
Formula simplify(Dim bytes);

struct VariantReport {
  std::string processor;
  /// In the order of FusecVariant::steps.
  std::vector<KernelReport> kernels;
  std::vector<GroupReport> groups;
  std::vector<OperandReport> outputs;
  /// The most bytes that the tensors between kernels take, within the symbols'
  /// ranges. It may be infinite.
  double mostArenaBytes = 0;
  /// Whether every run takes that much.
  bool arenaIsFixed = false;
  /// What they take at given sizes, and what each thread needs besides.
  Formula arena, scratch;
  int64_t weightBytes = 0;
};

/// A symbol that a run sets from its data.
struct SizeReport {
  std::string name;
  /// The nodes that need it.
  std::string nodes;
  /// Whether memory has no bound until `--dim` gives this one a range.
  bool needsRange = false;
};

struct Report {
  Signature signature;
  std::vector<SizeReport> sizes;
  /// In the ONNX file's main graph.
  int64_t nodeCount = 0;
  /// Those that hold the model's external data.
  std::vector<std::string> dataFiles;
  /// The names of those that were written. A user names the first.
  std::vector<std::string> files;
  /// Empty if the compile stopped before it formed kernels.
  std::vector<VariantReport> variants;
};

Signature::Tensor describe(Value value, StringAttr name = {});
Signature signatureOf(func::FuncOp model, StringRef name);
std::vector<SizeReport> sizesOf(func::FuncOp model);
Step stepOf(FusedOp kernel);
/// `model` has been through every Phase.
VariantReport describeKernels(func::FuncOp model, StringRef processor);

} // namespace fusec
