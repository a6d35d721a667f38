#include "Parts.h"

#include "ModelFile.h"

namespace fusec::importer {

int64_t positiveInteger(Node &n, StringRef name,
                        std::optional<int64_t> fallback) {
  int64_t value = n.integer(name, fallback);
  if (value < 1 || value > MaxAttribute)
    fail("{} is {}, but must be from 1 to {}", name, value, MaxAttribute);
  return value;
}

Dim scalarDim(Node &n, StringRef name) {
  Shape values = n.dims(name);
  if (values.size() != 1)
    fail("'{}' has {} values, but must have one", name, values.size());
  return values[0];
}

Value scalarInput(Node &n, StringRef name) {
  n.requireEqual(product(shapeOf(n[name])), 1,
                 "input '{}' is {}, but must have one element", name, n[name]);
  return n.reshape(n[name], {});
}

Value scalarAt(Node &n, StringRef name, size_t index) {
  Value all = n.reshape(n[name], {product(shapeOf(n[name]))});
  return n.reshape(sliceAlong(n, all, 0, int64_t(index), 1), {});
}

void requireSameType(Node &n, StringRef name, Value other) {
  if (elementOf(n[name]) != elementOf(other))
    fail("input '{}' is {}, but must be {}", name, elementOf(n[name]),
         elementOf(other));
}

Results delegate(Node &n, StringRef type, ArrayRef<Value> inputs,
                 Attributes attributes) {
  Call call{.name = n.call.name,
            .type = n.call.type,
            .opset = NewestOpset,
            .definition = findOperator(type, NewestOpset)};
  std::vector<onnx::AttributeProto> protos(attributes.size());
  for (auto [attribute, proto] : llvm::zip(attributes, protos)) {
    if (const auto *integer = std::get_if<int64_t>(&attribute.second)) {
      proto.set_type(onnx::AttributeProto::INT);
      proto.set_i(*integer);
    } else if (const auto *real = std::get_if<double>(&attribute.second)) {
      proto.set_type(onnx::AttributeProto::FLOAT);
      proto.set_f(float(*real));
    } else {
      proto.set_type(onnx::AttributeProto::STRING);
      proto.set_s(std::get<StringRef>(attribute.second).str());
    }
    call.attributes.emplace_back(attribute.first, &proto);
  }
  return Node(call, inputs, n.state, n.getInsertionBlock()).import();
}

Shape extentsOf(Value x, int64_t first, std::optional<int64_t> end) {
  Shape shape = shapeOf(x);
  return {shape.begin() + first, shape.begin() + end.value_or(rankOf(x))};
}

Shape join(std::initializer_list<ArrayRef<Dim>> parts) {
  Shape shape;
  for (ArrayRef<Dim> part : parts)
    llvm::append_range(shape, part);
  return shape;
}

Dim divideEvenly(Node &n, Value x, int64_t axis, Dim divisor) {
  Dim extent = shapeOf(x)[axis], part = floorDiv(extent, divisor);
  n.requireEqual(extent, part * divisor, "axis {} of {} is no multiple of {}",
                 axis, x, divisor);
  return part;
}

Integers frontFirst(int64_t axis, int64_t rank) {
  auto order = llvm::to_vector(llvm::seq(rank));
  auto *moved = order.begin() + normalizeAxis(axis, rank);
  std::rotate(order.begin(), moved, moved + 1);
  return order;
}

Value positions(Node &n, Dim count) {
  return n.generate({count}, [&] { return n.index(0); });
}

Value filled(Node &n, ArrayRef<Dim> shape, double value, Type element) {
  return n.broadcast(n.scalar(value, element), shape);
}

Value sliceAlong(Node &n, Value x, int64_t axis, Dim start, Dim extent,
                 int64_t step) {
  SmallVector<ViewAxis> axes = Node::wholeAxes(x);
  axes[axis] = {axis, extent, start, provablyAtMost(extent, 1) ? 1 : step};
  return n.view(x, axes);
}

Value itemAlong(Node &n, Value x, int64_t axis, Dim position) {
  return n.reshape(sliceAlong(n, x, axis, position, 1),
                   join({extentsOf(x, 0, axis), extentsOf(x, axis + 1)}));
}

Value paddedAlong(Node &n, Value x, int64_t axis, Dim start, Dim extent,
                  double fill) {
  SmallVector<ViewAxis> axes = Node::wholeAxes(x);
  axes[axis] = {axis, extent, start};
  Type type = scalarType(elementOf(x));
  return n.view(x, axes,
                type.isFloat() ? TypedAttr(n.getFloatAttr(type, fill))
                               : n.getIntegerAttr(type, int64_t(fill)));
}

Value reversedAlong(Node &n, Value x, int64_t axis) {
  Dim extent = shapeOf(x)[axis];
  return extent == 0 ? x : sliceAlong(n, x, axis, extent - 1, extent, -1);
}

Value withUnitAxis(Node &n, Value x, int64_t axis) {
  Shape shape = shapeOf(x);
  shape.insert(shape.begin() + axis, 1);
  return n.reshape(x, shape);
}

Value alongAxis(Node &n, Value x, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[axis] = product(shapeOf(x));
  return n.reshape(x, shape);
}

Value unpackHeads(Node &n, Value x, int64_t heads) {
  Shape shape =
      join({extentsOf(x, 0, 2), {heads, divideEvenly(n, x, 2, heads)}});
  return n.transpose(n.reshape(x, shape), {0, 2, 1, 3});
}

} // namespace fusec::importer
