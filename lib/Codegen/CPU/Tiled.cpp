// Dense, grouped and transposed convolution, of any spatial rank.
//
// A line is one position of the batch and the first spatial axis. For each band
// of lines, a task copies the source that it needs into scratch with its
// padding, and lists where each pixel's taps start. Tiles then run down that
// list with no test for edges, and with no waste at the end of a line. Lines
// that are longer than a band are cut into strips along the second spatial
// axis.
#include "../Common/Phases.h"
#include "Staging.h"
#include "Tile.h"

#include "fusec/abi.h"

namespace fusec::codegen {
namespace {

class ConvEmitter {
public:
  ConvEmitter(TiledAttr schedule, const Kernel &kernel, const Task &task)
      : schedule(schedule), kernel(kernel), task(task), e(kernel.e),
        op(cast<ConvOp>(kernel.anchor)), source(shapeOf(op.getSource())),
        weights(shapeOf(op.getWeights())), groups(int64_t(op.getGroups())),
        channels(kernel.matrices().channels().constant()),
        outputs(kernel.matrices().columns.constant()),
        height(schedule.getTile().getRows()), tiler(kernel, schedule.getTile()),
        step(tiler.instruction.depth),
        joined(kernel.op.getPacking().getJoined()) {
    isStaged = !tiler.readsInPlace();
    for (auto [a, axis] : llvm::enumerate(op.getWindow())) {
      axes.emplace_back(axis, kernel.domain[a + 1]);
      lineShape.push_back(axes.back().steps);
      isStaged |= axis.spread > 1 || axis.isPadded();
    }
    lineShape.erase(lineShape.begin());
    if (!lineShape.empty()) {
      // A strip has twice the least lines, since they cost it no more room.
      Dim bands = floorDiv(product(lineShape) * schedule.getLeastLines(),
                           schedule.getBand());
      strips = max(2 * bands - 1, 1);
      lineShape[0] = ceilDiv(lineShape[0], strips);
    }
    if (!kernel.matrices().isTransposed)
      pixelAxis = kernel.pixelAxis();
    for (size_t axis : llvm::seq(source.size()))
      strides.push_back(kernel.operand(0).stride(axis));
    if (isStaged)
      layOutStage();
  }

  Dim emit() {
    const PhasedAxis &top = axes.front();
    Dim lines = source[0] * top.steps, linePixels = product(lineShape);
    Dim longest = min(max(floorDiv(schedule.getBand(), linePixels),
                          schedule.getLeastLines() * min(strips, 2)),
                      lines);
    Dim listBytes =
        roundUp((longest * linePixels + std::max(height, ListedAtOnce)) *
                    entryLength() * int64_t(sizeof(int64_t)),
                FUSEC_WORKSPACE_ALIGNMENT);
    list = task.scratch.as(e.getI64Type());
    pixels = isStaged ? (task.scratch + e.index(listBytes)).as(tiler.leftType)
                      : kernel.operand(0).at({});

    Indices columns{groups, e.index(tiler.blockCount())};
    for (const PhasedAxis &axis : axes)
      columns.push_back(axis.spread());
    auto [skipped, wanted] =
        task.wanted(e.indices({source[0], top.steps}), top.spread());
    Index length = axes.size() > 1 ? e.index(axes[1].steps) : 1;
    Index width = strips == 1 ? length : e.index(lineShape[0]);
    Indices pieces{strips == 1 ? 1 : ceilDiv(length, max(width, 1)),
                   product(columns)};
    tiler.forEachBand(
        task, wanted, e.index(longest), product(pieces),
        [&](Index firstLine, Index endLine, Index firstPiece, Index endPiece) {
          firstLine = skipped + firstLine;
          Index first = firstLine * e.index(linePixels);
          auto emitStrip = [&](const Indices &number, Index from, Index to) {
            Index left = number[0] * width;
            strip = {left, strips == 1 ? length : min(left + width, length)};
            Index count = prepareBand(firstLine, skipped + endLine);
            e.loop(from, to, [&](Index column) {
              emitColumn(delinearize(column, columns), first, count);
            });
          };
          e.forEachStretch(firstPiece, endPiece, pieces, emitStrip);
        });

    if (!isStaged)
      return listBytes;
    // Each further image in a band brings its own overhang.
    Dim images = min(ceilDiv(longest - 1, top.steps), source[0] - 1);
    Dim staged = top.span(longest) +
                 images * std::max<int64_t>(top.reach - top.stride, 0);
    // The last step may read past the last channel.
    return listBytes +
           (staged * strides[1] + step - 1) * byteWidth(tiler.leftType);
  }

private:
  /// A first layer has so few products that one at a time would be felt.
  static constexpr int64_t ListedAtOnce = 4;

