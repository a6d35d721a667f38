#include "Node.h"

#include "Derive.h"
#include "Extents.h"
#include "ModelFile.h"

#include "llvm/ADT/StringExtras.h"

namespace fusec::importer {

using onnx::AttributeProto;

Node::Node(const Call &call, ArrayRef<Value> inputs, ModelState &state,
           Block *end)
    : GraphBuilder(SourceNode{call.type, printable(call.name)}.locate(
                       end->getParent()->getContext()),
                   end, end->end()),
      call(call), state(state), operands(inputs),
      inputNames(matchSignature(call.definition->signature, inputs)) {}

Results Node::import() {
  Block *block = getInsertionBlock();
  Operation *earlier = block->empty() ? nullptr : &block->back();
  Results results = call.definition->import(*this);
  ignore({"consumed_inputs"}); // A hint of the opsets before 6.
  for (auto [name, value] : call.attributes)
    if (!asked.contains(name))
      fail("the attribute {} is not supported", quote(name));

  // Carry shape arithmetic along: what it makes constant need not be run.
  bool readsExtents = llvm::any_of(operands, [&](Value input) {
    return input && state.evaluator.hasFormulas(input);
  });
  for (auto [index, result] : llvm::enumerate(results)) {
    Shape shape = shapeOf(result);
    checkSize(shape, elementOf(result));
    // An output that nothing reads, such as a mean, is only a step.
    if (isRead(index))
      allowRounding(result);
    if (readsExtents && shape.size() <= 1)
      if (HostTensor value = constantOf(result))
        result = constant(value);
  }
  // What lies between the inputs and the results takes memory too.
  for (Operation &op : llvm::reverse(*block)) {
    if (&op == earlier)
      break;
    if (isComputation(&op))
      checkSize(product(shapeOf(op.getResult(0))), elementOf(op.getResult(0)));
  }
  return results;
}

bool Node::hasOutput(size_t index) const {
  return index < outputCount() && call.outputs[index] != Omitted;
}

bool Node::isRead(size_t index) const {
  return hasOutput(index) && state.isRead[call.outputs[index]];
}

//===----------------------------------------------------------------------===//
// Inputs and attributes
//===----------------------------------------------------------------------===//

Value Node::operator[](StringRef name) const {
  for (auto [inputName, input] : llvm::zip(inputNames, operands))
    if (inputName == name)
      return input;
  return {};
}

AttributeProto *Node::attribute(StringRef name) {
  asked.insert(name);
  for (auto [key, value] : call.attributes)
    if (key == name)
      return value;
  return nullptr;
}

bool Node::has(StringRef name) { return (*this)[name] || attribute(name); }

void Node::ignore(ArrayRef<StringRef> names) { asked.insert_range(names); }

HostTensor Node::tensor(StringRef name) {
  AttributeProto *value = attribute(name);
  if (!value)
    fail("'{}' is missing", name);
  auto pack = [&]<typename T>(ArrayRef<int64_t> shape, const T *elements) {
    HostTensor result(shape, std::is_integral_v<T> ? Type(getI64Type())
                                                   : Type(getF32Type()));
    std::copy_n(reinterpret_cast<const char *>(elements), result.bytes().size(),
                result.bytes().begin());
    return result;
  };
  int64_t integer = value->i();
  float real = value->f();
  return about(phrase("attribute '{}'", name), [&] {
    switch (value->type()) {
    case AttributeProto::INT:
      return pack({}, &integer);
    case AttributeProto::FLOAT:
      return pack({}, &real);
    case AttributeProto::INTS:
      return pack({value->ints_size()}, value->ints().data());
    case AttributeProto::FLOATS:
      return pack({value->floats_size()}, value->floats().data());
    case AttributeProto::TENSOR:
      return state.tensors.read(*value->mutable_t());
    case AttributeProto::SPARSE_TENSOR:
      return state.tensors.read(*value->mutable_sparse_tensor());
    default:
      fail("it is of type {}, but must hold numbers",
           AttributeProto::AttributeType_Name(value->type()));
    }
  });
}

std::optional<StringRef> Node::settingBehind(Value value) {
  auto input = dyn_cast_if_present<BlockArgument>(
      state.evaluator.evaluate(value).obstacle);
  if (!input || (input != originOf(value) &&
                 !provablyAtMost(product(shapeOf(input)), MaxRank)))
    return std::nullopt;
  return cast<func::FuncOp>(input.getOwner()->getParentOp())
      .getArgAttrOfType<StringAttr>(input.getArgNumber(), NameAttrName);
}

/// For the input `name`, which is not constant.
[[noreturn]] static void failToKnow(Node &n, StringRef name) {
  Value obstacle = n.state.evaluator.evaluate(n[name]).obstacle;
  if (!obstacle) {
    Shape values;
    for (const Element &element : n.elements(name))
      element.formula->transform([&](Dim x) { return values.emplace_back(x); });
    failUnfixed(n, values,
                phrase("'{}' must be constant, but depends on a size", name));
  }
  if (std::optional<StringRef> input = n.settingBehind(n[name]))
    failUnbound(
        phrase(
            "'{}' must be known at compile time, but depends on the input {}",
            name, quote(*input)),
        *input);
  if (isa<BlockArgument>(obstacle))
    fail("'{}' must be known at compile time, but depends on the data", name);
  if (obstacle.getDefiningOp<UnrealizedConversionCastOp>())
    fail("'{}' must be known at compile time, but depends on a value that a "
         "loop carries",
         name);
  std::optional<Elements> elements = n.state.evaluator.elementsOf(n[name]);
  bool needsOnlyShapes =
      elements && llvm::all_of(*elements, [&](const Element &element) {
        return bool(computeFromShapes(n, element, std::identity()));
      });
  fail("'{}' must be known at compile time, but the result of {} is not{}",
       name, describeNodes(obstacle.getLoc()),
       needsOnlyShapes ? "\n  help: fix the inputs' sizes with --dim or --shape"
                       : "");
}

HostTensor Node::knownConstant(StringRef name, bool floats) {
  HostTensor value = (*this)[name] ? constantOf((*this)[name]) : tensor(name);
  if (!value)
    failToKnow(*this, name);
  if (value.element().isFloat() != floats)
    fail("'{}' is {}, but must be of {} type", name, value.element(),
         floats ? "float" : "integer");
  return value;
}

HostTensor Node::constantOf(Value value) {
  return state.evaluator.evaluate(value).constant;
}

template <typename Values> static auto single(StringRef name, Values values) {
  if (values.size() != 1)
    fail("'{}' has {} values, but must have one", name, values.size());
  return values[0];
}

int64_t Node::integer(StringRef name, std::optional<int64_t> fallback) {
  return fallback && !has(name) ? *fallback : single(name, integers(name));
}

double Node::real(StringRef name, std::optional<double> fallback) {
  return fallback && !has(name) ? *fallback : single(name, reals(name));
}

bool Node::flag(StringRef name, bool fallback) {
  return integer(name, fallback) != 0;
}

Integers Node::integers(StringRef name) {
  return llvm::to_vector(knownConstant(name, false).values<int64_t>());
}

std::vector<double> Node::reals(StringRef name) {
  return knownConstant(name, true).values<double>();
}

Elements Node::elements(StringRef name) {
  Value input = (*this)[name] ? (*this)[name] : constant(tensor(name));
  if (!isStatic(shapeOf(input)))
    failUnfixed(*this, shapeOf(input),
                phrase("'{}' is {}, but must have a fixed number of values",
                       name, input));
  std::optional<Elements> values = state.evaluator.elementsOf(input);
  if (!values || (constantOf(input) && !state.evaluator.formulasOf(input)))
    fail("'{}' has too many values, or one that is out of range", name);
  return *values;
}

Shape Node::dims(StringRef name) {
  Value input = (*this)[name];
  if (!input || constantOf(input))
    return Shape(ArrayRef(integers(name)));
  elements(name);
  return toExtents(*this, input, {phrase("a value of '{}'", name)});
}

SmallVector<StringRef> Node::texts(StringRef name) {
  AttributeProto *value = attribute(name);
  if (!value)
    fail("'{}' is missing", name);
  if (value->type() == AttributeProto::STRING)
    return {value->s()};
  if (value->type() != AttributeProto::STRINGS)
    fail("'{}' must be a string", name);
  return {value->strings().begin(), value->strings().end()};
}

StringRef Node::text(StringRef name) { return single(name, texts(name)); }

StringRef Node::choice(StringRef name, ArrayRef<StringRef> choices) {
  StringRef value = attribute(name) ? text(name) : "";
  if (value.empty())
    return choices[0];
  if (!llvm::is_contained(choices, value))
    fail("{} {} is not supported\n  note: it may be {}", name, quote(value),
         llvm::join(choices, ", "));
  return value;
}

Type Node::type(StringRef name, Type fallback) {
  int64_t code = integer(name, 0);
  return code ? elementType(getContext(), code) : fallback;
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    failToFit("axis {} is out of range for a tensor with {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Integers Node::axes(StringRef name, int64_t rank) {
  Integers result;
  for (int64_t axis : integers(name)) {
    if (llvm::is_contained(result, normalizeAxis(axis, rank)))
      fail("'{}' names axis {} twice", name, axis);
    result.push_back(normalizeAxis(axis, rank));
  }
  return result;
}

int64_t Node::axis(int64_t rank, std::optional<int64_t> fallback) {
  return normalizeAxis(integer("axis", fallback), rank);
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

void Node::require(Dim a, Dim b, bool equal,
                   function_ref<std::string()> message, StringRef hint) {
  Shape margins = {b - a};
  if (equal)
    margins.push_back(a - b);
  llvm::erase_if(margins, [&](Dim m) { return guards().atMost(0, m); });
  if (margins.empty())
    return;
  std::string condition;
  for (Dim margin : margins) {
    if (guards().atMost(margin, -1))
      failToFit("{}", message());
    condition = guards().assume(margin);
  }
  if (equal)
    condition = phrase("{} = {}", a, b);
  GuardOp::create(
      *this, margins,
      phrase("{}: {} unless {}{}", call.label(), message(), condition, hint));
}

void Node::requireRank(StringRef input, int64_t least, int64_t most) {
  int64_t rank = rankOf((*this)[input]);
  if (rank < least || rank > most)
    failToFit("input '{}' is {}, but must have {}{} axes", input,
              (*this)[input],
              least == most  ? ""
              : rank < least ? "at least "
                             : "at most ",
              rank < least ? least : most);
}

Value Node::shaped(StringRef name, ArrayRef<Dim> shape) {
  constexpr StringRef Message = "input '{}' is {}, which is not {}";
  Value input = (*this)[name];
  Shape own = shapeOf(input);
  if (own.size() != shape.size())
    failToFit(Message, name, own, shape);
  for (auto [a, b] : llvm::zip(own, shape))
    requireEqual(a, b, Message, name, own, shape);
  return isStatic(own) ? input : reshape(input, shape);
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

Value Node::generate(ArrayRef<Dim> shape, ArrayRef<Value> inputs,
                     function_ref<Scalar(ArrayRef<Scalar>)> body) {
  Type element = getI1Type();
  Value result = map(shape, element, inputs, [&](ValueRange arguments) {
    SmallVector<Scalar, 4> scalars;
    for (auto [argument, input] : llvm::zip(arguments, inputs))
      scalars.emplace_back(*this, argument, elementOf(input));
    Scalar yielded = body(scalars);
    element = yielded.type();
    return yielded.value();
  });
  result.setType(tensorType(shape, element));
  return result;
}

Value Node::applyToAll(ArrayRef<Value> inputs,
                       function_ref<Scalar(ArrayRef<Scalar>)> body) {
  Shape shape = broadcastShapes(
      llvm::map_to_vector(inputs, [](Value input) { return shapeOf(input); }));
  auto conformed = llvm::map_to_vector(
      inputs, [&](Value input) { return conform(input, shape); });
  return generate(shape, conformed, body);
}

Value Node::generate(ArrayRef<Dim> shape, function_ref<Scalar()> body) {
  return generate(shape, {}, [&](ArrayRef<Scalar>) { return body(); });
}

Scalar Node::index(int64_t axis) {
  return {*this, IndexOp::create(*this, getI64Type(), axis), getI64Type()};
}

Scalar Node::extent(Dim dim) {
  Value value =
      dim.isConstant()
          ? Value(arith::ConstantIntOp::create(*this, dim.constant(), 64))
          : DimOp::create(*this, getI64Type(), ArrayRef(dim));
  return {*this, value, getI64Type()};
}

Scalar Node::formula(const Real &value) {
  if (std::optional<double> known = value.constant())
    return {*this, arith::ConstantOp::create(*this, getF64FloatAttr(*known)),
            getF64Type()};
  if (value.kind == Real::Whole)
    return extent(value.whole).to(getF64Type());
  Type type = value.isSingle ? getF32Type() : getF64Type();
  Scalar a = formula(value.operands[0]).to(type);
  Scalar b = formula(value.operands[1]).to(type);
  return (value.kind == Real::Add   ? a + b
          : value.kind == Real::Mul ? a * b
          : value.kind == Real::Div ? a / b
          : value.kind == Real::Min ? minimum(a, b)
                                    : maximum(a, b))
      .to(getF64Type());
}

Value Node::scalar(double value, Type element) {
  HostTensor result({}, element);
  if (element.isFloat())
    result.write(0, ArrayRef(value));
  else
    result.write(0, ArrayRef(int64_t(value)));
  return constant(result);
}

Value Node::widened(Value source) {
  return convert(source, widen(elementOf(source)));
}

Value Node::channelsLast(Value source) {
  auto order = llvm::to_vector(llvm::seq(rankOf(source)));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return transpose(source, order);
}

Value Node::channelsFirst(Value source) {
  auto order = llvm::to_vector(llvm::seq(rankOf(source)));
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return transpose(source, order);
}

Value Node::repeat(Value source, ArrayRef<Dim> counts, bool eachElement) {
  // Each repeated axis gets a neighbour, which is broadcast and then merged.
  Shape split, repeated, merged;
  for (auto [extent, count] : llvm::zip(shapeOf(source), counts)) {
    split.push_back(extent);
    repeated.push_back(extent);
    merged.push_back(extent * count);
    if (count != 1) {
      split.insert(split.end() - !eachElement, 1);
      repeated.insert(repeated.end() - !eachElement, count);
    }
  }
  checkSize(merged, elementOf(source));
  if (split == repeated)
    return source;
  return reshape(broadcast(reshape(source, split), repeated), merged);
}

} // namespace fusec::importer
