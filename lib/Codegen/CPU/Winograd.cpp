// 3x3 convolution as Y = A' [(G g G') * (B' d B)] A, summed over channels.
//
// A patch is m x m outputs, from n x n inputs, all a dilation apart, so that
// the patches of a dilated convolution interleave. For each band of patches, a
// task transforms the inputs into scratch. Then, for one block of output
// channels at a time, it runs the n*n matrix products and transforms their
// results back, with the epilogue. Nothing but the band's own data is ever
// stored.
#include "Staging.h"
#include "Tile.h"

#include "fusec/Graph/Winograd.h"

namespace fusec::codegen {
namespace {

using Polynomial = SmallVector<double, 4>;

/// The one-dimensional transforms, on vectors. The rows of +p and -p share
/// their even and their odd terms.
class Transforms {
public:
  Transforms(Emitter &e, const Winograd &shape) : e(e), pairs(shape.pairs) {}

  /// B'd. A point's row holds the polynomial that vanishes at all the others.
  Values input(ArrayRef<Value> d) const {
    Values rows{everySecond(vanishing(0), d)};
    for (double p : pairs) {
      Value even = everySecond(vanishing(p), d.drop_front(2));
      Value odd = everySecond(vanishing(p), d.drop_front(1));
      rows.append({addScaled(even, p, odd), addScaled(even, -p, odd)});
    }
    rows.push_back(everySecond(vanishing(0), d.drop_front(1)));
    return rows;
  }

  /// A'm. Row j holds the points' j-th powers.
  Values output(ArrayRef<Value> m) const {
    Values rows(2 * pairs.size());
    rows.front() = m.front();
    rows.back() = m.back();
    for (auto [pair, p] : llvm::enumerate(pairs)) {
      Value plus = m[2 * pair + 1], minus = m[2 * pair + 2];
      Values parts{addScaled(plus, 1, minus), addScaled(plus, -1, minus)};
      for (auto [j, row] : llvm::enumerate(rows))
        row = addScaled(row, std::pow(p, j), parts[j % 2]);
    }
    return rows;
  }

private:
  /// The product of (y - q*q) over the pairs other than `except`.
  Polynomial vanishing(double except) const {
    Polynomial product{1};
    for (double q : pairs) {
      if (q == except)
        continue;
      product.insert(product.begin(), 0);
      for (size_t i = 0; i + 1 < product.size(); ++i)
        product[i] -= q * q * product[i + 1];
    }
    return product;
  }

  /// The sum of weights[i] * values[2i]. The last weight is 1.
  Value everySecond(const Polynomial &weights, ArrayRef<Value> values) const {
    Value sum;
    for (size_t i = weights.size(); i-- > 0;)
      sum = addScaled(sum, weights[i], values[2 * i]);
    return sum;
  }

  /// sum + scale * value, where a null `sum` is zero.
  Value addScaled(Value sum, double exactScale, Value value) const {
    auto scale = float(exactScale);
    if (scale == 1)
      return sum ? arith::AddFOp::create(e, sum, value) : value;
    if (scale == -1 && sum)
      return arith::SubFOp::create(e, sum, value);
    Value factor = e.constant(e.getF32FloatAttr(scale), widthOf(value));
    return sum ? e.multiplyAdd(factor, value, sum)
               : arith::MulFOp::create(e, factor, value);
  }

  Emitter &e;
  ArrayRef<double> pairs;
};

class WinogradEmitter {
public:
  WinogradEmitter(WinogradAttr schedule, const Kernel &kernel, const Task &task)
      : schedule(schedule), kernel(kernel), task(task), e(kernel.e),
        shape(schedule.getSize()), transforms(e, shape),
        window(cast<ConvOp>(kernel.anchor).getWindow()),
        source(shapeOf(kernel.anchor->getOperand(0))), m(shape.outputs()),
        n(shape.inputs()), lanes(schedule.getTile().getLanes()),
        height(schedule.getTile().getRows()),
        width(schedule.getTile().getWidth()),
        channels(source.back().constant()),
        depth(roundUp(channels, lanes).constant()),
        tiler(kernel, schedule.getTile()) {
    for (size_t axis : {0, 1, 2}) {
      auto [first, count] =
          task.wantedAlong(axis, e.index(kernel.domain[axis]));
      starts.push_back(first);
      ends.push_back(first + count);
      patchAxes.push_back(axis ? shape.patches(count, dilation(axis)) : count);
    }
  }

