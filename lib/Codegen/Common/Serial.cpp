// The generic lowering of scatter, scan and sort: one line of the result.
#include "Sort.h"

#include "fusec/Graph/Dispatch.h"

namespace fusec::codegen {
namespace {

class LineEmitter {
public:
  LineEmitter(const Kernel &kernel, size_t axis, const Position &line)
      : kernel(kernel), e(kernel.e), axis(axis), line(line),
        source(kernel.operand(0)), result(kernel.result()),
        element(elementOf(kernel.anchor->getOperand(0))),
        length(lengthOf(kernel.anchor->getOperand(0))) {}

  void emit(ScatterOp op) {
    // On a GPU, another launch has copied the source.
    if (!kernel.op.getUpdates() && e.cpu)
      copySource();
    e.loop(0, lengthOf(op.getUpdates()), [&](Index i) {
      Index index = e.index(kernel.operand(1).load({at(i).coordinates, {}}));
      Index valid = kernel.resolve(index, length);
      e.when(valid, [&] {
        Value value = kernel.operand(2).load(at(i));
        if (std::optional<Combiner> combiner = op.getCombiner()) {
          Value old = load(result, index);
          value = reduceStep(e, *combiner, element, old, widened(value));
        }
        result.store(value, at(index));
      });
    });
  }

  void emit(ScanOp op) {
    e.loop(0, length, 1,
           {identity(e, op.getCombiner(), element, line.lanes.width)},
           [&](Index i, const Values &sums) {
             Value sum = reduceStep(e, op.getCombiner(), element, sums[0],
                                    load(source, i));
             result.store(sum, at(i));
             return Values{sum};
           });
  }

  void emit(SortOp) { LineSorter(kernel, line).sortInPlace(); }

private:
  void copySource() {
    bool isAlone = line.lanes.width == 1 && result.stride(axis) == 1;
    int64_t width = isAlone ? e.cpu->vectorBytes / byteWidth(element) : 1;
    e.forEachVector(0, length, width, [&](Index i, Lanes lanes) {
      Position some = at(i);
      if (isAlone)
        some = {some.coordinates, lanes, some.coordinates.size() - 1 - axis};
      result.store(source.load(some), some);
    });
  }

  Position at(Index i) const {
    Position position = line;
    position.coordinates[axis] = i;
    return position;
  }
  Index lengthOf(Value tensor) { return e.index(shapeOf(tensor)[axis]); }
  Value widened(Value value) {
    return e.convert(value, widen(scalarType(element)));
  }
  Value load(const Access &tensor, Index i) {
    return widened(tensor.load(at(i)));
  }

  const Kernel &kernel;
  Emitter &e;
  size_t axis;
  const Position &line;
  const Access &source, &result;
  Type element;
  Index length;
};

} // namespace

void emitLine(const Kernel &kernel, size_t axis, const Position &line) {
  LineEmitter emitter(kernel, axis, line);
  AllOps::dispatch(kernel.anchor, [&](auto op) -> decltype(emitter.emit(op)) {
    emitter.emit(op);
  });
}

} // namespace fusec::codegen
