#include "fusec/Passes/Gradient.h"

#include "Support/ConstantFolder.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_GRADIENTPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// A model's inputs or outputs.
struct Ports {
  SmallVector<Value> values;
  SmallVector<std::string> names;

  Ports(ValueRange values, ArrayAttr attributes) : values(values) {
    for (size_t index = 0; index < values.size(); ++index) {
      auto name = attributes ? cast<DictionaryAttr>(attributes[index])
                                   .getAs<StringAttr>(NameAttrName)
                             : nullptr;
      names.push_back(name ? name.str() : std::to_string(index));
    }
  }

  SmallVector<size_t> floats() const {
    return llvm::filter_to_vector(llvm::seq(values.size()), [&](size_t index) {
      return elementOf(values[index]).isFloat();
    });
  }

  SmallVector<DictionaryAttr> attributes(Builder &builder) const {
    return llvm::map_to_vector(names, [&](StringRef name) {
      return builder.getDictionaryAttr(
          builder.getNamedAttr(NameAttrName, builder.getStringAttr(name)));
    });
  }
};

/// The first of `grad_`, `grad2_`, ... that no name starts with.
std::string unusedPrefix(ArrayRef<std::string> inputs,
                         ArrayRef<std::string> outputs) {
  std::string prefix = "grad_";
  auto isTaken = [&](StringRef name) { return name.starts_with(prefix); };
  for (int order = 2;
       llvm::any_of(inputs, isTaken) || llvm::any_of(outputs, isTaken); ++order)
    prefix = "grad" + std::to_string(order) + "_";
  return prefix;
}

/// A new input with the type of `output`. An input's extent can't be a formula,
/// so each of those gets a symbol, which a guard ties to it.
Value addSeed(func::FuncOp model, GraphBuilder &builder, Value output,
              const std::string &name) {
  Shape shape = shapeOf(output), declared = shape;
  SmallVector<StringRef> symbols = symbolsOf(model);
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent.isConstant() || llvm::is_contained(symbols, extent.symbolName()))
      continue;
    std::string symbol = name + "_" + std::to_string(axis);
    while (llvm::is_contained(symbols, symbol))
      symbol += "_";
    Dim given = declared[axis] = Dim::symbol(symbol);
    GuardOp::create(builder, Shape{given - extent, extent - given},
                    "input '" + name + "' must have the shape of its output, " +
                        toString(shape));
  }
  return builder.reshape(
      model.front().addArgument(tensorType(declared, elementOf(output)),
                                model.getLoc()),
      shape);
}

struct Gradient : impl::GradientPassBase<Gradient> {
  void runOnOperation() override {
    if (llvm::Error error = addGradients(getOperation())) {
      getOperation().emitError(toString(std::move(error)));
      signalPassFailure();
    }
  }
};

} // namespace

llvm::Error addGradients(func::FuncOp model) {
  Operation *end = model.front().getTerminator();
  Ports inputs(model.getArguments(), model.getAllArgAttrs());
  Ports outputs(end->getOperands(), model.getAllResultAttrs());
  SmallVector<size_t> varied = inputs.floats(), seeded = outputs.floats();
  if (varied.empty() || seeded.empty())
    return llvm::createStringError(
        Twine("there is no gradient, since the model has no floating-point ") +
        (seeded.empty() ? "output" : "input or weight"));

  GraphBuilder builder(end);
  std::string prefix = unusedPrefix(inputs.names, outputs.names);
  SmallVector<Seed> seeds;
  for (size_t index : seeded) {
    std::string name = prefix + outputs.names[index];
    // ONNX lets a model list an output twice.
    while (llvm::is_contained(inputs.names, name))
      name += "_";
    Value output = outputs.values[index];
    seeds.push_back({output, addSeed(model, builder, output, name)});
    inputs.names.push_back(name);
  }
  llvm::Expected<SmallVector<Value>> gradients = backpropagate(
      builder, seeds,
      llvm::map_to_vector(varied, [&](size_t i) { return inputs.values[i]; }));
  if (!gradients)
    return gradients.takeError();

  for (size_t index : varied)
    outputs.names.push_back(prefix + inputs.names[index]);
  end->insertOperands(end->getNumOperands(), *gradients);
  model.setFunctionType(builder.getFunctionType(
      model.front().getArgumentTypes(), end->getOperandTypes()));
  model.setAllArgAttrs(inputs.attributes(builder));
  model.setAllResultAttrs(outputs.attributes(builder));
  ConstantFolder(model).eraseDeadOps();
  return llvm::Error::success();
}

} // namespace fusec
