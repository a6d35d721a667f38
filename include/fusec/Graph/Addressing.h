// Where a kernel finds the elements that it reads and writes. Passes choose
// schedules by it, and emitters turn it into addresses.
#pragma once

#include "fusec/Graph/Ops.h"

#include "llvm/ADT/MapVector.h"

namespace fusec {

/// Row-major, with 0 for an axis of extent 1.
Shape stridesOf(ArrayRef<Dim> shape);

/// A tensor of a kernel's body, as it lies in one of the kernel's buffers.
struct Strided {
  /// All of `tensor`, which is buffer number `buffer`.
  Strided(Value tensor, unsigned buffer);
  /// The result of `op`, a view, convert, decode or unpack that reads this.
  /// Packed weights are seen as packed.
  Strided after(Operation *op) const;
  /// The source of `op`, a view, convert or encode that writes this.
  Strided before(Operation *op) const;

  /// Whether going past the end of `inner`, which has `extent` positions, is
  /// the same as moving on along `outer`.
  bool runsOn(size_t outer, size_t inner, Dim extent) const;

  /// The most elements, up to the power of two `most`, that lie in aligned
  /// vectors along `axis`, where they are read in runs of a multiple of `run`.
  int64_t widthAlong(size_t axis, Dim run, int64_t most) const;

  /// Position `i` of `axis` exists if 0 <= start + step*i < extent.
  struct Bound {
    size_t axis;
    Dim start;
    int64_t step;
    Dim extent;
  };

  /// Among the kernel's inputs and then its results.
  unsigned buffer;
  /// In memory, and in the body.
  Type stored, element;
  Dim offset;
  /// An axis of extent 1 has stride 0, so it broadcasts.
  Shape strides;
  SmallVector<Bound, 2> bounds;
  /// What lies outside the bounds.
  TypedAttr fill;

  /// Null unless the buffer is an image.
  PixelsAttr pixels;
  /// Position `i` of `axis` is in that image's channel `start + step*i`.
  struct Channel {
    size_t axis = 0;
    Dim start;
    int64_t step = 0;
  } channel;

private:
  /// `floats`, as they lie in `image`, which this is all of.
  Strided within(Value image, PixelsAttr format, Value floats) const;
};

/// Several of a tensor's axes that run on into each other, as one loop.
struct Loop {
  /// The innermost of them, which takes the loop's counter.
  size_t axis;
  Dim extent;
  /// The outermost, and how many of the loop's steps are one of that axis.
  size_t outermost = axis;
  Dim stride = 1;
};

class Addressing {
public:
  explicit Addressing(FusedOp op);

  const Strided &layoutOf(unsigned anchorOperand) const {
    return reads.find(anchor->getOperand(anchorOperand))->second;
  }
  /// Whether the epilogue can take positions past the end of the axis `inner`,
  /// of `extent` positions, instead of later ones along `outer`.
  bool runsOn(size_t outer, size_t inner, Dim extent) const;
  /// The same for all axes but the last, and for `source` too if given: the
  /// axis along which all pixels can be numbered, if there is one.
  std::optional<size_t> pixelAxis(const Strided *source = nullptr) const;
  /// The fewest loops, outermost first, that cover `shape`.
  SmallVector<Loop> loopsOver(ArrayRef<Dim> shape) const;
  /// Whether it asks all its tensors for the position that it is computing, so
  /// that any axis can take the lanes.
  bool isElementwise() const { return !anchor || isa<ReduceOp>(anchor); }
  /// The axis that the kernel's reductions cut into blocks, if any.
  std::optional<size_t> blockedAxis() const;
  /// Whether the results keep their last axis contiguous.
  bool writesChannelsLast() const;
  /// For each tensor that it computes: how many passes over a row its
  /// reductions must make before that is known.
  DenseMap<Value, int> countSweeps() const;
  /// The same for all of the kernel's work.
  int countAllSweeps() const;

  /// MLIR's accessors are not const.
  mutable FusedOp op;
  Operation *const anchor;
  const Shape domain;
  /// The body's tensors that come from memory, and those that go there.
  llvm::MapVector<Value, Strided> reads;
  SmallVector<std::pair<Value, Strided>, 2> writes;
};

} // namespace fusec