  /// Channels stay behind the pixels, unless the source keeps them apart: then
  /// copying is faster if the stage does too, as is converting an image. But a
  /// step reads neighbours.
  void layOutStage() {
    size_t last = source.size() - 1;
    stageOrder = llvm::to_vector(llvm::seq<size_t>(1, source.size()));
    if (step == 1 && last > 2 &&
        (kernel.operand(0).pixels ||
         (strides[last] != 1 && strides[last - 1] == 1)))
      std::rotate(stageOrder.begin() + 1, stageOrder.end() - 1,
                  stageOrder.end());
    Dim stride = 1;
    for (size_t axis : llvm::reverse(stageOrder)) {
      strides[axis] = stride;
      stride = stride * stagedExtent(axis);
    }
  }

  Dim stagedExtent(size_t axis) const {
    if (axis > axes.size())
      return source[axis];
    return axes[axis - 1].span(axis > 1 ? lineShape[axis - 2] : axes[0].steps);
  }

  /// An entry of the list is the offset of a pixel's first tap, followed by its
  /// coordinates unless the epilogue can do with its number. That follows from
  /// the entry's own, unless there are strips.
  int64_t entryLength() const {
    return !pixelAxis ? int64_t(source.size()) : strips == 1 ? 1 : 2;
  }

  /// Stages and lists the lines [first, end). Returns how many pixels they
  /// have.
  Index prepareBand(Index first, Index end) {
    const PhasedAxis &top = axes.front();
    Index lines = e.index(top.steps), firstImage = first / lines;
    Values cursors = e.loop(
        firstImage, ceilDiv(end, lines), 1, {e.value(0), e.value(0)},
        [&](Index image, const Values &carried) {
          Index listed = e.index(carried[0]), staged = e.index(carried[1]);
          Index from = max(first - image * lines, 0);
          Index to = min(end - image * lines, lines);
          Index origin = isStaged
                             ? staged - from * e.index(strides[1] * top.stride)
                             : image * e.index(strides[0]);
          if (isStaged && axes.size() > 1)
            origin =
                origin - strip.first * e.index(strides[2] * axes[1].stride);
          listed = listPixels({image}, from, to, origin, listed);
          if (isStaged)
            staged = staged + stageLines(image, from, to, pixels + staged);
          return Values{e.value(listed), e.value(staged)};
        });

    // The last tile's spare rows compute the last pixel again.
    Index count = e.index(cursors[0]);
    e.loop(count * entryLength(), (count + height - 1) * entryLength(),
           [&](Index at) {
             Value value = e.load(list + (at - entryLength()));
             e.store(value, list + at);
           });
    return count;
  }

  /// Lists steps [from, to) of the axis after `outer`, and all of the rest.
  Index listPixels(const Indices &outer, Index from, Index to, Index offset,
                   Index listed) {
    size_t a = outer.size() - 1;
    Index apart = e.index(strides[a + 1] * axes[a].stride);
    Indices at = outer;
    at.push_back(from);
    if (a + 1 == axes.size()) {
      listRun(at, to - from, offset + from * apart, apart, listed);
      return listed + (to - from);
    }
    std::pair<Index, Index> inner =
        a ? std::pair(Index(0), e.index(axes[a + 1].steps)) : strip;
    return e.index(e.loop(
        from, to, 1, {e.value(listed)}, [&](Index q, const Values &next) {
          at.back() = q;
          return Values{
              e.value(listPixels(at, inner.first, inner.second,
                                 offset + q * apart, e.index(next[0])))};
        })[0]);
  }

