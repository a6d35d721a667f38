#include "Inputs.h"

#include "ModelFile.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

namespace fusec::importer {
namespace {

using Names = std::set<std::string>;

std::string list(const Names &names) {
  return names.empty() ? "none"
                       : llvm::join(llvm::map_range(names, quote), ", ");
}

/// Some exporters write one placeholder for all the extents they don't know.
bool isNamed(const onnx::TensorShapeProto::Dimension &dim) {
  return !llvm::is_contained<StringRef>({"", "?", "None", "-1"},
                                        dim.dim_param());
}

/// Adds a symbol such as `image_2` to `symbols` for each unnamed extent.
Shape declaredShape(const onnx::ValueInfoProto &input, Names &symbols) {
  Shape shape;
  for (const auto &dim : input.type().tensor_type().shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      shape.push_back(dim.dim_value());
    } else if (isNamed(dim)) {
      shape.push_back(Dim::symbol(dim.dim_param()));
    } else {
      std::string name = phrase("{}_{}", input.name(), shape.size());
      while (!symbols.insert(name).second)
        name += "_";
      shape.push_back(Dim::symbol(name));
    }
  }
  return shape;
}

/// Adds the values that `fixed` gives to the symbols of `declared`.
void bindShape(StringRef option, ArrayRef<Dim> declared,
               ArrayRef<int64_t> fixed,
               std::map<std::string, int64_t> &values) {
  auto fits = [](Dim dim, int64_t extent) {
    return !dim.isConstant() || dim == extent;
  };
  if (!llvm::equal(declared, fixed, fits))
    fail("{} gives it {}, but the model declares {}", option, fixed, declared);
  for (auto [dim, extent] : llvm::zip(declared, fixed))
    if (std::optional<StringRef> name = dim.symbolName()) {
      int64_t value = values.try_emplace(name->str(), extent).first->second;
      if (value != extent)
        fail("{} makes {} {}, but it is already fixed at {}", option,
             quote(*name), extent, value);
    }
}

void checkElements(MLIRContext *context, const onnx::ValueInfoProto &input,
                   const HostArray &array) {
  Type wanted = elementType(context, input.type().tensor_type().elem_type());
  Type given = elementType(context, array.type);
  if (given != wanted)
    fail("--const gives it {}, but the model declares {}\n"
         "  help: convert the array with .astype('{}') before saving it",
         given, wanted, wanted);
}

} // namespace

void replaceDefaults(MLIRContext *context, onnx::GraphProto &graph,
                     const ImportOptions &options) {
  for (const auto &[name, array] : options.constants) {
    auto hasName = [&](const auto &proto) { return proto.name() == name; };
    auto input = llvm::find_if(graph.input(), hasName);
    if (input == graph.input().end()) {
      Names names;
      for (const onnx::ValueInfoProto &other : graph.input())
        names.insert(other.name());
      fail("--const names {}, which is not an input\n  note: the model has {}",
           quote(name), list(names));
    }
    auto stored = llvm::find_if(*graph.mutable_initializer(), hasName);
    if (stored == graph.mutable_initializer()->end())
      continue;
    about("input " + quote(name), [&] {
      checkElements(context, *input, array);
      Names symbols;
      std::map<std::string, int64_t> values;
      if (input->type().tensor_type().has_shape())
        bindShape("--const", declaredShape(*input, symbols), array.shape,
                  values);
    });
    stored->Clear();
    stored->set_name(name);
    stored->set_data_type(array.type);
    stored->mutable_dims()->Add(array.shape.begin(), array.shape.end());
    stored->set_raw_data(array.data.data(), array.data.size());
  }
}

SmallVector<Type> inputTypes(MLIRContext *context, const Program &program,
                             const ImportOptions &options, Names &symbols) {
  Names names;
  for (const onnx::ValueInfoProto *input : program.inputs) {
    names.insert(input->name());
    for (const auto &dim : input->type().tensor_type().shape().dim())
      if (isNamed(dim))
        symbols.insert(dim.dim_param());
  }
  for (const auto &[name, shape] : options.shapes)
    if (!names.contains(name))
      fail("--shape names {}, which is not an input\n  note: the model has {}",
           quote(name), list(names));

  std::map<std::string, int64_t> values;
  for (const auto &[name, range] : options.dims)
    if (range.first == range.second)
      values[name] = range.first;
  SmallVector<Shape> shapes;
  for (const onnx::ValueInfoProto *input : program.inputs)
    about("input " + quote(input->name()), [&] {
      if (!input->type().has_tensor_type())
        fail("it is not a tensor; sequences, maps, optionals and sparse "
             "inputs are not supported");
      Shape &shape = shapes.emplace_back(declaredShape(*input, symbols));
      bool ranked = input->type().tensor_type().has_shape();
      auto fix = [&](StringRef option, ArrayRef<int64_t> extents) {
        if (std::exchange(ranked, true))
          bindShape(option, shape, extents, values);
        else
          shape.assign(extents.begin(), extents.end());
        for (const auto &[name, range] : options.dims)
          if (auto [low, high] = range;
              values.contains(name) &&
              (values[name] < low || values[name] > high))
            fail("{} makes {} {}, but --dim gives it the range {}..{}", option,
                 quote(name), values[name], low, high);
      };
      if (options.shapes.contains(input->name()))
        fix("--shape", options.shapes.at(input->name()));
      if (options.constants.contains(input->name())) {
        checkElements(context, *input, options.constants.at(input->name()));
        fix("--const", options.constants.at(input->name()).shape);
      }
      if (!ranked)
        fail("the model does not say how many axes it has\n"
             "  help: give its shape, as in --shape {}=1x3x224x224",
             printable(input->name()));
    });

  SmallVector<Type> types;
  for (auto [input, shape] : llvm::zip(program.inputs, shapes))
    about("input " + quote(input->name()), [&] {
      for (Dim &dim : shape)
        if (dim.symbolName() && values.contains(dim.symbolName()->str()))
          dim = values[dim.symbolName()->str()];
      Type element =
          elementType(context, input->type().tensor_type().elem_type());
      checkSize(shape, element);
      types.push_back(tensorType(shape, element));
    });
  return types;
}

void checkDims(const ImportOptions &options, const Names &symbols) {
  for (const auto &[name, range] : options.dims)
    if (!symbols.contains(name))
      fail("--dim names {}, which is not a symbol of the inputs, nor a size "
           "from the data\n"
           "  note: the model has {}",
           quote(name), list(symbols));
}

} // namespace fusec::importer
