// What the interpreter's files share.
#pragma once

#include "fusec/Reference/Interpreter.h"

namespace fusec::reference {

using Coordinates = SmallVector<int64_t, 6>;

int64_t resolve(Dim dim, const Symbols &symbols);
/// An uninitialized tensor for `value`.
HostTensor allocate(Value value, const Symbols &symbols);

/// Row-major strides, with 0 for an axis of extent 1, so that it broadcasts.
Coordinates stridesOf(ArrayRef<int64_t> shape);

inline int64_t dot(ArrayRef<int64_t> at, ArrayRef<int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < at.size(); ++axis)
    offset += at[axis] * strides[axis];
  return offset;
}

/// Calls `visit(coordinates)` for each position of `shape`, in row-major order.
template <typename Visitor>
void forEachPosition(ArrayRef<int64_t> shape, Visitor visit) {
  if (llvm::is_contained(shape, 0))
    return;
  Coordinates at(shape.size());
  while (true) {
    visit(ArrayRef(at));
    size_t axis = at.size();
    while (axis > 0 && ++at[axis - 1] == shape[axis - 1])
      at[--axis] = 0;
    if (axis == 0)
      return;
  }
}

llvm::Expected<SmallVector<HostTensor>>
evaluateMap(MapOp op, ArrayRef<HostTensor> inputs, const Symbols &symbols);

/// Fills `result` for `reduce`, `window`, `attend` or a product.
void accumulate(Operation *op, ArrayRef<HostTensor> operands,
                const HostTensor &result, const Symbols &symbols);

/// Fills `result` for `scatter`, `scan` or `sort`, which work along `axis`.
llvm::Error evaluateLines(Operation *op, size_t axis,
                          ArrayRef<HostTensor> operands,
                          const HostTensor &result);

/// Fills `result` for `fourier`.
void transform(FourierOp op, const HostTensor &source,
               const HostTensor &result);

void decode(PixelsAttr pixels, const HostTensor &image,
            const HostTensor &result);
void encode(PixelsAttr pixels, const HostTensor &source,
            const HostTensor &image);

llvm::Error indexOutOfRange(int64_t index, int64_t extent);

} // namespace fusec::reference