  Dim emit() {
    int64_t tiles = llvm::divideCeilSigned(schedule.getBand(), height),
            used = 0;
    auto allocate = [&](int64_t floats) {
      return task.scratch.as(e.getF32Type()) +
             std::exchange(used, used + floats);
    };
    inputs = allocate(tiles * height * inputStride());
    products = allocate(tiles * height * productStride());
    halfway = allocate(n * n * lanes);
    border = allocate(n * n * depth).as(kernel.operand(0).at({}).element);

    Index patches = product(patchAxes);
    tiler.forEachBand(
        task, ceilDiv(patches, height), tiles, e.index(tiler.blockCount()),
        [&](Index firstTile, Index endTile, Index firstBlock, Index endBlock) {
          Index first = firstTile * height,
                end = min(endTile * height, patches);
          forEachPatch(first, end, [&](Index patch, const Indices &corner) {
            transformInput(corner, inputs + patch * inputStride());
          });
          e.loop(firstBlock, endBlock, [&](Index number) {
            tiler.withBlock({/*group=*/0}, number, [&](const Block &block) {
              multiply(block, end - first,
                       streamsOf(first, end, number - firstBlock,
                                 endBlock - number));
              forEachPatch(first, end, [&](Index patch, const Indices &corner) {
                transformOutput(products + patch * productStride(), corner,
                                block);
              });
            });
          });
        });
    return used * int64_t(sizeof(float));
  }

private:
  // A spare cache line keeps the patches from sharing cache sets.
  static constexpr int64_t Spare = Cpu::CacheLineBytes / sizeof(float);
  int64_t inputStride() const { return n * n * depth + Spare; }
  int64_t productStride() const { return n * n * width + Spare; }

  int64_t dilation(size_t axis) const { return window[axis - 1].dilation; }
  Index cornerOf(Index patch, size_t axis) const {
    int64_t apart = dilation(axis);
    Index start = starts[axis] + patch / apart * (m * apart);
    return start + patch % apart;
  }

  /// `body(number within the band, coordinates of its first output)`.
  void forEachPatch(Index first, Index end,
                    function_ref<void(Index, const Indices &)> body) {
    const Indices &extents = patchAxes;
    e.forEachStretch(
        first, end, extents, [&](Indices line, Index from, Index to) {
          Index before = (line[0] * extents[1] + line[1]) * extents[2] - first;
          Index top = cornerOf(line[1], 1);
          e.loop(from, to, [&](Index x) {
            Index number = before + x;
            body(number, {starts[0] + line[0], top, cornerOf(x, 2)});
          });
        });
  }

