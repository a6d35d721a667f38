// The gradient of a convolution's weights. A line is one position of the batch
// and of all spatial axes but the last.
#include "Blocking.h"

namespace fusec::codegen {
namespace {

/// What one tap reads for some pixels of a line, as pixels by channels. Only
/// the pixels [begin, end) meet the source.
struct TapRead {
  Matrix source;
  Index begin, end;
};

/// For `count` pixels from `pixel` on. `tap` ends with the first channel.
TapRead readOf(const Kernel &kernel, const Indices &pixel, Index count,
               const Indices &tap) {
  Emitter &e = kernel.e;
  auto op = cast<CorrelateOp>(kernel.anchor);
  Window window = op.getWindow();
  Indices extents = e.indices(shapeOf(op.getSource())), at{pixel[0]};
  for (auto [a, axis] : llvm::enumerate(window)) {
    at.push_back(e.tapAt(axis, pixel[a + 1], tap[a]));
    if (a + 1 < window.size())
      for (Index test : {0 <= at.back(), at.back() < extents[a + 1]})
        count = count * test;
  }
  size_t last = window.size();
  int64_t stride = window.back().stride;
  auto [begin, end] = StagedAxis{.extent = count,
                                 .first = at.back(),
                                 .available = extents[last],
                                 .step = stride}
                          .present();
  at.push_back(tap.back());
  const Access &input = kernel.operand(0);
  return {{input.at(at), e.index(input.stride(last) * stride),
           e.index(input.stride(last + 1))},
          begin,
          end};
}

/// One product for each group. Its rows are taps and input channels, and its
/// steps are pixels: a strip holds what those taps read for those pixels.
class Correlation : public BlockedProduct {
public:
  Correlation(CorrelationAttr schedule, const Kernel &kernel, const Matrices &m)
      : BlockedProduct(kernel, {m.productAxes, m.rows(), m.depth(), m.columns},
                       schedule.getTile(), schedule.getBand(),
                       schedule.getBlocking()),
        pixels(m.depthAxes), rowAxes(e.indices(m.rowAxes)) {}

private:
  /// Covers `steps` with stretches of the last of `axes`:
  /// `body(coordinates of the first, their steps)`.
  void forEachLine(Range steps, ArrayRef<Dim> axes,
                   function_ref<void(const Indices &, Range)> body) {
    e.when(0 < steps.count, [&] {
      Indices bounds = e.indices(axes);
      e.forEachStretch(steps.first, steps.first + steps.count, bounds,
                       [&](Indices at, Index first, Index end) {
                         at.push_back(first);
                         body(at, {linearize(at, bounds), end - first});
                       });
    });
  }

  Matrix left(const Indices &group, Range rows, Range steps) override {
    forEachLine(steps, pixels, [&](const Indices &pixel, Range line) {
      Pointer top = strip + (line.first - steps.first) * stripPitch;
      // In ascending order, since each tap spills into the next one's place.
      e.forEachStretch(rows.first, rows.first + rows.count, rowAxes,
                       [&](Indices tap, Index first, Index end) {
                         tap.push_back(first);
                         Pointer to =
                             top + (linearize(tap, rowAxes) - rows.first);
                         tap.back() = group[0] * rowAxes.back() + first;
                         stageTap(pixel, line.count, tap, end - first, to);
                       });
    });
    return {strip, 1, stripPitch};
  }

  /// What `count` pixels of one line read of `channels` channels. `tap` ends
  /// with the first of those.
  void stageTap(const Indices &pixel, Index count, const Indices &tap,
                Index channels, Pointer to) {
    auto [line, begin, end] = readOf(kernel, pixel, count, tap);
    e.loop(0, count - (end - begin), [&](Index absent) {
      Index step = select(absent < begin, absent, absent + (end - begin));
      e.loop(0, channels, lanes, [&](Index channel) {
        Value zero = e.zero(tiler.leftType, lanes);
        e.store(zero, to + (step * stripPitch + channel), lanes);
      });
    });
    stageRows(e, line.from(begin, 0), end - begin, channels,
              to + begin * stripPitch, stripPitch, lanes);
  }