  /// Lists `count` neighbouring pixels from `at` on, and up to ListedAtOnce - 1
  /// that don't exist.
  void listRun(Indices at, Index count, Index offset, Index apart,
               Index listed) {
    int64_t length = entryLength(), lanes = ListedAtOnce * length;
    if (pixelAxis)
      at[0] = linearize(at, e.indices(kernel.domain));
    at.insert(at.begin(), offset);
    Indices steps(length);
    steps.back() = 1;
    steps.front() = apart;
    auto vectorOf = [&](function_ref<Index(int64_t, int64_t)> field) {
      Values fields;
      for (int64_t lane : llvm::seq(lanes))
        fields.push_back(e.value(field(lane / length, lane % length)));
      return e.vectorOf(fields);
    };
    Value first = vectorOf([&](int64_t, int64_t f) { return at[f]; }),
          ramp = vectorOf([&](int64_t n, int64_t f) { return steps[f] * n; }),
          step = vectorOf(
              [&](int64_t, int64_t f) { return steps[f] * ListedAtOnce; });
    e.loop(listed, listed + count, ListedAtOnce, {e.add(first, ramp)},
           [&](Index entry, const Values &entries) {
             e.store(entries[0], list + entry * length, lanes);
             return Values{e.add(entries[0], step)};
           });
  }

  /// Copies what lines [from, to) of `image` read. Returns the elements
  /// written.
  Index stageLines(Index image, Index from, Index to, Pointer destination) {
    const Access &input = kernel.operand(0);
    SmallVector<StagedAxis> box;
    for (size_t axis : stageOrder) {
      Dim lowest = axis > axes.size() ? 0 : axes[axis - 1].lowest;
      bool isCut = axis == 2 && strips != 1;
      Index left = isCut ? strip.first * axes[1].stride : 0;
      box.push_back({.extent = e.index(stagedExtent(axis)),
                     .first = e.index(lowest) + left,
                     .available = e.index(source[axis]),
                     .stride = strides[axis],
                     .sourceStride = input.stride(axis),
                     .isWhole = axis > 1 && !isCut && lowest == 0 &&
                                stagedExtent(axis) == source[axis]});
    }
    box[0].extent = axes[0].span(to - from);
    box[0].first = box[0].first + from * axes[0].stride;
    auto decode = [&](const Indices &staged, Lanes lanes) {
      Position at{Indices(source.size(), image), lanes,
                  source.size() - 1 - stageOrder.back()};
      for (auto [axis, coordinate] : llvm::zip(stageOrder, staged))
        at.coordinates[axis] = coordinate;
      return input.load(at);
    };
    int64_t lanes = schedule.getTile().getLanes();
    if (input.pixels)
      stage(e, box, destination, lanes, decode);
    else
      stage(e, box, destination, input.at(image), lanes, kernel.zeroPoint());
    return box[0].extent * e.index(strides[1]);
  }