  void transformInput(const Indices &corner, Pointer to) {
    // A patch that overhangs the image, or whose channels lie apart, is first
    // copied, with its zeros.
    const Access &input = kernel.operand(0);
    SmallVector<StagedAxis> box;
    Index inside = input.stride(3) == 1;
    int64_t pitch =
        input.stride(2) * dilation(2) == channels ? channels : depth;
    for (size_t axis : {1, 2}) {
      Index first = corner[axis] - e.index(window[axis - 1].before);
      Index extent = e.index(source[axis]);
      // The lines after those that a turn needs hold anything.
      if (task.lines && axis == 1)
        extent = min(extent, e.tapAt(window[0], ends[1], 2));
      for (Index test : {0 <= first, first + (n - 1) * dilation(axis) < extent})
        inside = inside & test;
      box.push_back({.extent = n,
                     .first = first,
                     .available = extent,
                     .stride = axis == 1 ? n * pitch : pitch,
                     .sourceStride = input.stride(axis),
                     .step = dilation(axis)});
    }
    box.push_back({.extent = channels,
                   .available = channels,
                   .stride = 1,
                   .sourceStride = input.stride(3),
                   .isWhole = true});
    e.when(inside < 1, [&] {
      stage(e, box, border, input.at(corner[0]), lanes, kernel.zeroPoint());
    });
    Value direct = input.at({corner[0], box[0].first, box[1].first}).address;
    Pointer from = e.pointer(
        LLVM::SelectOp::create(e, e.condition(inside), direct, border.address),
        border.element);
    auto strideOf = [&](size_t axis) {
      return select(inside, e.index(input.stride(axis) * dilation(axis)),
                    e.index(box[axis - 1].stride));
    };
    Index lineStride = strideOf(1), pixelStride = strideOf(2);

    e.coverWithVectors(channels, lanes, [&](Index channel, Lanes active) {
      e.loop(0, n, [&](Index y) {
        Pointer line = from + (y * lineStride + channel);
        fetchNextPatch(line + n * pixelStride, pixelStride, channel);
        save(transforms.input(
                 load(line, pixelStride, active, kernel.zeroPoint())),
             halfway + y * lanes, n * lanes);
      });
      e.loop(0, n, [&](Index x) {
        Values column =
            transforms.input(load(halfway + x * (n * lanes), lanes, lanes));
        save(column, to + (x * depth + channel), n * depth);
      });
    });
  }

  /// For the `m` pixels by which one line of the next patch goes on. The
  /// processor does not foresee a patch's jumps between lines.
  void fetchNextPatch(Pointer first, Index stride, Index channel) {
    int64_t perLine = Cpu::CacheLineBytes / byteWidth(first.element);
    e.when(perLine <= lanes ? 1 : channel % perLine < 1, [&] {
      for (int64_t pixel : llvm::seq(m))
        e.prefetch(first + pixel * stride, /*level=*/1);
    });
  }

  /// The start of some lines of a tensor, whose pixels follow each other.
  struct Stream {
    Pointer first;
    Index lineBytes, isWanted;
    int64_t lines, pixelBytes;
  };

  /// What the transforms will touch next: the results of patches [first, end),
  /// and the source of those after them. From memory, one patch ahead would be
  /// too late.
  SmallVector<Stream> streamsOf(Index first, Index end, Index blocksBefore,
                                Index blocksLeft) {
    SmallVector<Stream> streams;
    auto add = [&](const Access &access, Index patch, Index before,
                   int64_t lines, Index isWanted) {
      Dim pixel = access.stride(2);
      if (task.isFar.is(0) || access.stride(3) != 1 || !pixel.isConstant() ||
          pixel.constant() <= 0)
        return;
      Indices at = delinearize(patch, patchAxes);
      Pointer corner = access.at(
          {starts[0] + at[0], cornerOf(at[1], 1) - before, cornerOf(at[2], 2)});
      int64_t bytes = byteWidth(access.stored);
      streams.push_back({corner.as(e.getI8Type()),
                         e.index(access.stride(1) * dilation(1) * bytes),
                         task.isFar & isWanted, lines,
                         pixel.constant() * bytes});
    };
    add(kernel.operand(0), end, e.index(window[0].before), n, blocksLeft < 2);
    add(kernel.result(), first, 0, m, blocksBefore < 1);
    return streams;
  }

  /// Each of the n*n products of `tiles` fetches its share.
  void prefetch(const Stream &stream, Index point, Index tile, Index tiles) {
    int64_t bytes = llvm::divideCeilSigned(height * m * stream.pixelBytes, n);
    Index line = point / n, piece = point % n * tiles + tile;
    Pointer from = stream.first + line * stream.lineBytes;
    e.when(stream.isWanted & (line < stream.lines), [&] {
      e.loop(0, bytes, Cpu::CacheLineBytes,
             [&](Index at) { e.prefetch(from + (piece * bytes + at)); });
    });
  }

