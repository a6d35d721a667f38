#include "fusec/Graph/HostTensor.h"

#include "mlir/IR/DialectResourceBlobManager.h"

#include <atomic>

namespace fusec {
namespace {

constexpr size_t Alignment = 8;
/// Tensors up to this size print inline, and equal ones merge.
constexpr int64_t InlineElements = 8;

template <typename Visitor> void withIntegerType(Type type, Visitor visit) {
  auto visitIfSame = [&]<typename T>(T example) {
    if (byteWidth(type) == sizeof(T) &&
        type.isUnsignedInteger() == std::is_unsigned_v<T>)
      visit(example);
  };
  std::apply([&](auto... examples) { (visitIfSame(examples), ...); },
             std::tuple<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t,
                        uint32_t, uint64_t>());
}

APFloat narrow(FloatType type, double value) {
  APFloat number(value);
  bool inexact = false;
  number.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                 &inexact);
  return number;
}

template <typename T> T *elements(const HostTensor &tensor, int64_t first) {
  return reinterpret_cast<T *>(tensor.bytes().data()) + first;
}

} // namespace

HostTensor::HostTensor(ArrayRef<int64_t> shape, Type element)
    : tensor(RankedTensorType::get(shape, element)) {
  storage.reset(static_cast<char *>(llvm::safe_malloc(bytes().size())), free);
}

HostTensor::HostTensor(ConstantOp constant)
    : tensor(cast<RankedTensorType>(constant.getType())) {
  if (auto resource =
          dyn_cast<DenseResourceElementsAttr>(constant.getValue())) {
    storage = {std::shared_ptr<char>(),
               const_cast<char *>(resource.getData().data())};
    return;
  }
  *this = HostTensor(shape(), element());
  auto dense = cast<DenseElementsAttr>(constant.getValue());
  if (element().isInteger(1)) {
    llvm::copy(dense.getValues<bool>(), bytes().begin());
    return;
  }
  // A splat stores one element.
  ArrayRef<char> raw = dense.getRawData();
  for (size_t at = 0; at < bytes().size(); at += raw.size())
    llvm::copy(raw, bytes().begin() + at);
}

HostTensor HostTensor::reshaped(ArrayRef<int64_t> shape) const {
  HostTensor result = *this;
  result.tensor = tensor.clone(shape);
  return result;
}

void HostTensor::read(int64_t first, MutableArrayRef<double> values) const {
  if (element().isF32()) {
    std::copy_n(elements<float>(*this, first), values.size(), values.begin());
  } else if (element().isF64()) {
    std::copy_n(elements<double>(*this, first), values.size(), values.begin());
  } else {
    const auto &format = cast<FloatType>(element()).getFloatSemantics();
    const uint16_t *bits = elements<uint16_t>(*this, first);
    for (double &value : values)
      value = APFloat(format, APInt(16, *bits++)).convertToDouble();
  }
}

void HostTensor::write(int64_t first, ArrayRef<double> values) const {
  if (element().isF32()) {
    llvm::copy(values, elements<float>(*this, first));
  } else if (element().isF64()) {
    llvm::copy(values, elements<double>(*this, first));
  } else {
    auto type = cast<FloatType>(element());
    uint16_t *bits = elements<uint16_t>(*this, first);
    for (double value : values)
      *bits++ = narrow(type, value).bitcastToAPInt().getZExtValue();
  }
}

void HostTensor::read(int64_t first, MutableArrayRef<int64_t> values) const {
  withIntegerType(element(), [&]<typename T>(T) {
    std::copy_n(elements<T>(*this, first), values.size(), values.begin());
  });
}

void HostTensor::write(int64_t first, ArrayRef<int64_t> values) const {
  int64_t mask = element().isInteger(1) ? 1 : -1;
  withIntegerType(element(), [&]<typename T>(T) {
    llvm::transform(values, elements<T>(*this, first),
                    [&](int64_t value) { return T(value & mask); });
  });
}

ElementsAttr HostTensor::toAttribute() const {
  if (size() <= InlineElements && !element().isInteger(1))
    return DenseElementsAttr::getFromRawBuffer(tensor, bytes());
  // MLIR would make a repeated name unique by trying every suffix in turn.
  static std::atomic<int64_t> count;
  std::string name = "data" + std::to_string(count++);
  // Borrowed elements go when their own constant does.
  if (storage.use_count() == 0)
    return DenseResourceElementsAttr::get(
        tensor, name,
        HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes(), Alignment));
  auto release = [owner = storage](void *, size_t, size_t) mutable {
    owner.reset();
  };
  return DenseResourceElementsAttr::get(
      tensor, name, AsmResourceBlob(bytes(), Alignment, release, false));
}

TypedAttr uniformValueOf(Value tensor) {
  auto constant = storageOf(tensor).getDefiningOp<ConstantOp>();
  if (!constant || constant.getType().getNumElements() == 0)
    return {};
  HostTensor values(constant);
  Type type = scalarType(values.element());
  // Each element equals the next one.
  int64_t width = byteWidth(type);
  if (values.bytes().drop_front(width) != values.bytes().drop_back(width))
    return {};
  double real = 0;
  int64_t whole = 0;
  if (type.isFloat()) {
    values.read(0, real);
    return FloatAttr::get(type, real);
  }
  values.read(0, whole);
  return IntegerAttr::get(type,
                          APInt(64, whole).trunc(type.getIntOrFloatBitWidth()));
}

double roundTo(FloatType type, double value) {
  if (type.isF32())
    return float(value);
  return type.isF64() ? value : narrow(type, value).convertToDouble();
}

} // namespace fusec
