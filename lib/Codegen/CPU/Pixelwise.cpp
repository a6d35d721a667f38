// Pools and convolutions of few channels, with the lanes along a line.
//
// A task copies what a band of lines needs of one group into scratch, with its
// padding: [phase, other spatial axes..., channel, pixel]. A phase is a
// position within the line's stride, so every tap reads neighbouring pixels.
#include "Emitters.h"
#include "Staging.h"

namespace fusec::codegen {
namespace {

class PixelwiseEmitter {
public:
  PixelwiseEmitter(PixelwiseAttr schedule, const Kernel &kernel,
                   const Task &task)
      : schedule(schedule), kernel(kernel), task(task), e(kernel.e),
        pool(dyn_cast<WindowOp>(kernel.anchor)),
        window(cast<LocalOp>(kernel.anchor).getWindow()), along(window.back()),
        source(shapeOf(kernel.anchor->getOperand(0))),
        channels(pool ? 1 : kernel.matrices().channels().constant()),
        outputs(pool ? 1 : kernel.matrices().columns.constant()),
        lanes(schedule.getLanes()),
        combiner(pool ? pool.getCombiner() : Combiner::Add),
        planes(task.scratch.as(e.getF32Type())), pieces(window.size() + 1, 1) {
    pieces.end()[-2] = window.size() > 1 ? schedule.getLines() : 1;
    pieces.back() = schedule.getStrip();
    pitch =
        roundUp(lengthFor(schedule.getStrip()).constant(), lanes).constant();
    phaseStride = pitch * channels;
    for (size_t a = window.size() - 1; a-- > 0;) {
      strides.insert(strides.begin(), phaseStride);
      phaseStride *= window[a].reach(pieces[a + 1]);
    }
  }

  Dim emit() {
    Indices firsts, counts, extents;
    for (auto [axis, piece] : llvm::enumerate(pieces)) {
      auto [first, count] =
          task.wantedAlong(axis, e.index(kernel.domain[axis]));
      firsts.push_back(first);
      counts.push_back(count);
      extents.push_back(ceilDiv(count, piece));
    }
    extents.push_back(e.index(floorDiv(kernel.domain.back(), outputs)));
    auto [begin, end] = task.share(product(extents));
    e.loop(begin, end, [&](Index number) {
      Indices corner = delinearize(number, extents), size;
      Index group = corner.pop_back_val();
      for (auto [at, first, count, piece] :
           llvm::zip(corner, firsts, counts, pieces)) {
        size.push_back(piece == 1 ? 1 : min(count - at * piece, piece));
        at = first + at * piece;
      }
      e.loop(0, phases(),
             [&](Index phase) { stagePhase(corner, size, group, phase); });
      bool hasLines = window.size() > 1;
      e.loop(0, hasLines ? size.end()[-2] : 1, [&](Index line) {
        Indices at = corner;
        at.end()[-2] = at.end()[-2] + line;
        Pointer row =
            planes +
            line * (hasLines ? strides.back() * window.end()[-2].stride : 0);
        e.loop(0, size.back(), lanes * schedule.getVectors(), [&](Index x) {
          at.back() = corner.back() + x;
          emitTile(row + x, at, size.back() - x, group);
        });
      });
    });
    return phases() * phaseStride * byteWidth(planes.element);
  }

private:
  int64_t phases() const { return std::min(along.stride, along.span()); }
  /// Of one phase's row, for that many outputs.
  Index lengthFor(Index pixels) const {
    return pixels + (along.span() - 1) / along.stride;
  }

  void stagePhase(const Indices &corner, const Indices &size, Index group,
                  Index phase) {
    size_t last = window.size();
    SmallVector<StagedAxis> box;
    for (auto [a, stride] : llvm::enumerate(strides))
      box.push_back({.extent = window[a].reach(size[a + 1]),
                     .first = e.tapAt(window[a], corner[a + 1]),
                     .available = e.index(source[a + 1]),
                     .stride = stride});
    box.push_back({.extent = channels,
                   .first = group * channels,
                   .stride = pitch,
                   .isWhole = true});
    box.push_back({.extent = lengthFor(size[last]),
                   .first = e.tapAt(along, corner[last]) + phase,
                   .available = e.index(source[last]),
                   .stride = 1,
                   .step = along.stride});
    const Access &input = kernel.operand(0);
    auto load = [&](Indices from, Lanes active) {
      std::swap(from.back(), from.end()[-2]);
      from.insert(from.begin(), corner[0]);
      return e.loadAs(planes.element, input.at(from), active,
                      e.index(input.stride(last) * along.stride));
    };
    stage(e, box, planes + phase * phaseStride, lanes, load, combiner);
  }