  void multiply(const Block &block, Index patches, ArrayRef<Stream> streams) {
    Index tiles = ceilDiv(patches, height);
    Index share = tiler.prefetchShare(tiles);
    e.loop(0, n * n, [&](Index point) {
      e.loop(0, tiles, [&](Index tile) {
        for (const Stream &stream : streams)
          prefetch(stream, point, tile, tiles);
        // Rows past the end multiply whatever scratch holds, and are never
        // read.
        Pointer top =
            inputs + (tile * (height * inputStride()) + point * depth);
        SmallVector<Pointer> rows;
        for (int64_t row : llvm::seq(height))
          rows.push_back(top + row * inputStride());
        Pointer first =
            products + (tile * (height * productStride()) + point * width);
        Values sums =
            tiler.multiply(rows, block, point * channels, {{channels, 1, 1}},
                           {tile, share, channels});
        tiler.store(
            sums, block, [&](Index row, Index channel, Lanes, Value sum) {
              e.store(sum, first + (row * productStride() + channel), lanes);
            });
      });
    });
  }

  void transformOutput(Pointer from, const Indices &corner,
                       const Block &block) {
    auto count = [&](size_t axis) {
      if (isMultiple(kernel.domain[axis], m * dilation(axis)) &&
          !(task.lines && axis == 1))
        return Index(m);
      // A corner lies less than a dilation beyond the end.
      return min(ceilDiv(ends[axis] - corner[axis], dilation(axis)), m);
    };
    Index lines = count(1), pixels = count(2);
    e.forEachVector(0, block.count, lanes, [&](Index channel, Lanes active) {
      e.loop(0, n, [&](Index x) {
        Values column = transforms.output(
            load(from + (x * width + channel), n * width, lanes));
        save(column, halfway + x * lanes, n * lanes);
      });
      e.loop(0, lines, [&](Index y) {
        Values line =
            transforms.output(load(halfway + y * (n * lanes), lanes, lanes));
        if (const Access &result = kernel.result(); result.stride(3) == 1)
          fetchNextPatch(
              result.at({corner[0], corner[1] + y * dilation(1),
                         corner[2] + m * dilation(2), block.first + channel}),
              e.index(result.stride(2) * dilation(2)), channel);
        for (auto [x, value] : llvm::enumerate(line))
          e.when(x == 0 && dilation(2) == 1 ? 1 : int64_t(x) < pixels, [&] {
            kernel.finish(
                {{corner[0], corner[1] + y * dilation(1),
                  corner[2] + int64_t(x) * dilation(2), block.first + channel},
                 active},
                kernel.sumType().isFloat() ? value : nearestInteger(value));
          });
      });
    });
  }

  Value nearestInteger(Value real) {
    Value half = math::CopySignOp::create(
        e, e.constant(e.getF32FloatAttr(0.5), lanes), real);
    return arith::FPToSIOp::create(e, e.widen(kernel.sumType(), lanes),
                                   e.add(real, half));
  }

  Values load(Pointer from, Index stride, Lanes active, Pointer zero = {}) {
    return llvm::map_to_vector<12>(llvm::seq(n), [&](int64_t i) {
      return loadFactors(e, e.getF32Type(), from + i * stride, zero, active);
    });
  }

  void save(const Values &values, Pointer to, int64_t stride) {
    for (auto [i, value] : llvm::enumerate(values))
      e.store(value, to + int64_t(i) * stride, lanes);
  }

  WinogradAttr schedule;
  const Kernel &kernel;
  const Task &task;
  Emitter &e;
  Winograd shape;
  Transforms transforms;
  Window window;
  Shape source;
  /// A tile is `height` patches by `width` channels. `depth` is `channels` in
  /// whole vectors.
  int64_t m, n, lanes, height, width, channels, depth;
  /// The box of pixels that is wanted, and its patches along each axis.
  Indices starts, ends, patchAxes;
  Tiler tiler;
  /// [patch, point, depth], [patch, point, width], one vector of one patch
  /// between a transform's two passes, and one overhanging patch.
  Pointer inputs, products, halfway, border;
};

} // namespace

template <>
Dim emit(WinogradAttr schedule, const Kernel &kernel, const Task &task) {
  return WinogradEmitter(schedule, kernel, task).emit();
}

} // namespace fusec::codegen
