#include "Windows.h"

namespace fusec::importer {

Integers perAxis(Node &n, StringRef name, size_t count, int64_t least) {
  Integers values = n.has(name) ? n.integers(name) : Integers();
  if (values.empty())
    values.assign(count, least);
  if (values.size() != count)
    failToFit("{} {} must have {} values", name, values, count);
  for (int64_t value : values)
    if (value < least || value > MaxAttribute)
      fail("{} {} must be from {} to {}", name, values, least, MaxAttribute);
  return values;
}

Window declaredWindow(Node &n, ArrayRef<int64_t> sizes) {
  size_t rank = sizes.size();
  Integers strides = perAxis(n, "strides", rank, 1);
  Integers dilations = perAxis(n, "dilations", rank, 1);
  Integers pads = perAxis(n, "pads", 2 * rank, 0);
  Window window;
  for (auto [axis, size] : llvm::enumerate(sizes))
    window.push_back({.size = size,
                      .stride = strides[axis],
                      .dilation = dilations[axis],
                      .before = pads[axis],
                      .after = pads[axis + rank]});
  return window;
}

StringRef autoPad(Node &n) {
  return n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Dim padBefore(Dim total, StringRef mode) {
  return mode == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
}

/// Pads so that there are ceil(extent / stride) windows.
static void padSame(WindowAxis &axis, Dim extent, StringRef mode) {
  int64_t most = axis.span() - 1;
  Dim total =
      (ceilDiv(extent, axis.stride) - 1) * axis.stride + most + 1 - extent;
  if (total.isConstant()) {
    total = max(total, 0);
    axis.before = padBefore(total, mode);
    axis.after = total - axis.before;
    return;
  }
  // The total is from span - stride to span - 1, and its split often can't
  // tell. Padding at the end that no window reaches does no harm.
  Dim fewest = padBefore(max(axis.span() - axis.stride, 0), mode);
  if (axis.span() < axis.stride)
    total = max(total, 0);
  axis.before =
      fewest == padBefore(most, mode) ? fewest : padBefore(total, mode);
  axis.after = most - axis.before;
}

Window paddedWindow(Node &n, Value x, ArrayRef<int64_t> sizes) {
  Window window = declaredWindow(n, sizes);
  StringRef mode = autoPad(n);
  if (mode == "NOTSET")
    return window;
  for (auto [axis, extent] : llvm::zip(window, spatialShape(x))) {
    WindowAxis declared = axis;
    axis.before = axis.after = 0;
    if (mode != "VALID")
      padSame(axis, extent, mode);
    if (declared.isPadded() &&
        (declared.before != axis.before || declared.after != axis.after))
      fail("pads {} contradict auto_pad {}", n.integers("pads"), mode);
  }
  return window;
}

void requireFit(Node &n, Value x, const Window &window) {
  auto spans = llvm::map_to_vector(window, std::mem_fn(&WindowAxis::span));
  for (auto [axis, extent] : llvm::zip(window, spatialShape(x)))
    n.requireAtMost(1, axis.outputExtent(extent),
                    "input {} is too small for a kernel that spans {}", x,
                    spans);
}

Integers kernelShape(Node &n, Value x) {
  if (n.integers("kernel_shape").empty())
    fail("kernel_shape is empty");
  return perAxis(n, "kernel_shape", rankOf(x) - 2, 1);
}

Shape outputExtents(Value x, const Window &window) {
  Shape extents;
  for (auto [axis, extent] : llvm::zip(window, spatialShape(x)))
    extents.push_back(axis.outputExtent(extent));
  return extents;
}

Scalar tapPosition(Node &n, const WindowAxis &axis, Scalar output, Scalar tap) {
  Scalar start = output * double(axis.stride) - n.extent(axis.before);
  return start + tap * double(axis.dilation);
}

} // namespace fusec::importer
