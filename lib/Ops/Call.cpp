#include "fusec/Ops/Call.h"

#include "Operators.h"
#include "fusec/Passes/Gradient.h"

#include <map>

namespace fusec::ops {
namespace {

namespace json = llvm::json;
using Outputs = SmallVector<std::pair<std::string, Value>>;

constexpr const char *PreActivation = "pre_activation";

struct Differentiation {
  std::vector<std::vector<std::string>> seeds;
  std::vector<std::string> inputs;
};

bool fromJSON(const json::Value &value, Differentiation &step,
              json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("seeds", step.seeds) &&
         fields.map("inputs", step.inputs) && !step.inputs.empty() &&
         llvm::all_of(step.seeds, [](auto &pair) { return pair.size() == 2; });
}

/// The tensor `name`, which stands for `value` or for its gradient.
Value tensorLike(Arguments &call, StringRef name, Value value) {
  Value tensor = call.tensor(name);
  if (tensor.getType() != value.getType())
    fail("{0} is {1}, but must be {2}", name, show(tensor), show(value));
  return tensor;
}

Outputs differentiate(Arguments &call, const Outputs &outputs,
                      const Differentiation &step) {
  std::map<std::string, Value> byName(outputs.begin(), outputs.end());
  SmallVector<Seed> seeds;
  for (const std::vector<std::string> &pair : step.seeds) {
    Value output = byName[pair[0]];
    if (!output)
      fail("{0} is the gradient of no output", pair[1]);
    seeds.push_back({output, tensorLike(call, pair[1], output)});
  }
  SmallVector<Value> inputs;
  for (const std::string &name : step.inputs)
    inputs.push_back(call.tensor(name));
  // Every op of these graphs has a rule.
  SmallVector<Value> values =
      llvm::cantFail(backpropagate(call, seeds, inputs));
  Outputs gradients;
  for (auto [name, value] : llvm::zip(step.inputs, values))
    gradients.emplace_back(name, value);
  return gradients;
}

void addReturn(func::FuncOp model, Arguments &call, const Outputs &outputs) {
  auto end = func::ReturnOp::create(
      call, llvm::to_vector(llvm::make_second_range(outputs)));
  model.setFunctionType(call.getFunctionType(model.front().getArgumentTypes(),
                                             end.getOperandTypes()));
  for (auto [index, name] : llvm::enumerate(call.tensorNames()))
    model.setArgAttr(index, NameAttrName, call.getStringAttr(name));
  for (auto [index, output] : llvm::enumerate(outputs))
    model.setResultAttr(index, NameAttrName, call.getStringAttr(output.first));
}

OwningOpRef<ModuleOp> build(MLIRContext &context, const json::Value &text) {
  json::Path::Root root("the call");
  json::ObjectMapper fields(text, root);
  std::string name;
  std::vector<Differentiation> steps;
  if (!fields || !fields.map("operator", name) ||
      !fields.mapOptional("gradients", steps))
    fail("{0}", toString(root.getError()));
  const json::Array *tensors = text.getAsObject()->getArray("tensors");
  const json::Object *options = text.getAsObject()->getObject("options");
  if (!tensors || !options)
    fail("the call needs a list of tensors and an object of options");

  context.loadDialect<FcDialect>();
  Location location = SourceNode{name}.locate(&context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  auto model = func::FuncOp::create(location, ModelName,
                                    FunctionType::get(&context, {}, {}));
  module->push_back(model);
  Arguments call(location, *model.addEntryBlock(), *tensors, *options);

  auto [y, z] = buildOperator(name, call);
  Outputs outputs = {{"y", y}};
  if (call.flag("keep_pre_activation") && z)
    outputs.emplace_back(PreActivation, z);
  for (const Differentiation &step : steps) {
    outputs = differentiate(call, outputs, step);
    if (z && call.optionalTensor(PreActivation))
      z.replaceAllUsesWith(tensorLike(call, PreActivation, z));
    z = nullptr;
  }
  call.finish();
  addReturn(model, call, outputs);
  return module;
}

} // namespace
} // namespace fusec::ops

llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
fusec::buildCall(MLIRContext &context, StringRef call) {
  llvm::Expected<llvm::json::Value> text = llvm::json::parse(call);
  if (!text)
    return llvm::createStringError("the call is not JSON: " +
                                   toString(text.takeError()));
  try {
    return ops::build(context, *text);
  } catch (const std::invalid_argument &failure) {
    return llvm::createStringError(Twine(failure.what()));
  }
}