  /// One group, block and phase of the `count` pixels from number `first` on.
  void emitColumn(const Indices &column, Index first, Index count) {
    Index group = column[0];
    ArrayRef<Index> phase = ArrayRef(column).drop_front(2);
    Index start = group * e.index(strides.back() * channels), depth;
    SmallVector<Reduction> loops;
    // The rows of weights for all taps from spatial axis `a` on.
    auto depthFrom = [&](size_t a) {
      int64_t taps =
          product(ArrayRef(weights).drop_back(2).drop_front(a)).constant();
      return taps / joined * roundUp(channels * joined, step).constant();
    };
    for (auto [a, axis, r] : llvm::enumerate(axes, phase)) {
      Index tapDepth = depthFrom(a + 1);
      start = start + axis.lookup(r, &PhasedAxis::Phase::offset) *
                          e.index(strides[a + 1]);
      depth = depth + axis.lookup(r, &PhasedAxis::Phase::tap) * tapDepth;
      loops.push_back({axis.lookup(r, &PhasedAxis::Phase::taps),
                       e.index(strides[a + 1] * axis.sourceStep),
                       tapDepth * axis.tapStep});
    }
    if (joined > 1)
      loops.pop_back();
    loops.push_back(
        {channels * joined, step > 1 ? 1 : e.index(strides.back()), 1});
    // A few planes that lie an unknown distance apart would each take
    // registers.
    if (!loops.back().sourceStep.isConstant() && axes.back().spread() == 1 &&
        weights.end()[-3].constant() > channels)
      std::swap(loops.back(), loops.end()[-2]);

    Index share = tiler.prefetchShare(ceilDiv(count, height));
    Index blockDepth = depthFrom(0);
    tiler.withBlock({group}, column[1], [&](const Block &block) {
      e.loop(0, count, height, [&](Index tile) {
        auto entry = [&](Index row) {
          return list + (tile + row) * entryLength();
        };
        auto pixelOf = [&](Index row) {
          Indices at(source.size());
          at[*pixelAxis] = strips == 1 ? first + min(tile + row, count - 1)
                                       : e.loadIndex(entry(row) + 1);
          return at;
        };
        if (pixelAxis)
          tiler.fetchAhead(task, block, kernel.result(), pixelOf(0),
                           *pixelAxis);
        SmallVector<Pointer> rows;
        for (int64_t row : llvm::seq(height)) {
          Pointer base = pixels + start;
          rows.push_back(base + e.loadIndex(entry(row)));
        }
        Values sums = tiler.multiply(rows, block, depth, loops,
                                     {tile / height, share, blockDepth});
        tiler.store(
            sums, block,
            [&](Index row, Index channel, Lanes lanes, Value value) {
              Position at{pixelAxis ? pixelOf(row) : Indices(source.size()),
                          lanes};
              at.coordinates.back() = group * outputs + block.first + channel;
              pixelAxis ? kernel.finish(at, value)
                        : finishListed(entry(row), phase, at, value);
            });
      });
    });
  }

  void finishListed(Pointer entry, ArrayRef<Index> phase, Position at,
                    Value value) {
    at.coordinates[0] = e.loadIndex(entry + 1);
    Index exists = 1;
    for (auto [a, axis, r] : llvm::enumerate(axes, phase)) {
      Index &coordinate = at.coordinates[a + 1];
      coordinate = e.loadIndex(entry + int64_t(a + 2)) * axis.spread() + r;
      if (Dim extent = kernel.domain[a + 1];
          axis.steps * axis.spread() != extent)
        exists = exists & (coordinate < e.index(extent));
    }
    e.when(exists, [&] { kernel.finish(at, value); });
  }

  TiledAttr schedule;
  const Kernel &kernel;
  const Task &task;
  Emitter &e;
  ConvOp op;
  Shape source, weights;
  /// `channels` and `outputs` are those of one group.
  int64_t groups, channels, outputs, height;
  Tiler tiler;
  /// The instruction's depth, and the packing's joined taps.
  int64_t step, joined;
  SmallVector<PhasedAxis, 3> axes;
  /// The steps of a line, within one of its `strips`.
  Shape lineShape;
  Dim strips = 1;
  /// The steps [first, second) of the one that is being emitted.
  std::pair<Index, Index> strip;
  std::optional<size_t> pixelAxis;

  /// Tiles read `pixels`, with `strides`: the stage, or else the source itself.
  bool isStaged;
  SmallVector<size_t> stageOrder;
  Shape strides;
  Pointer pixels, list;
};

} // namespace

template <>
Dim emit(TiledAttr schedule, const Kernel &kernel, const Task &task) {
  return ConvEmitter(schedule, kernel, task).emit();
}

} // namespace fusec::codegen
