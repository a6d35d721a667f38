// Operators that pool regions of an image into bins.
//
// Their terms are [channels, regions, rows of bins, a bin's rows, its columns,
// columns of bins]. With the channels first, a plane stays in cache for all the
// regions.
#include "Extents.h"
#include "Reductions.h"
#include "Sampling.h"

namespace fusec::importer {
namespace {

constexpr int64_t Indexed = GatherOp::Indexed, Rank = 6;
constexpr std::array<int64_t, 2> BinAxes{2, 5}, TermAxes{3, 4};
constexpr std::array<int64_t, 4> ImageAxes{Indexed, 0, Indexed, Indexed};

/// A bin along one axis: its number, and its region's two ends in the input.
struct Bin {
  Scalar number, low, high;
};

class Regions {
public:
  /// `corners` are [regions, 4], and `indices` name each region's image.
  Regions(Node &n, Value corners, Value indices, std::array<int64_t, 2> bins)
      : n(n), x(n["X"]), bins(bins), corners(n.widened(corners)),
        count(shapeOf(corners)[0]) {
    // The gather fails on an image that is not there.
    images = alongAxis(n,
                       n.gather(positions(n, shapeOf(x)[0]),
                                n.convert(indices, n.getI64Type()), 0),
                       1, Rank);
  }

  Dim extentOf(int64_t axis) const { return shapeOf(x)[2 + axis]; }

  /// A map over the bins along `axis`, and their `terms`.
  Value overBins(int64_t axis, Dim terms, function_ref<Scalar(Bin)> body) {
    Shape shape = {1, count, 1, 1, 1, 1};
    shape[TermAxes[axis]] = terms;
    shape[BinAxes[axis]] = bins[axis];
    auto corner = [&](int64_t column) {
      return alongAxis(n, sliceAlong(n, corners, 1, column, 1), 1, Rank);
    };
    return n.generate(shape, {corner(1 - axis), corner(3 - axis)},
                      [&](ArrayRef<Scalar> ends) {
                        Scalar number = n.index(BinAxes[axis]);
                        return body(
                            {number.to(ends[0].type()), ends[0], ends[1]});
                      });
  }

  /// The first pixel that a bin reads along an axis, and the end of those.
  using Span = function_ref<std::pair<Scalar, Scalar>(Bin, int64_t axis)>;
  /// A pixel's weight in a bin, along an axis.
  using Share = function_ref<Scalar(Bin, int64_t axis, Scalar pixel)>;

  /// Combines `term(pixel, its weight)` over the pixels of each bin. All bins
  /// have as many terms as the largest needs, with a weight of 0 for the rest,
  /// and kernels skip those that a whole region has no use for.
  Value overPixels(Span span, Share share, Combiner combiner,
                   function_ref<Scalar(Scalar, Scalar)> term) {
    auto inside = [&](Bin bin, int64_t axis) {
      auto [first, end] = span(bin, axis);
      auto cut = [&](Scalar at) {
        return clamp(at.to(n.getI64Type()), 0, n.extent(extentOf(axis)));
      };
      return std::pair(cut(first), cut(end));
    };
    Shape sides;
    SmallVector<Value> needed;
    for (int64_t axis : {0, 1}) {
      Value lengths = overBins(axis, 1, [&](Bin bin) {
        auto [first, end] = inside(bin, axis);
        return end - first;
      });
      needed.push_back(maxOf(n, lengths, BinAxes[axis]));
      Value longest = n.apply({maxOf(n, needed.back(), 1)},
                              [](Scalar most) { return maximum(most, 0); });
      sides.push_back(toExtent(n, longest, "pixels", extentOf(axis)));
    }
    n.requireAtMost(min(count, 1), shapeOf(x)[0], "input {} has no images", x);
    SmallVector<Value> pixels{images}, weights;
    for (int64_t axis : {0, 1}) {
      auto pixelOf = [&](Bin bin) {
        return inside(bin, axis).first + n.index(TermAxes[axis]);
      };
      pixels.push_back(overBins(axis, sides[axis], [&](Bin bin) {
        return minimum(pixelOf(bin), n.extent(extentOf(axis) - 1));
      }));
      weights.push_back(overBins(axis, sides[axis], [&](Bin bin) {
        Scalar pixel = pixelOf(bin);
        return select(pixel < inside(bin, axis).second,
                      share(bin, axis, pixel.to(bin.low.type())), 0);
      }));
    }
    Value terms = n.apply(
        {n.gatherAt(x, pixels, ImageAxes, {.inRange = true}), weights[0],
         weights[1]},
        [&](Scalar v, Scalar a, Scalar b) { return term(v.widened(), a * b); });
    Value totals = n.reduce(combiner, terms, TermAxes);
    totals.getDefiningOp<ReduceOp>().getLengthsMutable().assign(needed);
    return totals;
  }

