// Tensors whose elements the compiler holds in memory.
#pragma once

#include "fusec/Graph/Ops.h"

#include <memory>

namespace fusec {

/// Dense and row-major, with one byte per `i1`. Copies share their elements.
class HostTensor {
public:
  HostTensor() = default;
  /// Uninitialized.
  HostTensor(ArrayRef<int64_t> shape, Type element);
  /// Valid until the constant's blob is released.
  explicit HostTensor(ConstantOp constant);
  HostTensor reshaped(ArrayRef<int64_t> shape) const;

  explicit operator bool() const { return bool(tensor); }
  RankedTensorType type() const { return tensor; }
  ArrayRef<int64_t> shape() const { return tensor.getShape(); }
  Type element() const { return tensor.getElementType(); }
  int64_t size() const { return tensor.getNumElements(); }
  MutableArrayRef<char> bytes() const {
    return {storage.get(), size_t(size() * byteWidth(element()))};
  }

  /// Converting copies of `values.size()` elements, from element `first` on.
  /// Floats go with `double`; integers and bools with `int64_t`.
  void read(int64_t first, MutableArrayRef<double> values) const;
  void read(int64_t first, MutableArrayRef<int64_t> values) const;
  void write(int64_t first, ArrayRef<double> values) const;
  void write(int64_t first, ArrayRef<int64_t> values) const;
  template <typename T> std::vector<T> values() const {
    std::vector<T> all(size());
    read(0, all);
    return all;
  }

  /// The value of an `fc.constant` with these elements.
  ElementsAttr toAttribute() const;

private:
  RankedTensorType tensor;
  std::shared_ptr<char> storage;
};

/// The scalar that all of `tensor` holds, if it is such a constant. Else null.
TypedAttr uniformValueOf(Value tensor);

/// `value` as the nearest number of the floating-point type `type`.
double roundTo(FloatType type, double value);

} // namespace fusec
