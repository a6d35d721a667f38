#include "Arguments.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace fusec::ops {

namespace json = llvm::json;

Arguments::Arguments(Location location, Block &body, const json::Array &tensors,
                     json::Object options)
    : GraphBuilder(location, &body, body.end()), body(body),
      options(std::move(options)) {
  std::string firstType;
  for (const json::Value &tensor : tensors) {
    json::Path::Root root;
    json::ObjectMapper fields(tensor, root);
    std::string given, type;
    std::vector<int64_t> shape;
    if (!fields || !fields.map("name", given) || !fields.map("type", type) ||
        !fields.map("shape", shape) ||
        llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
      fail("a tensor needs a name, a type and a shape, but is {0}", tensor);
    StringRef name = names.emplace_back(getStringAttr(given));
    Type element = llvm::StringSwitch<Type>(type)
                       .Case("float16", getF16Type())
                       .Case("bfloat16", getBF16Type())
                       .Case("float32", getF32Type())
                       .Case("float64", getF64Type())
                       .Default({});
    if (!element)
      fail("{0} is {1}, but must be float16, bfloat16, float32 or float64",
           name, type);
    if (firstType.empty())
      firstType = type;
    if (type != firstType)
      fail("{0} is {1}, but must be {2}, as {3} is", name, type, firstType,
           names[0]);
    body.addArgument(RankedTensorType::get(shape, element), location);
  }
}

void Arguments::finish() const {
  SmallVector<StringRef> all(names);
  for (const auto &[name, value] : options)
    all.push_back(name);
  for (StringRef name : all)
    if (!asked.contains(name))
      fail("{0} is not an argument of this operator", name);
}

Value Arguments::optionalTensor(StringRef name) {
  const StringRef *found = llvm::find(names, name);
  if (found == names.end())
    return {};
  asked.insert(*found);
  return body.getArgument(found - names.begin());
}

Value Arguments::tensor(StringRef name) {
  Value value = optionalTensor(name);
  if (!value)
    fail("{0} is missing", name);
  return value;
}

Value Arguments::tensor(StringRef name, int64_t least, int64_t most) {
  Value value = tensor(name);
  if (rankOf(value) < least || rankOf(value) > most)
    fail("{0} is {1}, but must have {2}{3} axes", name, show(value),
         least == most ? "" : "at least ", least);
  return value;
}

Value Arguments::broadcastable(StringRef name, ArrayRef<Dim> shape,
                               StringRef target) {
  Value value = optionalTensor(name);
  if (!value)
    return {};
  Shape own = shapeOf(value);
  if (own.size() > shape.size() ||
      !llvm::equal(own, shape.take_back(own.size()),
                   [](Dim a, Dim b) { return a == b || a == 1; }))
    fail("{0} is {1}, which does not broadcast to {2}, {3}", name, show(value),
         target, toString(shape));
  return raiseRank(value, std::ssize(shape));
}

json::Value Arguments::option(StringRef name, const json::Value &fallback) {
  asked.insert(name);
  const json::Value *value = options.get(name);
  return value ? *value : fallback;
}

bool Arguments::flag(StringRef name) {
  json::Value value = option(name, false);
  if (!value.getAsBoolean())
    fail("{0} is {1}, but must be true or false", name, value);
  return *value.getAsBoolean();
}

double Arguments::real(StringRef name, double fallback) {
  json::Value value = option(name, fallback);
  if (!value.getAsNumber())
    fail("{0} is {1}, but must be a finite number", name, value);
  return *value.getAsNumber();
}

StringRef Arguments::choice(StringRef name, ArrayRef<StringRef> choices) {
  json::Value value = option(name, choices[0]);
  const StringRef *found = llvm::find(choices, value.getAsString());
  if (found == choices.end())
    fail("{0} is {1}, but must be one of {2}", name, value,
         llvm::join(choices, ", "));
  return *found;
}

} // namespace fusec::ops
