// What the kernels of an fc.group need of each other. The pass that forms
// groups, the memory planner and the emitter all read it from here.
#pragma once

#include "fusec/Graph/Ops.h"

#include "llvm/ADT/MapVector.h"

namespace fusec {

/// On a kernel that has a rolling buffer of several planes: the strides of each
/// of its tensors, or none for one that is dense.
constexpr llvm::StringLiteral StridesAttrName = "fc.strides";

/// How a kernel's lines lie in one of its tensors.
struct LineAccess {
  /// In the tensor's own lines, which are the positions of its `axis`.
  ReachAttr reach;
  size_t axis;
  /// An image is `planes` times `height` lines of `bytes`. It has several
  /// planes if its channels come first.
  Dim planes, height, bytes;

  /// The first line that the kernel touches from its own line `line` on.
  int64_t firstFrom(int64_t line) const;
  /// The end of those that it touches before its own line `line`.
  int64_t endBefore(int64_t line) const;
};

/// Whether the kernel can compute a range of `axis`, for a range of images.
bool computesLines(FusedOp kernel, size_t axis);
/// For tensor `number` of tensorsOf(kernel). None unless the kernel's lines
/// along `axis` need only nearby lines of the same image.
std::optional<LineAccess> lineAccessOf(FusedOp kernel, size_t axis,
                                       unsigned number);

/// A tensor that only a group uses, and which never exists whole.
struct RollingBuffer {
  Dim planes, height, lineBytes;
  /// After step `s`, the lines from `rate*s + low` on are still needed, and
  /// those from `rate*s + high` on are not yet written.
  int64_t rate, low, high;
  /// The kernels that touch it first and last in a turn.
  FusedOp first, last;
  /// The number, in its group, of the first buffer that uses its room.
  int64_t room;

  /// The lines that one turn leaves to the next.
  int64_t kept() const { return high - low; }
  /// Those that it needs room for. If the kept ones stay there, they slide.
  Dim linesFor(Dim turn, bool stays) const {
    return turn * rate + (stays ? 2 : 1) * kept();
  }
  /// From one plane of that room to the next.
  Dim planeBytes(Dim turn, bool stays) const {
    return min(linesFor(turn, stays), height) * lineBytes;
  }
  /// The same where the kept lines wait.
  Dim keptPlaneBytes() const { return min(kept(), height) * lineBytes; }
  /// Whether it writes just the lines that `old` has dropped in the same turn.
  bool trails(const RollingBuffer &old) const {
    return high == old.low && rate == old.rate && planes == old.planes &&
           height == old.height && lineBytes == old.lineBytes;
  }
};

struct Group {
  explicit Group(GroupOp op);

  Dim images() const { return FusedOp(kernels.front()).getDomain()[0]; }
  Dim turn() const { return op.getTurn()[0]; }
  /// 1 if an image takes several turns, and 0 if a turn takes whole images.
  Dim isSplit() const { return min(floorDiv(steps - 1, turn()), 1); }

  /// Stands for `buffer` and all others that share its room.
  const RollingBuffer &roomOf(Value buffer) const {
    return buffers.begin()[buffers.find(buffer)->second.room].second;
  }
  /// Moves `heir` into a `room` that it trails.
  void share(int64_t room, RollingBuffer &heir);

  /// MLIR's accessors are not const.
  mutable GroupOp op;
  SmallVector<FusedOp> kernels;
  /// Those of one image, if no kernel were ahead.
  Dim steps;
  /// By bufferOf.
  llvm::MapVector<Value, RollingBuffer> buffers;
};

/// The ops that read or write `buffer`, through any reshapes and merges.
SmallVector<Operation *> accessorsOf(Value buffer);

} // namespace fusec
