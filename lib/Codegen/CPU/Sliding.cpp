// Pools and depthwise convolutions, with the lanes along the channels.
//
// Pixels whose taps all lie inside their line go in tiles that share loads. The
// few at its ends go one by one. Both leave out taps by shortening their loops,
// so nothing is padded or copied. In a line that is spread, all go one by one.
#include "Emitters.h"

#include <map>

namespace fusec::codegen {
namespace {

class SlidingEmitter {
public:
  SlidingEmitter(SlidingAttr schedule, const Kernel &kernel)
      : schedule(schedule), kernel(kernel), e(kernel.e),
        pool(dyn_cast<WindowOp>(kernel.anchor)),
        window(cast<LocalOp>(kernel.anchor).getWindow()),
        source(shapeOf(kernel.anchor->getOperand(0))),
        sumType(widen(elementOf(kernel.anchor->getResult(0)))) {}

  void emit(const Task &task) {
    ArrayRef<Dim> pixels = ArrayRef(kernel.domain).drop_back();
    const WindowAxis &axis = window.back();
    int64_t rows = schedule.getPixels();
    auto inner = axis.inside(source.end()[-2]);
    Index innerBegin = e.index(inner.first), innerEnd = e.index(inner.second);

    auto [skipped, count] = task.wanted(e.indices(pixels));
    auto [begin, end] = task.share(count);
    begin = skipped + begin;
    e.forEachStretch(
        begin, skipped + end, e.indices(pixels),
        [&](const Indices &line, Index first, Index last) {
          Index from = max(first, innerBegin);
          Index tiled = min(last, innerEnd) - from;
          tiled = axis.spread > 1 ? 0 : select(tiled < rows, 0, tiled);
          // The last tile steps back to overlap the one before it.
          e.loop(0, tiled, rows, [&](Index x) {
            emitPixels(line, from + min(x, tiled - rows), rows, false);
          });
          e.loop(first, last - tiled, [&](Index x) {
            emitPixels(line, select(x < from, x, x + tiled), 1, true);
          });
        });
  }

private:
  /// All channels of `count` pixels from `x` on.
  void emitPixels(const Indices &line, Index x, int64_t count, bool atEdge) {
    Indices at = line;
    at.append({x, 0});
    int64_t width =
        schedule.getLanes() * (atEdge ? schedule.getEdgeVectors() : 1);
    e.coverWithVectors(source.back(), width, [&](Index channel, Lanes lanes) {
      at.back() = channel;
      Combiner combiner = pool ? pool.getCombiner() : Combiner::Add;
      Values sums(count, identity(e, combiner, sumType, width));
      sums = accumulate({at, lanes}, {}, sums, atEdge);
      for (auto [pixel, sum] : llvm::enumerate(sums)) {
        Indices to = at;
        to.end()[-2] = x + int64_t(pixel);
        kernel.finish({to, lanes}, sum);
      }
    });
  }

  /// Adds to `sums` the taps that start with the coordinates `tap`.
  Values accumulate(const Position &at, const Indices &tap, Values sums,
                    bool atEdge) {
    size_t a = tap.size();
    if (a == window.size())
      return {step(sums[0], load(at, tap, 0), weight(at, tap))};
    const WindowAxis &axis = window[a];
    Indices inner = tap;
    inner.push_back(0);

    if (a + 1 == window.size() && !atEdge) {
      // Source pixel by source pixel, so that each is loaded once and dies
      // soon.
      std::map<int64_t, SmallVector<std::pair<size_t, int64_t>>> readers;
      for (int64_t k : llvm::seq(axis.size))
        for (size_t pixel : llvm::seq(sums.size()))
          readers[int64_t(pixel) * axis.stride + k * axis.dilation]
              .emplace_back(pixel, k);
      Values weights(axis.size);
      for (const auto &[offset, uses] : readers) {
        inner.back() = 0;
        Value value = load(at, inner, offset);
        for (auto [pixel, k] : uses) {
          inner.back() = k;
          if (!weights[k])
            weights[k] = weight(at, inner);
          sums[pixel] = step(sums[pixel], value, weights[k]);
        }
      }
      return sums;
    }

    auto [first, end] = tapsAt(e.tapAt(axis, at.coordinates[a + 1]), a);
    return e.loop(first, end, axis.spread, sums,
                  [&](Index k, const Values &carried) {
                    inner.back() = k;
                    return accumulate(at, inner, carried, atEdge);
                  });
  }

  /// The taps [first, second), a spread apart, that meet the source along
  /// spatial axis `a` if tap 0 lies at `start`.
  std::pair<Index, Index> tapsAt(Index start, size_t a) {
    const WindowAxis &axis = window[a];
    Index first = 0, end = axis.size;
    if (axis.spread > 1)
      first = ceilDiv(max(start, 0), axis.spread) * axis.spread - start;
    else if (axis.before != 0)
      first = ceilDiv(max(0 - start, 0), axis.dilation);
    Index extent = e.index((source[a + 1] - 1) * axis.spread + 1);
    if (axis.after != 0)
      end = min(end, ceilDiv(max(extent - start, 0), axis.dilation));
    return {first, end};
  }

  Value load(const Position &at, const Indices &tap, int64_t pixelsOn) {
    Indices from = at.coordinates;
    for (auto [a, k] : llvm::enumerate(tap))
      from[a + 1] = e.tapAt(window[a], from[a + 1], k) / window[a].spread;
    const Access &input = kernel.operand(0);
    if (input.pixels) {
      from.end()[-2] = from.end()[-2] + pixelsOn;
      return e.convert(input.load({from, at.lanes}), sumType);
    }
    Pointer first = input.at(from);
    return loadFactors(
        e, sumType, first + e.index(input.stride(window.size()) * pixelsOn),
        kernel.zeroPoint(), at.lanes, e.index(input.stride(window.size() + 1)));
  }

  Value weight(const Position &at, Indices tap) {
    tap.append({0, at.coordinates.back()});
    if (pool)
      return {};
    const Access &weights = kernel.operand(1);
    return e.loadAs(sumType, weights.at(tap), at.lanes,
                    e.index(weights.strides.back()));
  }

  Value step(Value sum, Value value, Value weight) {
    return pool ? combine(e, pool.getCombiner(), sumType, sum, value)
                : e.multiplyAdd(value, weight, sum);
  }

  SlidingAttr schedule;
  const Kernel &kernel;
  Emitter &e;
  WindowOp pool;
  Window window;
  Shape source;
  Type sumType;
};

} // namespace

template <>
Dim emit(SlidingAttr schedule, const Kernel &kernel, const Task &task) {
  SlidingEmitter(schedule, kernel).emit(task);
  return 0;
}

} // namespace fusec::codegen