  /// The first of `count` pixels from `at` on, whose first tap is at `first`.
  void emitTile(Pointer first, Indices at, Index count, Index group) {
    int64_t vectors = schedule.getVectors();
    Values sums(vectors * outputs,
                identity(e, combiner, planes.element, lanes));
    sums = accumulate(first, {}, group, sums);
    // One copy of the epilogue serves all whole vectors.
    Pointer kept = e.allocate(planes.element, std::ssize(sums) * lanes);
    for (auto [number, sum] : llvm::enumerate(sums))
      e.store(sum, kept + int64_t(number) * lanes, lanes);
    Index start = at.back();
    at.push_back(0);
    e.forEachVector(
        0, min(count, vectors * lanes), lanes, [&](Index x, Lanes active) {
          e.loop(0, outputs, [&](Index output) {
            at.end()[-2] = start + x;
            at.back() = group * outputs + output;
            kernel.finish({at, active, /*trailing=*/1},
                          e.load(kept + (x * outputs + output * lanes), lanes));
          });
        });
  }

  /// Adds to `sums` the taps that start with the coordinates `tap`.
  Values accumulate(Pointer first, Indices tap, Index group,
                    const Values &sums) {
    size_t a = tap.size();
    tap.push_back(0);
    if (a + 1 < window.size())
      return e.loop(0, window[a].size, 1, sums, [&](Index k, const Values &t) {
        tap.back() = k;
        return accumulate(first + k * (window[a].dilation * strides[a]), tap,
                          group, t);
      });
    return e.loop(0, channels, 1, sums, [&](Index channel, const Values &t) {
      auto step = [&](Index k, const Values &carried) {
        Index reach = k * along.dilation;
        Index offset =
            reach % along.stride * phaseStride + reach / along.stride;
        Indices weight = tap;
        weight.back() = k;
        weight.append({channel, group * outputs});
        return addTap(first + (channel * pitch + offset), weight, carried);
      };
      if (along.size > MostUnrolledTaps)
        return e.loop(0, along.size, 1, t, step);
      Values next = t;
      for (int64_t k : llvm::seq(along.size))
        next = step(k, next);
      return next;
    });
  }

  Values addTap(Pointer pixels, const Indices &weight, Values sums) {
    Values weights;
    for (int64_t output : llvm::seq(pool ? 0 : outputs)) {
      const Access &filter = kernel.operand(1);
      Pointer from =
          filter.at(weight) + e.index(filter.strides.back() * output);
      weights.push_back(e.loadAs(planes.element, from, lanes, 0));
    }
    for (int64_t vector : llvm::seq(schedule.getVectors())) {
      Value x = e.load(pixels + vector * lanes, lanes);
      Value *sum = &sums[vector * outputs];
      if (pool)
        *sum = combine(e, combiner, planes.element, *sum, x);
      for (auto [output, factor] : llvm::enumerate(weights))
        sum[output] = e.multiplyAdd(x, factor, sum[output]);
    }
    return sums;
  }

  /// A loop over so few would cost as much as they do.
  static constexpr int64_t MostUnrolledTaps = 5;

  PixelwiseAttr schedule;
  const Kernel &kernel;
  const Task &task;
  Emitter &e;
  WindowOp pool;
  Window window;
  WindowAxis along;
  Shape source;
  /// `channels` and `outputs` are those of one group.
  int64_t channels, outputs, lanes;
  Combiner combiner;
  Pointer planes;
  /// How much a band has of each axis but the channels.
  SmallVector<int64_t> pieces;
  /// In the planes: of a channel, a phase, and each other spatial axis.
  int64_t pitch = 0, phaseStride = 0;
  SmallVector<int64_t> strides;
};

} // namespace

template <>
Dim emit(PixelwiseAttr schedule, const Kernel &kernel, const Task &task) {
  return PixelwiseEmitter(schedule, kernel, task).emit();
}

} // namespace fusec::codegen
