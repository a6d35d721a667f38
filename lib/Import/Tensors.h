// ONNX's element types, and its ways to store a tensor.
#pragma once

#include "Failure.h"

#include "fusec/Graph/HostTensor.h"

#include <filesystem>
#include <set>

namespace onnx {
class SparseTensorProto;
class TensorProto;
} // namespace onnx

namespace fusec::importer {

constexpr int64_t MaxRank = 16;
constexpr int64_t MaxTensorBytes = int64_t(16) << 30;

/// The type for a TensorProto.DataType.
Type elementType(MLIRContext *context, int64_t code);

/// Whether the formulas are short. One can double in length at every node.
bool isTractable(ArrayRef<Dim> dims, int64_t mostAtoms = 1000);

/// Fails on a negative extent, or on a tensor past the limits above.
void checkSize(ArrayRef<Dim> shape, Type element);

class TensorReader {
public:
  TensorReader(MLIRContext *context, StringRef modelPath);

  /// Reading a message again gives the same elements; its own copy is freed.
  HostTensor read(onnx::TensorProto &proto);
  HostTensor read(onnx::SparseTensorProto &proto);
  /// The paths of the external data that has been read.
  SmallVector<StringRef> dataFiles() const {
    return {files.begin(), files.end()};
  }

private:
  HostTensor decode(const onnx::TensorProto &proto);
  HostTensor readExternal(const onnx::TensorProto &proto,
                          RankedTensorType type);
  std::filesystem::path resolve(const std::filesystem::path &location) const;

  MLIRContext *context;
  /// The model's folder, and that of the file to which the model is a link.
  std::filesystem::path folder, linkedFolder;
  DenseMap<const onnx::TensorProto *, HostTensor> decoded;
  std::set<std::string> files;
};

} // namespace fusec::importer
