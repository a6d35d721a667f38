// Runs one primitive, and holds those that only move elements.
#include "Primitives.h"

namespace fusec {
namespace reference {

int64_t resolve(Dim dim, const Symbols &symbols) {
  return dim.substitute([&](StringRef name) { return symbols.at(name); })
      .constant();
}

static Coordinates resolve(ArrayRef<Dim> dims, const Symbols &symbols) {
  Coordinates values;
  for (Dim dim : dims)
    values.push_back(resolve(dim, symbols));
  return values;
}

HostTensor allocate(Value value, const Symbols &symbols) {
  return {resolve(shapeOf(value), symbols), elementOf(value)};
}

Coordinates stridesOf(ArrayRef<int64_t> shape) {
  Coordinates strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    strides[axis] = shape[axis] == 1 ? 0 : stride;
  return strides;
}

/// `Word` is any type as wide as an element.
template <typename Word>
static void view(ViewOp op, const HostTensor &source, const HostTensor &result,
                 const Symbols &symbols) {
  Word fill = 0;
  if (auto real = dyn_cast_if_present<FloatAttr>(op.getFillAttr()))
    fill = real.getValue().bitcastToAPInt().getZExtValue();
  else if (op.getFill())
    fill = cast<IntegerAttr>(op.getFillAttr()).getValue().getZExtValue();

  struct Axis {
    int64_t start, step, extent, stride;
    bool contains(int64_t i) const {
      return start + step * i >= 0 && start + step * i < extent;
    }
    int64_t offset(int64_t i) const { return (start + step * i) * stride; }
  };
  SmallVector<Axis> axes;
  Coordinates strides = stridesOf(source.shape());
  for (auto [axis, start, step] :
       llvm::zip(op.getAxes(), op.getStarts(), op.getSteps()))
    axes.push_back(
        {resolve(start, symbols), step, source.shape()[axis], strides[axis]});

  const auto *from = reinterpret_cast<const Word *>(source.bytes().data());
  auto *to = reinterpret_cast<Word *>(result.bytes().data());
  if (axes.empty()) {
    *to = *from;
    return;
  }
  Axis last = axes.back();
  int64_t width = result.shape().back();
  forEachPosition(result.shape().drop_back(), [&](ArrayRef<int64_t> row) {
    bool inside = true;
    int64_t offset = 0;
    for (auto [axis, i] : llvm::zip(axes, row)) {
      inside &= axis.contains(i);
      offset += axis.offset(i);
    }
    for (int64_t i = 0; i < width; ++i)
      *to++ = inside && last.contains(i) ? from[offset + last.offset(i)] : fill;
  });
}

/// The bytes of everything that one position of the axes before `axis` holds.
static int64_t bytesFrom(const HostTensor &tensor, size_t axis) {
  return llvm::product_of(tensor.shape().drop_front(axis),
                          byteWidth(tensor.element()));
}

static void concat(ConcatOp op, ArrayRef<HostTensor> inputs,
                   const HostTensor &result) {
  char *to = result.bytes().data();
  int64_t rows = llvm::product_of(result.shape().take_front(op.getAxis()));
  for (int64_t row = 0; row < rows; ++row)
    for (const HostTensor &input : inputs) {
      int64_t length = bytesFrom(input, op.getAxis());
      to = std::copy_n(input.bytes().data() + row * length, length, to);
    }
}

llvm::Error indexOutOfRange(int64_t index, int64_t extent) {
  return llvm::createStringError("index " + Twine(index) +
                                 " is out of range for an axis of " +
                                 Twine(extent));
}

static llvm::Error gather(GatherOp op, ArrayRef<HostTensor> operands,
                          const HostTensor &result) {
  const HostTensor &source = operands[0];
  struct Pick {
    std::vector<int64_t> indices;
    Coordinates strides;
    int64_t extent, stride;
  };
  SmallVector<Pick> picks;
  Coordinates along(result.shape().size());
  for (auto [axis, extent, stride] :
       llvm::zip(op.getAxes(), source.shape(), stridesOf(source.shape()))) {
    if (axis != GatherOp::Indexed) {
      along[axis] = stride;
      continue;
    }
    const HostTensor &indices = operands[picks.size() + 1];
    picks.push_back({indices.values<int64_t>(), stridesOf(indices.shape()),
                     extent, stride});
  }

  int64_t bytes = byteWidth(result.element());
  char *to = result.bytes().data();
  std::optional<std::pair<int64_t, int64_t>> fault;
  forEachPosition(result.shape(), [&](ArrayRef<int64_t> at) {
    int64_t from = dot(at, along);
    for (const auto &[indices, strides, extent, stride] : picks) {
      int64_t index = indices[dot(at, strides)];
      if (!fault &&
          (index < (op.getInRange() ? 0 : -extent) || index >= extent))
        fault = {index, extent};
      if (fault)
        return;
      from += (index < 0 ? index + extent : index) * stride;
    }
    to = std::copy_n(source.bytes().data() + from * bytes, bytes, to);
  });
  return fault ? indexOutOfRange(fault->first, fault->second)
               : llvm::Error::success();
}

} // namespace reference

llvm::Expected<SmallVector<HostTensor>>
evaluate(Operation *op, ArrayRef<HostTensor> operands, const Symbols &symbols) {
  using namespace reference;
  using Results = SmallVector<HostTensor>;
  if (auto map = dyn_cast<MapOp>(op))
    return evaluateMap(map, operands, symbols);
  if (auto constant = dyn_cast<ConstantOp>(op))
    return Results{HostTensor(constant)};
  if (isa<ReshapeOp>(op))
    return Results{
        operands[0].reshaped(resolve(shapeOf(op->getResult(0)), symbols))};

  HostTensor result = allocate(op->getResult(0), symbols);
  if (auto viewOp = dyn_cast<ViewOp>(op)) {
    constexpr std::array ByWidth = {view<uint8_t>, view<uint16_t>,
                                    view<uint32_t>, view<uint64_t>};
    ByWidth[llvm::Log2_64(byteWidth(result.element()))](viewOp, operands[0],
                                                        result, symbols);
  } else if (auto concatOp = dyn_cast<ConcatOp>(op)) {
    concat(concatOp, operands, result);
  } else if (auto gatherOp = dyn_cast<GatherOp>(op)) {
    if (llvm::Error error = gather(gatherOp, operands, result))
      return error;
  } else if (auto fourierOp = dyn_cast<FourierOp>(op)) {
    transform(fourierOp, operands[0], result);
  } else if (isa<ConvertOp>(op)) {
    result.write(0, operands[0].values<double>());
  } else if (auto decodeOp = dyn_cast<DecodeOp>(op)) {
    decode(decodeOp.getPixels(), operands[0], result);
  } else if (auto encodeOp = dyn_cast<EncodeOp>(op)) {
    encode(encodeOp.getPixels(), operands[0], result);
  } else if (auto serial = dyn_cast<SerialOp>(op)) {
    if (llvm::Error error =
            evaluateLines(op, serial.getAxis(), operands, result))
      return error;
  } else {
    accumulate(op, operands, result, symbols);
  }
  return Results{result};
}

bool isEvaluable(Operation *op) {
  if (!isComputation(op) && !isa<ViewOp, ReshapeOp>(op))
    return false;
  auto findSymbols = [](Operation *nested) {
    for (NamedAttribute attribute : nested->getAttrs())
      if (auto dims = dyn_cast<DimsAttr>(attribute.getValue());
          dims && !isStatic(dims.getValue()))
        return WalkResult::interrupt();
    return WalkResult::advance();
  };
  return isStatic(shapeOf(op->getResult(0))) &&
         !op->walk(findSymbols).wasInterrupted();
}

} // namespace fusec
