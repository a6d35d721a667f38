// Depthwise convolutions of bytes, with the lanes along the channels.
//
// A multiply instruction adds several products in each lane. Here those are the
// taps that lie above each other, and a stack is their bytes at one pixel of a
// line. The kernel walks along the line, and keeps each stack until the window
// has passed it.
#include "Tile.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {
namespace {

class StackedEmitter {
public:
  StackedEmitter(StackedAttr schedule, const Kernel &kernel)
      : kernel(kernel), e(kernel.e), input(kernel.operand(0)),
        instruction(*Instruction::named(schedule.getInstruction())),
        leftType(elementType(e.getContext(), instruction.left)),
        rightType(elementType(e.getContext(), instruction.right)),
        window(cast<LocalOp>(kernel.anchor).getWindow()),
        axis(window.pop_back_val()),
        source(shapeOf(kernel.anchor->getOperand(0))),
        width(schedule.getLanes()) {}

  void emit(const Task &task) {
    ArrayRef<Dim> pixels = ArrayRef(kernel.domain).drop_back();
    auto [skipped, count] = task.wanted(e.indices(pixels));
    auto [begin, end] = task.share(count);
    begin = skipped + begin;
    e.forEachStretch(begin, skipped + end, e.indices(pixels),
                     [&](const Indices &line, Index first, Index last) {
                       SmallVector<Row> rows = findRows(line);
                       e.coverWithVectors(source.back(), width,
                                          [&](Index channel, Lanes lanes) {
                                            Position at{line, lanes};
                                            at.coordinates.append({0, channel});
                                            walk(rows, at, first, last);
                                          });
                     });
  }

private:
  /// One line of the window. If it is padding, it has a real line's pixels but
  /// no weights.
  struct Row {
    Pointer pixels, weights;
    Index exists;
  };

  SmallVector<Row> findRows(const Indices &line) {
    auto sizes =
        llvm::map_to_vector(window, [](const WindowAxis &a) { return a.size; });
    SmallVector<Row> rows;
    for (int64_t number : llvm::seq(llvm::product_of(sizes))) {
      Indices from{line[0]}, tap;
      Index exists = 1;
      for (auto [a, k] :
           llvm::enumerate(mlir::delinearize(number, computeStrides(sizes)))) {
        Index place = e.tapAt(window[a], line[a + 1], k),
              extent = e.index(source[a + 1]);
        for (Index test : {0 <= place, place < extent})
          exists = exists & test;
        from.push_back(clamp(place, 0, extent - 1));
        tap.push_back(k);
      }
      rows.push_back({input.at(from), kernel.operand(1).at(tap), exists});
    }
    return rows;
  }

  /// The operands of as many steps as it takes to multiply all of `fields`.
  /// They are widened to `type` with zeros.
  Values stack(ArrayRef<Value> fields, Type type) {
    int64_t bits = type.getIntOrFloatBitWidth(), depth = instruction.depth;
    Type word = e.getIntegerType(depth * bits);
    Values steps;
    for (; !fields.empty();
         fields = fields.drop_front(std::min<size_t>(depth, fields.size()))) {
      Value all = e.zero(word, width);
      for (auto [place, field] : llvm::enumerate(fields.take_front(depth))) {
        Value wide = e.extend(field, word, /*isUnsigned=*/true);
        Value shift =
            e.constant(e.getIntegerAttr(word, int64_t(place) * bits), width);
        all =
            arith::OrIOp::create(e, all, arith::ShLIOp::create(e, wide, shift));
      }
      steps.push_back(vector::BitCastOp::create(
          e, e.widen(scalarType(type), width * depth), all));
    }
    return steps;
  }

  Value multiply(ArrayRef<Value> stacks, ArrayRef<Value> weights, Value sum) {
    for (auto [left, right] : llvm::zip_equal(stacks, weights))
      sum = multiplyAdd(e, instruction, left, right, sum);
    return sum;
  }

  /// Pixels [first, end) of the line and the channels of `at`.
  void walk(ArrayRef<Row> rows, Position at, Index first, Index end) {
    Index channel = at.coordinates.back();
    size_t along = window.size();
    const Access &filter = kernel.operand(1);
    Values weights;
    for (int64_t k : llvm::seq(axis.size)) {
      Values fields;
      for (const Row &row : rows) {
        Index stride = e.index(filter.strides.back());
        Pointer from = row.weights +
                       (k * e.index(filter.stride(along)) + channel * stride);
        Value weight = e.loadAs(rightType, from, at.lanes, stride);
        fields.push_back(arith::SelectOp::create(
            e, e.condition(row.exists), weight, e.zero(rightType, width)));
      }
      weights.append(stack(fields, rightType));
    }

    // Bytes keep their zero point, so its share comes off each sum.
    Type byte =
        instruction.takesBytes() ? leftType : Type(e.getIntegerType(8, false));
    auto stackBytes = [&](function_ref<Value(const Row &)> load) {
      return stack(llvm::map_to_vector(rows, load), leftType);
    };
    Value zero =
        paddingFactors(e, byte, input.stored, kernel.zeroPoint(), width);
    Values padding = stackBytes([&](const Row &) { return zero; }), allPadding;
    for (int64_t k = 0; k < axis.size; ++k)
      allPadding.append(padding);
    Value none = e.zero(e.getI32Type(), width);
    Value start = e.subtract(none, multiply(allPadding, weights, none));

    auto addStacks = [&](Values &stacks, Index x, int64_t k) {
      Index place = e.tapAt(axis, x, k), exists = 1,
            stride = e.index(input.strides.back());
      if (!provablyAtMost(axis.before, k * axis.dilation))
        exists = 0 <= place;
      if (!provablyAtMost(axis.after, (axis.size - 1 - k) * axis.dilation))
        exists = exists & (place < e.index(source[along + 1]));
      Index offset =
          place * e.index(input.stride(along + 1)) + channel * stride;
      stacks.append(e.choose(
          exists,
          [&] {
            return stackBytes([&](const Row &row) {
              return loadFactors(e, byte, row.pixels + offset, {}, at.lanes,
                                 stride);
            });
          },
          padding));
    };
    // The taps that the pixel before has read too.
    int64_t shared =
        axis.dilation == 1 ? std::max<int64_t>(axis.size - axis.stride, 0) : 0;
    Values earlier;
    for (int64_t k : llvm::seq(shared))
      addStacks(earlier, first, k);
    e.loop(first, end, 1, earlier, [&](Index x, Values stacks) {
      for (int64_t k : llvm::seq(shared, axis.size))
        addStacks(stacks, x, k);
      at.coordinates[along + 1] = x;
      kernel.finish(at, multiply(stacks, weights, start));
      return Values(ArrayRef(stacks).take_back(earlier.size()));
    });
  }

  const Kernel &kernel;
  Emitter &e;
  const Access &input;
  const Instruction &instruction;
  Type leftType, rightType;
  /// The axes across the lines, and the one along them.
  Window window;
  WindowAxis axis;
  Shape source;
  int64_t width;
};

} // namespace

template <>
Dim emit(StackedAttr schedule, const Kernel &kernel, const Task &task) {
  StackedEmitter(schedule, kernel).emit(task);
  return 0;
}

} // namespace fusec::codegen
