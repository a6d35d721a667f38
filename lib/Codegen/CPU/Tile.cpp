#include "Tile.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {
namespace {

using Step = function_ref<Values(Index source, Index depth, Values sums)>;

/// Carries `sums` through every step of `loops`, from the given offsets. Each
/// step counts as `weight` of them where code size is concerned.
Values reduce(Emitter &e, TileAttr tile, ArrayRef<Reduction> loops,
              Index source, Index depth, Values sums, Step step,
              int64_t weight = 1) {
  if (loops.empty())
    return step(source, depth, sums);
  const Reduction &loop = loops.front();
  auto steps = [&](Index first, int64_t count, Values carried) {
    Index sourceAt = source + first * loop.sourceStep;
    Index depthAt = depth + first * loop.depthStep;
    for (int64_t k : llvm::seq(count)) {
      Index sourceNext = sourceAt + k * loop.sourceStep;
      carried = reduce(e, tile, loops.drop_front(), sourceNext,
                       depthAt + k * loop.depthStep, carried, step, weight);
    }
    return carried;
  };

  int64_t total = weight;
  for (const Reduction &each : loops)
    total *= each.count.isConstant() ? each.count.constant()
                                     : tile.getStraight() + 1;
  if (total <= tile.getStraight())
    return steps(0, loop.count.constant(), sums);

  int64_t unrolling = loops.size() == 1 && weight == 1 ? tile.getUnroll() : 1;
  Index rest = loop.count % unrolling, whole = loop.count - rest;
  sums = e.loop(0, whole, unrolling, sums, [&](Index k, const Values &carried) {
    return steps(k, unrolling, carried);
  });
  if (rest.isConstant())
    return steps(whole, rest.constant(), sums);
  return e.loop(
      whole, loop.count, 1, sums,
      [&](Index k, const Values &carried) { return steps(k, 1, carried); });
}

/// Drops loops of one step, and joins those that run on into each other.
void simplify(SmallVector<Reduction> &loops) {
  llvm::erase_if(loops, [](const Reduction &loop) { return loop.count.is(1); });
  while (loops.size() > 1) {
    Reduction inner = loops.back(), &outer = loops.end()[-2];
    auto continues = [&](Index next, Index step) {
      return step.isConstant() && inner.count.isConstant() &&
             next.is(step.constant() * inner.count.constant());
    };
    if (!outer.count.isConstant() ||
        !continues(outer.sourceStep, inner.sourceStep) ||
        !continues(outer.depthStep, inner.depthStep))
      return;
    outer = {outer.count * inner.count, inner.sourceStep, inner.depthStep};
    loops.pop_back();
  }
}

const Access &totalsOf(const Kernel &kernel) {
  return kernel.input(
      kernel.anchor->getOperand(1).getDefiningOp<UnpackOp>().getTotals());
}

/// An instruction for two rows keeps the left halves of both in one vector, and
/// the right halves in another. This goes to that order, and back.
void exchangeHalves(Emitter &e, Values &sums, int64_t columns) {
  for (size_t upper : llvm::seq(sums.size()))
    if (upper / columns % 2 == 0) {
      Value a = sums[upper], b = sums[upper + columns];
      sums[upper] = e.shuffle(a, b, {0, 1, 4, 5});
      sums[upper + columns] = e.shuffle(a, b, {2, 3, 6, 7});
    }
}

} // namespace

void withBlock(Emitter &e, Dim outputs, int64_t width, Pointer weights,
               Index number, function_ref<void(const Block &)> body) {
  Index whole = e.index(floorDiv(outputs, width));
  Index rest = e.index(outputs) - whole * width;
  Index isWhole = rest.is(0) ? 1 : whole.is(0) ? 0 : number < whole;
  e.when(
      isWhole, [&] { body({weights, number * width, width}); },
      [&] { body({weights, whole * width, rest}); });
}

Tiler::Tiler(const Kernel &kernel, TileAttr tile)
    : instruction(*Instruction::named(tile.getInstruction())),
      leftType(elementType(tile.getContext(), instruction.left)),
      rightType(elementType(tile.getContext(), instruction.right)),
      sumType(elementType(tile.getContext(), instruction.sum)), kernel(kernel),
      e(kernel.e), tile(tile), channels(kernel.matrices().channels()),
      outputs(kernel.matrices().columns), narrow(tile.getNarrow()),
      lanes(tile.getLanes()), unit(narrow ? 1 : lanes), width(tile.getWidth()) {
}

