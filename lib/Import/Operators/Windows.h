// What convolutions and pools share. Tensors are [N, C, spatial...].
#pragma once

#include "Parts.h"

namespace fusec::importer {

inline Shape spatialShape(Value x) { return extentsOf(x, 2); }

/// An attribute of `count` values, whose least is also its default.
Integers perAxis(Node &n, StringRef name, size_t count, int64_t least);
Integers kernelShape(Node &n, Value x);
StringRef autoPad(Node &n);
/// The part of `total` that goes first. SAME_UPPER puts an odd pixel last.
Dim padBefore(Dim total, StringRef mode);

/// The window as its attributes give it, without automatic padding and with.
Window declaredWindow(Node &n, ArrayRef<int64_t> sizes);
Window paddedWindow(Node &n, Value x, ArrayRef<int64_t> sizes);
void requireFit(Node &n, Value x, const Window &window);
Shape outputExtents(Value x, const Window &window);
/// In a map's body: where a tap of the window for `output` lies in the input.
Scalar tapPosition(Node &n, const WindowAxis &axis, Scalar output, Scalar tap);

/// ONNX's AveragePool, with the node's attributes.
Value averagePool(Node &n, Value x);
/// ONNX's Conv, with the node's attributes, and its input `B` if it has one.
/// The last two are as in `fc.conv`.
Value convolution(Node &n, Value x, Value w, Value zero = {},
                  bool isApproximate = false);

} // namespace fusec::importer
