#include "Conversion.h"

#include "fusec/Graph/Scalar.h"

namespace fusec {

bool Conversion::isPerTensor() const {
  return product(shapeOf(scale)) == 1 && product(shapeOf(zero)) == 1;
}

bool Conversion::isFixed() const {
  if (!isPerTensor() || !uniformValueOf(zero))
    return false;
  auto step = dyn_cast_if_present<FloatAttr>(uniformValueOf(scale));
  return step && step.getValueAsDouble() > 1 / MostScale &&
         step.getValueAsDouble() < MostScale;
}

static Value convert(GraphBuilder &builder, const Conversion &conversion,
                     Value source, Type element,
                     Scalar (*function)(Scalar, Scalar, Scalar)) {
  SmallVector<Value> inputs{source, conversion.scale, conversion.zero};
  for (Value &parameter : llvm::drop_begin(inputs))
    if (product(shapeOf(parameter)) == 1)
      parameter = builder.reshape(parameter, Shape(rankOf(source), 1));
  return builder.map(shapeOf(source), element, inputs, [&](ValueRange x) {
    auto operand = [&](size_t number) {
      return Scalar(builder, x[number], elementOf(inputs[number]));
    };
    return function(operand(0), operand(1), operand(2)).value();
  });
}

Value Conversion::quantize(GraphBuilder &builder, Value other) const {
  return convert(builder, *this, other, elementOf(zero), fusec::quantize);
}

Value Conversion::dequantize(GraphBuilder &builder, Value other) const {
  return convert(builder, *this, other, builder.getF32Type(),
                 fusec::dequantize);
}

Value filled(GraphBuilder &builder, ArrayRef<int64_t> shape, Type element,
             double value) {
  HostTensor tensor(shape, element);
  if (element.isFloat())
    tensor.write(0, std::vector(tensor.size(), value));
  else
    tensor.write(0, std::vector(tensor.size(), int64_t(value)));
  return builder.constant(tensor);
}

} // namespace fusec