  void forEachRight(const Indices &group, Range steps,
                    function_ref<void(const Matrix &, Range)> body) override {
    const Access &factors = kernel.operand(1);
    // Lines that run on into each other count as one.
    Shape axes = pixels;
    size_t last = axes.size() - 1;
    for (size_t outer = last; outer-- > 0;) {
      if (axes[outer] != 1 && !factors.runsOn(outer, last, axes[last]))
        break;
      axes[last] = axes[last] * std::exchange(axes[outer], 1);
    }
    forEachLine(steps, axes, [&](Indices at, Range line) {
      at.push_back(group[0] * e.index(extents.columns));
      body({factors.at(at), e.index(factors.stride(last)),
            e.index(factors.stride(last + 1))},
           line);
    });
  }

  Indices coordinates(const Indices &group, Index row, Index column) override {
    Indices at = delinearize(row, rowAxes);
    at.push_back(group[0] * e.index(extents.columns) + column);
    return at;
  }

  Shape pixels;
  Indices rowAxes;
};

} // namespace

template <>
Dim emit(CorrelationAttr schedule, const Kernel &kernel, const Task &task) {
  return Correlation(schedule, kernel, kernel.matrices()).emit(task);
}

/// With the lanes along the channels, a block of them at a time. Each line's
/// sums are added to the taps' totals, which wait in scratch.
template <>
Dim emit(ChannelwiseAttr schedule, const Kernel &kernel, const Task &task) {
  Emitter &e = kernel.e;
  const Access &factors = kernel.operand(1);
  Shape lines = shapeOf(kernel.anchor->getOperand(1));
  Dim channels = lines.pop_back_val(), length = lines.pop_back_val();
  ArrayRef<Dim> tapAxes = ArrayRef(kernel.domain).drop_back(2);
  int64_t lanes = schedule.getLanes(), taps = product(tapAxes).constant();
  int64_t width = schedule.getVectors() * lanes;
  Pointer totals = task.scratch.as(e.getF32Type());

  auto addLine = [&](Indices pixel, Index number, const Block &block) {
    pixel.push_back(0);
    Indices tap = delinearize(number, e.indices(tapAxes));
    tap.push_back(block.first);
    TapRead read = readOf(kernel, pixel, e.index(length), tap);
    pixel.push_back(block.first);
    Matrix line{factors.at(pixel), e.index(factors.stride(lines.size())),
                e.index(factors.stride(lines.size() + 1))};
    Values sums(ceilDiv(block.count, lanes).constant(),
                e.zero(e.getF32Type(), lanes));
    sums = e.loop(read.begin, read.end, 1, sums, [&](Index x, Values carried) {
      for (auto [vector, sum] : llvm::enumerate(carried)) {
        int64_t channel = int64_t(vector) * lanes;
        auto load = [&](const Matrix &from) {
          return e.loadAs(e.getF32Type(), from.from(x, channel).first,
                          {lanes, min(block.count - channel, lanes)},
                          from.columnStride);
        };
        Value factor = load(line);
        sum = e.multiplyAdd(load(read.source), factor, sum);
      }
      return carried;
    });
    for (auto [vector, sum] : llvm::enumerate(sums)) {
      Pointer total = totals + (number * width + int64_t(vector) * lanes);
      e.store(arith::AddFOp::create(e, sum, e.load(total, lanes)), total,
              lanes);
    }
  };

  auto emitBlock = [&](const Block &block) {
    e.loop(0, taps * width, lanes, [&](Index at) {
      Value zero = e.zero(e.getF32Type(), lanes);
      e.store(zero, totals + at, lanes);
    });
    e.loop(0, e.index(product(lines)), [&](Index line) {
      Indices pixel = delinearize(line, e.indices(lines));
      e.loop(0, taps, [&](Index number) { addLine(pixel, number, block); });
    });
    e.loop(0, taps, [&](Index number) {
      e.forEachVector(0, block.count, lanes, [&](Index channel, Lanes active) {
        Indices at = delinearize(number, e.indices(tapAxes));
        at.append({0, block.first + channel});
        kernel.finish({at, active},
                      e.load(totals + (number * width + channel), lanes));
      });
    });
  };
  auto [begin, end] = task.share(e.index(ceilDiv(channels, width)));
  e.loop(begin, end, [&](Index number) {
    withBlock(e, channels, width, {}, number, emitBlock);
  });
  return taps * width * int64_t(sizeof(float));
}

} // namespace fusec::codegen
