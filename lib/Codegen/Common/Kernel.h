// What every emitter knows of the fc.fused that it writes, and its epilogue.
#pragma once

#include "Scalars.h"

#include "mlir/IR/IRMapping.h"

namespace fusec::codegen {

class Kernel {
public:
  /// `addresses` are those of the op's inputs, then of its results. An element
  /// that can't be computed writes the 64-bit `failureCode` at `failure`.
  Kernel(Emitter &e, FusedOp op, ValueRange addresses, Value failure,
         Value failureCode);

  /// How to read an argument, or a view of one. Packed weights are seen as
  /// packed.
  const Access &input(Value tensor) const { return reads.at(tensor); }
  const Access &operand(unsigned number) const {
    return input(anchor->getOperand(number));
  }
  /// The only result, of a kernel that reads back what it writes.
  const Access &result() const { return writes.front().second; }

  /// The tensors that the kernel computes and stores.
  SmallVector<Value> results() const;
  void store(Value result, Value value, const Position &position) const;
  /// Adds the results of `map` at `position` to `values`. Loads the inputs that
  /// are not among them.
  void apply(MapOp map, const Position &position, IRMapping &values) const;

  /// Runs the map at `position`, on the anchor's `value` there if there is an
  /// anchor, and stores every result.
  void finish(const Position &position, Value value = {}) const;
  /// Whether finish() can take positions past the end of the axis `inner`, of
  /// `extent` positions, instead of later ones along `outer`.
  bool runsOn(size_t outer, size_t inner, Dim extent) const;
  /// The same for all axes but the last, and for `source` too if given: the
  /// axis along which all pixels can be numbered, if there is one.
  std::optional<size_t> pixelAxis(const Access *source = nullptr) const;
  /// Whether it reads all its tensors at the position that it is computing, so
  /// that any axis can take the lanes, and axes can run on into each other.
  bool isElementwise() const { return !anchor || isa<ReduceOp>(anchor); }
  /// The axis that the kernel's reductions cut into blocks, if any.
  std::optional<size_t> blockedAxis() const;
  /// Whether the results keep their last axis contiguous.
  bool writesChannelsLast() const;
  /// Makes a negative `index` count from the end of `extent`. Returns whether
  /// it is then in range, and fails the run if not.
  Index resolve(Index &index, Index extent) const;

  Emitter &e;
  const FusedOp op;
  Operation *const anchor;
  const Shape domain;
  const ScheduleAttr schedule;

private:
  Value failure, failureCode;
  DenseMap<Value, Access> reads;
  SmallVector<std::pair<Value, Access>, 2> writes;
};

/// Several of a tensor's axes that run on into each other, as one loop.
struct Loop {
  /// The innermost of them, which takes the loop's counter.
  size_t axis;
  Dim extent;
};
/// The fewest loops, outermost first, that cover `shape` for `kernel`.
SmallVector<Loop> loopsOver(const Kernel &kernel, ArrayRef<Dim> shape);

/// Emits a `loops` schedule other than of reductions, given a way to visit the
/// positions of a shape.
using Visitor = function_ref<void(const Position &)>;
void emitEachElement(const Kernel &kernel,
                     function_ref<void(ArrayRef<Dim>, Visitor)> sweep);

/// The anchor's value at `position`, from plain loops: right for every rank and
/// type. For a gather, a pool or a product. With several lanes, the last axis
/// must run through unchanged, as in a pool, or be a matrix product's.
Value emitElement(const Kernel &kernel, const Position &position);
/// All of a scatter, scan or sort along `axis`, from the position `line`.
void emitLine(const Kernel &kernel, size_t axis, const Position &line);

} // namespace fusec::codegen
