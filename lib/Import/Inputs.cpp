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

/// The exporter may have built the rank and the fixed extents into the graph,
/// so no option changes those.
void checkFit(StringRef option, const onnx::ValueInfoProto &input,
              ArrayRef<Dim> given) {
  Names symbols;
  Shape declared = declaredShape(input, symbols);
  auto fits = [](Dim dim, Dim other) {
    return !dim.isConstant() || dim == other;
  };
  if (input.type().tensor_type().has_shape() &&
      !llvm::equal(declared, given, fits))
    fail("{} gives it {}, but the model declares {}", option, given, declared);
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

/// `input`, as `options` declare it.
onnx::ValueInfoProto redeclare(const onnx::ValueInfoProto &input,
                               const ImportOptions &options) {
  if (!input.type().has_tensor_type())
    fail("it is not a tensor; sequences, maps, optionals and sparse "
         "inputs are not supported");
  onnx::ValueInfoProto result = input;
  if (!options.declarations.contains(input.name()))
    return result;
  auto *shape = result.mutable_type()->mutable_tensor_type()->mutable_shape();
  shape->clear_dim();
  for (const auto &extent : options.declarations.at(input.name()))
    if (const auto *name = std::get_if<std::string>(&extent))
      shape->add_dim()->set_dim_param(*name);
    else
      shape->add_dim()->set_dim_value(std::get<int64_t>(extent));
  Names symbols;
  checkFit("--shape", input, declaredShape(result, symbols));
  return result;
}

/// For each symbol, the values that options give it.
using Values = std::map<std::string, std::set<int64_t>>;

/// Notes that `option` makes the symbol `name` that `value`.
void bindSymbol(StringRef option, const std::string &name, int64_t value,
                const ImportOptions &options, Values &values) {
  values[name].insert(value);
  if (!options.dims.contains(name))
    return;
  auto [low, high] = options.dims.at(name);
  if (value < low || value > high)
    fail("{} makes {} {}, but {}", option, quote(name), value,
         low == high ? phrase("it is already fixed at {}", low)
                     : phrase("--dim gives it the range {}..{}", low, high));
}

/// The shape of `input`, after --shape or --const has fixed it, if one does.
Shape fixedShape(MLIRContext *context, const onnx::ValueInfoProto &input,
                 const ImportOptions &options, Names &symbols, Values &values) {
  Shape declared = declaredShape(input, symbols);
  std::optional<Shape> fixed;
  auto fix = [&](StringRef option, ArrayRef<int64_t> extents) {
    Shape given(extents);
    checkFit(option, input, given);
    if (fixed && *fixed != given)
      fail("{} gives it {}, but --shape gives it {}", option, given, *fixed);
    fixed = given;
    for (auto [dim, extent] : llvm::zip(declared, extents))
      if (std::optional<StringRef> name = dim.symbolName())
        bindSymbol(option, name->str(), extent, options, values);
  };
  if (options.shapes.contains(input.name()))
    fix("--shape", options.shapes.at(input.name()));
  if (options.constants.contains(input.name())) {
    checkElements(context, input, options.constants.at(input.name()));
    fix("--const", options.constants.at(input.name()).shape);
  }
  if (!fixed && !input.type().tensor_type().has_shape())
    fail("the model does not say how many axes it has\n"
         "  help: give its shape, as in --shape {}=1x3x224x224",
         printable(input.name()));
  return fixed.value_or(declared);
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
      checkFit("--const", *input, Shape(ArrayRef(array.shape)));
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
  std::vector<onnx::ValueInfoProto> inputs;
  for (const onnx::ValueInfoProto *input : program.inputs) {
    names.insert(input->name());
    inputs.push_back(about("input " + quote(input->name()),
                           [&] { return redeclare(*input, options); }));
    for (const auto &dim : inputs.back().type().tensor_type().shape().dim())
      if (isNamed(dim))
        symbols.insert(dim.dim_param());
  }
  for (const std::string &name : llvm::concat<const std::string>(
           llvm::make_first_range(options.declarations),
           llvm::make_first_range(options.shapes)))
    if (!names.contains(name))
      fail("--shape names {}, which is not an input\n  note: the model has {}",
           quote(name), list(names));

  Values values;
  for (const auto &[name, range] : options.dims)
    if (range.first == range.second)
      values[name] = {range.first};
  SmallVector<Shape> shapes;
  for (const onnx::ValueInfoProto &input : inputs)
    about("input " + quote(input.name()), [&] {
      shapes.push_back(fixedShape(context, input, options, symbols, values));
    });

  SmallVector<Type> types;
  for (auto [input, shape] : llvm::zip(program.inputs, shapes))
    about("input " + quote(input->name()), [&] {
      // Options that disagree show that the file misuses the symbol.
      for (Dim &dim : shape)
        if (dim.symbolName() && values[dim.symbolName()->str()].size() == 1)
          dim = *values[dim.symbolName()->str()].begin();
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