void Tiler::withBlock(Indices matrix, Index number,
                      function_ref<void(const Block &)> body) const {
  // A narrow tile spans several blocks of the packing.
  matrix.push_back(number * (width / kernel.op.getPacking().getWidth()));
  codegen::withBlock(
      e, outputs, width, kernel.operand(1).at(matrix), number,
      [&](Block block) {
        if (instruction.takesBytes()) {
          Indices place(ArrayRef(matrix).drop_back(2));
          place.append({0, matrix.end()[-2] * e.index(outputs) + block.first});
          block.totals = totalsOf(kernel).at(place);
        }
        body(block);
      });
}

Value Tiler::broadcast(ArrayRef<Pointer> rows, Index offset) const {
  Pointer from = rows[0] + offset;
  if (instruction.depth == 1)
    return e.load(from, lanes, 0);
  if (rows.size() == 2) {
    Value first = e.load(from, instruction.depth);
    return e.shuffle(first, e.load(rows[1] + offset, instruction.depth),
                     llvm::to_vector(llvm::seq(2 * instruction.depth)));
  }
  Type word =
      e.getIntegerType(instruction.depth * leftType.getIntOrFloatBitWidth());
  return vector::BitCastOp::create(
      e, e.widen(scalarType(leftType), lanes * instruction.depth),
      e.load(from.as(word).alignedTo(byteWidth(leftType)), lanes, 0));
}

int64_t Tiler::columnsOf(const Block &block) const {
  return llvm::divideCeilSigned(
      block.count.isConstant() ? block.count.constant() : width, unit);
}

Values Tiler::startSums(const Block &block, Index depth,
                        ArrayRef<Reduction> taps) const {
  Values sums(columnsOf(block), e.zero(sumType, lanes));
  if (!instruction.takesBytes())
    return sums;
  Value zero = paddingFactors(e, leftType, kernel.operand(0).stored,
                              kernel.zeroPoint(), lanes);
  zero = e.extend(zero, sumType, leftType.isUnsignedInteger());
  Value factor = e.subtract(sums[0], zero);
  // Only a phase of a transposed convolution leaves out taps.
  Matrices matrices = kernel.matrices();
  Index tapDepth = e.index(kernel.op.getPacking().channelsFor(matrices));
  Index tapStride = e.index(totalsOf(kernel).strides.end()[-2]);
  return reduce(
      e, tile, matrices.isTransposed ? taps : ArrayRef<Reduction>(), 0, depth,
      sums,
      [&](Index, Index at, Values held) {
        Pointer totals = block.totals;
        if (matrices.isTransposed)
          totals = totals + at / tapDepth * tapStride;
        for (auto [column, sum] : llvm::enumerate(held))
          sum = e.multiplyAdd(e.load(totals + int64_t(column) * lanes,
                                     lanesOf(block, int64_t(column))),
                              factor, sum);
        return held;
      },
      /*weight=*/tile.getStraight());
}

Values Tiler::multiply(ArrayRef<Pointer> rows, const Block &block, Index depth,
                       SmallVector<Reduction> loops, Prefetch prefetch) const {
  int64_t columns = columnsOf(block), step = instruction.depth;
  int64_t together = instruction.rows, part = lanes * step / together;
  Values sums, first = startSums(block, depth, ArrayRef(loops).drop_back());
  while (sums.size() < rows.size() * columns)
    sums.append(first);
  if (together > 1)
    exchangeHalves(e, sums, columns);

  /// sums[row][column] += input(row) * weight(column)
  auto update = [&](Values held, function_ref<Value(ArrayRef<Pointer>)> input,
                    function_ref<Pointer(int64_t)> weight) {
    Values weights;
    for (int64_t half : llvm::seq(together))
      for (int64_t column : llvm::seq(columns))
        weights.push_back(
            e.loadAs(rightType, weight(column) + half * part, part));
    Value *sum = held.begin();
    for (size_t row = 0; row < rows.size(); row += together) {
      Value x = input(rows.slice(row, together));
      for (Value w : weights) {
        *sum = multiplyAdd(e, instruction, x, w, *sum);
        ++sum;
      }
    }
    return held;
  };

  if (narrow) {
    // The weights' channels are padded to whole vectors; the source's are not.
    int64_t count = channels.constant(),
            padded = roundUp(count, kernel.op.getPacking().getChannelUnit())
                         .constant();
    Dim apart = kernel.operand(1).strides.end()[-3];
    auto dot = [&](Index source, Index at, const Values &held, Lanes active) {
      return update(
          held,
          [&](ArrayRef<Pointer> row) {
            return e.load(row[0] + source, active);
          },
          [&](int64_t column) {
            return block.weights + at + e.index(apart * column);
          });
    };
    loops.pop_back();
    for (Reduction &loop : loops)
      loop.depthStep = loop.depthStep / count * padded;
    int64_t whole = count / lanes;
    auto tap = [&](Index source, Index at, Values held) {
      held = reduce(e, tile, Reduction{whole, lanes, lanes}, source, at, held,
                    [&](Index s, Index d, const Values &t) {
                      return dot(s, d, t, lanes);
                    });
      if (count % lanes == 0)
        return held;
      Index rest = source + whole * lanes;
      return dot(rest, at + whole * lanes, held, {lanes, count % lanes});
    };
    sums = reduce(e, tile, loops, 0, depth / count * padded, sums, tap,
                  padded / lanes);
  } else {
    loops.back() = {ceilDiv(loops.back().count, step),
                    loops.back().sourceStep * step,
                    loops.back().depthStep * step};
    simplify(loops);
    Pointer next = block.weights + (depth + prefetch.depth) * width;
    next = next + prefetch.tile * prefetch.depth * prefetch.share;
    sums = reduce(
        e, tile, loops, 0, 0, sums,
        [&](Index source, Index at, const Values &held) {
          if (tile.getPrefetch())
            e.prefetch(next + at * prefetch.share);
          Pointer weights = block.weights + depth * width + at * width;
          return update(
              held,
              [&](ArrayRef<Pointer> some) { return broadcast(some, source); },
              [&](int64_t column) { return weights + column * lanes * step; });
        });
  }
  if (together > 1)
    exchangeHalves(e, sums, columns);
  return sums;
}

