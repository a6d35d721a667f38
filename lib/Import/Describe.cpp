#include "ModelFile.h"
#include "fusec/Import/Import.h"

#include "llvm/ADT/StringSet.h"

namespace fusec {
namespace {

using llvm::json::Array, llvm::json::Object;

std::string text(const std::string &bytes) {
  return llvm::json::isUTF8(bytes) ? bytes : llvm::json::fixUTF8(bytes);
}

Object describeTensor(const onnx::ValueInfoProto &value) {
  const onnx::TypeProto::Tensor &type = value.type().tensor_type();
  Array shape;
  for (const auto &dim : type.shape().dim())
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      shape.push_back(dim.dim_value());
    else
      shape.push_back(text(dim.dim_param()));
  Object result{{"name", text(value.name())}, {"type", type.elem_type()}};
  if (type.has_shape())
    result["shape"] = std::move(shape);
  return result;
}

Object describe(const onnx::ModelProto &model) {
  const onnx::GraphProto &graph = model.graph();
  llvm::StringSet<> stored;
  for (const onnx::TensorProto &tensor : graph.initializer())
    stored.insert(tensor.name());
  for (const onnx::SparseTensorProto &tensor : graph.sparse_initializer())
    stored.insert(tensor.values().name());
  Array inputs, outputs;
  for (const onnx::ValueInfoProto &input : graph.input())
    if (!stored.contains(input.name()))
      inputs.push_back(describeTensor(input));
  for (const onnx::ValueInfoProto &output : graph.output())
    outputs.push_back(describeTensor(output));
  Object metadata;
  for (const auto &entry : model.metadata_props())
    metadata[text(entry.key())] = text(entry.value());
  return Object{{"inputs", std::move(inputs)},
                {"outputs", std::move(outputs)},
                {"metadata", std::move(metadata)},
                {"producer_name", text(model.producer_name())},
                {"domain", text(model.domain())},
                {"version", model.model_version()},
                {"description", text(model.doc_string())},
                {"graph_name", text(graph.name())},
                {"graph_description", text(graph.doc_string())}};
}

} // namespace

llvm::Expected<llvm::json::Value> describeModel(StringRef path) {
  try {
    return describe(importer::readModel(path));
  } catch (const importer::Failure &failure) {
    return llvm::createStringError(Twine(failure.what()));
  }
}

} // namespace fusec