  /// The node's result, from the total of each bin.
  Value finish(Value totals) {
    return n.reshape(
        n.transpose(n.convert(totals, elementOf(x)), {1, 0, 2, 3, 4, 5}),
        {count, shapeOf(x)[1], bins[0], bins[1]});
  }

  Node &n;
  Value x, images;
  std::array<int64_t, 2> bins;

private:
  Value corners;
  Dim count;
};

class RoiAligner {
public:
  RoiAligner(Node &n, const Regions &regions)
      : n(n), regions(regions), scale(n.real("spatial_scale", 1)),
        isShifted(n.opset() >= 16 &&
                  n.choice("coordinate_transformation_mode",
                           {"half_pixel", "output_half_pixel"}) ==
                      "half_pixel") {}

  Value run() {
    bool averages = n.choice("mode", {"avg", "max"}) == "avg";
    bool isAdaptive = n.integer("sampling_ratio", 0) == 0;
    if (isAdaptive && !averages)
      fail("mode 'max' is not supported with a sampling_ratio of 0\n"
           "  help: export the model with a fixed ratio, such as 2");
    return regions.finish(
        isAdaptive ? adaptive()
                   : fixed(positiveInteger(n, "sampling_ratio"), averages));
  }

private:
  /// Where a bin starts in the image, and its length.
  std::pair<Scalar, Scalar> locate(Bin bin, int64_t axis) const {
    Scalar start = bin.low * scale - 0.5 * isShifted;
    Scalar length = bin.high * scale - 0.5 * isShifted - start;
    length =
        (isShifted ? length : maximum(length, 1)) / double(regions.bins[axis]);
    return {start + bin.number * length, length};
  }

  /// Within a pixel of the image, a sample moves onto it. Others go out of
  /// every tap's reach.
  Scalar moveInside(Scalar place, int64_t axis) {
    Scalar extent = n.extent(regions.extentOf(axis)).to(place.type());
    Scalar isNear = (place >= -1) & (place <= extent);
    return select(isNear, clamp(place, 0, extent - 1), -2);
  }

  Value fixed(int64_t ratio, bool averages) {
    SmallVector<Value> places{regions.images};
    for (int64_t axis : {0, 1})
      places.push_back(regions.overBins(axis, ratio, [&](Bin bin) {
        auto [first, length] = locate(bin, axis);
        Scalar k = n.index(TermAxes[axis]).to(first.type());
        return moveInside(first + (k + 0.5) * length / double(ratio), axis);
      }));
    Value y = sample(n, regions.x, places, ImageAxes,
                     {.combiner = averages ? Combiner::Add : Combiner::Max});
    return (averages ? meanOf : maxOf)(n, n.widened(y), TermAxes);
  }