void Tiler::store(const Values &sums, const Block &block,
                  function_ref<void(Index, Index, Lanes, Value)> body) const {
  int64_t columns = columnsOf(block), height = std::ssize(sums) / columns;
  auto storeRow = [&](Index row, function_ref<Value(int64_t)> sum) {
    for (int64_t column : llvm::seq(columns)) {
      Lanes active = lanesOf(block, column);
      e.when(0 < active.active, [&] {
        body(row, column * unit, active,
             narrow
                 ? e.foldLanes(sum(column), std::bind_front(&Emitter::add, &e))
                 : sum(column));
      });
    }
  };
  if (!tile.getRolled()) {
    for (int64_t row : llvm::seq(height))
      storeRow(row,
               [&](int64_t column) { return sums[row * columns + column]; });
    return;
  }
  Pointer kept = e.allocate(sumType, std::ssize(sums) * lanes);
  for (auto [number, sum] : llvm::enumerate(sums))
    e.store(sum, kept + int64_t(number) * lanes, lanes);
  e.loop(0, height, [&](Index row) {
    storeRow(row, [&](int64_t column) {
      return e.load(kept + (row * columns + column) * lanes, lanes);
    });
  });
}

void Tiler::fetchAhead(const Task &task, const Block &block,
                       const Access &tensor, const Indices &at,
                       size_t axis) const {
  // What memory delivers in about the time that it takes to answer.
  constexpr int64_t Distance = 4096;
  Dim bytes = tensor.stride(axis) * tile.getRows() * byteWidth(tensor.stored);
  if (task.isFar.is(0) || tensor.strides.back() != 1 || !bytes.isConstant() ||
      bytes.constant() > Distance)
    return;
  e.when(task.isFar & (block.first < 1), [&] {
    Pointer first = tensor.at(at).as(e.getI8Type()) + Distance;
    for (int64_t line = 0; line < bytes.constant(); line += Cpu::CacheLineBytes)
      e.prefetch(first + line);
  });
}

void Tiler::forEachBand(
    const Task &task, Index lines, Index longest, Index columns,
    function_ref<void(Index, Index, Index, Index)> body) const {
  // Tasks that split the pixels each read all the weights, and those that split
  // the columns each read all the pixels. They share the smaller of the two.
  Index pixels =
      task.wanted(e.indices(ArrayRef(kernel.domain).drop_back())).second;
  int64_t taps = kernel.op.getPacking().tapsFor(kernel.matrices());
  Index fewColumns = columns < task.parts;
  Index splitPixels = max(e.index(taps * outputs) <= pixels, fewColumns);
  Index bands = task.countBands(lines, longest, splitPixels);

  auto [begin, end] = task.share(bands * columns);
  Index firstBand = begin / columns;
  e.when(begin < end, [&] {
    e.loop(firstBand, ceilDiv(end, columns), [&](Index band) {
      Indices bounds{lines * band / bands, lines * (band + 1) / bands,
                     max(begin - band * columns, 0),
                     min(end - band * columns, columns)};
      if (columns.is(1))
        return body(bounds[0], bounds[1], 0, 1);
      body(bounds[0], bounds[1], bounds[2], bounds[3]);
    });
  });
}

} // namespace fusec::codegen
