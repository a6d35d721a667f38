// What every emitter knows of the fc.fused that it writes, and its epilogue.
#pragma once

#include "Scalars.h"

#include "mlir/IR/IRMapping.h"

namespace fusec::codegen {

class Kernel : public Addressing {
public:
  /// `buffers` are the op's inputs, then its results. An element that can't be
  /// computed writes the 64-bit `failureCode` at `failure`.
  Kernel(Emitter &e, FusedOp op, ValueRange buffers, Value failure,
         Value failureCode);

  /// How to read an argument, or a view of one. Packed weights are seen as
  /// packed.
  const Access &input(Value tensor) const { return sources.at(tensor); }
  const Access &operand(unsigned number) const {
    return input(anchor->getOperand(number));
  }
  /// The only result, of a kernel that reads back what it writes.
  const Access &result() const { return targets.front().second; }
  /// The type in which the anchor adds up its terms.
  Type sumType() const {
    return widen(scalarType(elementOf(anchor->getResult(0))));
  }
  Matrices matrices() const { return cast<ProductOp>(anchor).getMatrices(); }

  /// Where the product's zero point is. The address is null if there is none.
  Pointer zeroPoint() const {
    auto product = dyn_cast<ProductOp>(anchor);
    return product && product.getZeroPoint()
               ? input(product.getZeroPoint()).at({})
               : Pointer();
  }

  /// The tensors that the kernel computes and stores.
  SmallVector<Value> results() const;
  void store(Value result, Value value, const Position &position) const;
  /// The elements of `tensor` at `position`. It loads or computes what is not
  /// yet among the `values` for that position, and adds it to them.
  Value fetch(Value tensor, const Position &position, IRMapping &values) const;
  /// The `values` that the epilogue or the reductions, which run over `shape`,
  /// need from memory at `position`. A GPU loads them early.
  IRMapping preload(ArrayRef<Dim> shape, const Position &position) const;

  /// Runs the maps at `position`, on the anchor's `value` there if there is an
  /// anchor, and stores every result.
  void finish(const Position &position, Value value = {}) const;
  /// The same, given the `values` of some tensors there.
  void finish(const Position &position, IRMapping &values) const;
  void failIf(Index test) const;
  /// Makes a negative `index` count from the end of `extent`. Returns whether
  /// it is then in range, and fails the run if not.
  Index resolve(Index &index, Index extent) const;

  Emitter &e;

private:
  /// The same for an operand of `reader`, over which it may broadcast.
  Value fetchFor(Operation *reader, Value tensor, const Position &position,
                 IRMapping &values) const;
  void apply(MapOp map, const Position &position, IRMapping &values) const;

  Value failure, failureCode;
  DenseMap<Value, Access> sources;
  SmallVector<std::pair<Value, Access>, 2> targets;
};

/// The generic lowering of a kernel, given a way to visit the
/// positions of a shape.
using Visitor = function_ref<void(const Position &)>;
void emitEachElement(const Kernel &kernel,
                     function_ref<void(ArrayRef<Dim>, Visitor)> sweep);

/// Of a sum's terms: the `first`, and every `step`-th after it.
struct Turns {
  Index first, step;
};
/// The value of `anchor` at `position`, from plain loops: right for every rank
/// and type. For a pool, a product or an FFT. With several lanes, the last axis
/// must run through unchanged, as in a pool, or be a matrix product's.
Value emitElement(const Kernel &kernel, Operation *anchor,
                  const Position &position, std::optional<Turns> turns = {});
/// The result of `op`, from the `total` of its weighted values and the `sum` of
/// their weights.
Value emitAverage(Emitter &e, AttendOp op, Value total, Value sum);
/// The elements of `op` at `position`, given its indices there.
Value emitGather(const Kernel &kernel, GatherOp op, const Position &position,
                 const Values &indices);
/// All of a scatter, scan or sort along `axis`, from the position `line`.
void emitLine(const Kernel &kernel, size_t axis, const Position &line);

} // namespace fusec::codegen