  /// A bin has ceil(length) samples along each axis. They lie over half a pixel
  /// apart if there are several, so at most four reach any one pixel.
  Value adaptive() {
    auto span = [&](Bin bin, int64_t axis) {
      auto [first, length] = locate(bin, axis);
      Scalar margin = 0.5 * length / maximum(ceil(length), 1);
      Scalar last = n.extent(regions.extentOf(axis) - 1).to(first.type());
      return std::pair(minimum(floor(first + margin), last),
                       maximum(floor(first + length - margin) + 2, 1));
    };
    auto share = [&](Bin bin, int64_t axis, Scalar pixel) {
      // Those four, and one to either side for the rounding of the first.
      constexpr int MostSamples = 6;
      auto [first, length] = locate(bin, axis);
      Scalar samples = ceil(length), sum = 0;
      Scalar k =
          maximum(floor((pixel - 1 - first) * samples / length - 0.5), 0);
      k = select(samples > 1, k, 0);
      for (int next = 0; next < MostSamples; ++next, k = k + 1) {
        Scalar place = moveInside(first + (k + 0.5) * length / samples, axis);
        sum = sum + select(k < samples, linearFilter(abs(place - pixel)), 0);
      }
      return sum / maximum(samples, 1);
    };
    return regions.overPixels(
        span, share, Combiner::Add, [](Scalar value, Scalar weight) {
          return select(equal(weight, 0), 0, value * weight);
        });
  }

  Node &n;
  Regions regions;
  double scale;
  bool isShifted;
};

/// The input `rois`, which must have `columns`.
Value roisOf(Node &n, int64_t columns) {
  n.requireRank("X", 4, 4);
  n.requireRank("rois", 2, 2);
  Shape shape = {shapeOf(n["rois"])[0], columns};
  return n.reshape(n.shaped("rois", shape), shape);
}

Results roiAlign(Node &n) {
  Value rois = roisOf(n, 4);
  Dim count = shapeOf(rois)[0];
  Regions regions(n, rois, n.reshape(n.shaped("batch_indices", count), count),
                  {positiveInteger(n, "output_height", 1),
                   positiveInteger(n, "output_width", 1)});
  return RoiAligner(n, regions).run();
}

Results maxRoiPool(Node &n) {
  Value rois = roisOf(n, 5);
  Integers bins = n.integers("pooled_shape");
  if (bins.size() != 2 || *llvm::min_element(bins) < 1)
    fail("pooled_shape {} must have 2 positive values", bins);
  Regions regions(n, sliceAlong(n, rois, 1, 1, 4), itemAlong(n, rois, 1, 0),
                  {bins[0], bins[1]});
  double scale = n.real("spatial_scale", 1);
  auto nearest = [&](Scalar corner) {
    Scalar at = corner * scale, size = floor(abs(at) + 0.5);
    return select(at < 0, -size, size);
  };
  auto span = [&](Bin bin, int64_t axis) {
    Scalar start = nearest(bin.low);
    Scalar size =
        maximum(nearest(bin.high) - start + 1, 1) / double(bins[axis]);
    return std::pair(start + floor(bin.number * size),
                     start + ceil((bin.number + 1) * size));
  };
  Value peaks = regions.overPixels(
      span, [](Bin, int64_t, Scalar pixel) { return Scalar(1).like(pixel); },
      Combiner::Max,
      [](Scalar value, Scalar weight) {
        return select(equal(weight, 0), -INFINITY, value);
      });
  // A bin without pixels gives 0.
  SmallVector<Value> hasPixels;
  for (int64_t axis : {0, 1})
    hasPixels.push_back(regions.overBins(axis, 1, [&](Bin bin) {
      auto [first, end] = span(bin, axis);
      Scalar extent = n.extent(regions.extentOf(axis)).to(first.type());
      return maximum(first, 0) < minimum(end, extent);
    }));
  return regions.finish(n.apply(
      {peaks, hasPixels[0], hasPixels[1]},
      [](Scalar v, Scalar a, Scalar b) { return select(a & b, v, 0); }));
}

constexpr Operator Table[] = {
    {"MaxRoiPool", "float X rois", maxRoiPool},
    {"RoiAlign", "float X rois, integer batch_indices", roiAlign},
};

} // namespace

ArrayRef<Operator> regionOperators() { return Table; }

} // namespace fusec::importer
