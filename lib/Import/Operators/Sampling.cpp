// Operators that read an image on a grid, or in regions.
#include "Sampling.h"

#include "Reductions.h"

namespace fusec::importer {
namespace {

/// The pixel that stands for position `i` of an axis and its padding.
Scalar pixelAt(Scalar i, Scalar extent, Sampler::Padding padding) {
  if (padding == Sampler::Zeros || padding == Sampler::Border)
    return clamp(i, 0, extent - 1);
  bool onEdges = padding == Sampler::MirrorEdges;
  Scalar period = onEdges ? extent * 2 : extent * 2 - 2;
  Scalar phase = modulo(i, period);
  return minimum(phase, period - phase - onEdges);
}

/// One axis's share in a tap.
struct Tap {
  Scalar pixel, weight;
};

Tap tapAt(Scalar place, Scalar number, Scalar extent, const Sampler &sampler) {
  // Far enough out for any padding, and leaves room to count on in integers.
  constexpr double Far = 0x1p40;
  place = clamp(place, -Far, Far);
  Scalar base = sampler.taps == 1 ? roundEven(place) : floor(place);
  Scalar step = number - (sampler.taps == 4);
  Scalar distance = abs(step.to(place.type()) - (place - base));
  Scalar weight = sampler.taps == 1   ? Scalar(1).like(place)
                  : sampler.taps == 2 ? linearFilter(distance)
                                      : cubicFilter(distance, -0.75);
  Scalar position = base.to(step.type()) + step;
  Scalar pixel = pixelAt(position, extent, sampler.padding);
  if (sampler.padding == Sampler::Zeros)
    weight = select(equal(pixel, position), weight, 0);
  return {pixel, weight};
}

Results gridSample(Node &n) {
  n.requireRank("X", 3);
  Value x = n["X"];
  Shape shape = shapeOf(x);
  int64_t rank = rankOf(x) - 2;
  n.requireRank("grid", rank + 2, rank + 2);
  Shape outputs = extentsOf(n["grid"], 1, rank + 1);
  Value grid = n.reshape(n.shaped("grid", join({shape[0], outputs, Dim(rank)})),
                         {shape[0], product(outputs), rank});

  bool aligns = n.flag("align_corners");
  StringRef mode =
      n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  StringRef padding =
      n.choice("padding_mode", {"zeros", "border", "reflection"});
  Sampler sampler{.taps = mode == "nearest"         ? 1
                          : mode.ends_with("cubic") ? 4
                                                    : 2,
                  .padding = padding == "zeros"    ? Sampler::Zeros
                             : padding == "border" ? Sampler::Border
                             : aligns              ? Sampler::MirrorCentres
                                                   : Sampler::MirrorEdges};
  SmallVector<Value> places;
  for (int64_t a = 0; a < rank; ++a) {
    // The grid names the last axis first.
    Value unit = sliceAlong(n, grid, 2, rank - 1 - a, 1);
    Value place = n.apply({unit}, [&](Scalar u) {
      u = u.widened() + 1;
      Scalar extent = n.extent(shape[2 + a]).to(u.type());
      return aligns ? u * 0.5 * (extent - 1) : (u * extent - 1) * 0.5;
    });
    places.push_back(n.reshape(place, extentsOf(grid, 0, 2)));
  }
  Value y = sample(n, x, places, sampler);
  return n.channelsFirst(n.reshape(y, join({shape[0], outputs, shape[1]})));
}

/// grid[n, z, y, x] = theta[n] * (x, y, z, 1), with x, y and z from -1 to 1.
Results affineGrid(Node &n) {
  Shape size = n.dims("size");
  int64_t rank = std::ssize(size) - 2;
  if (rank != 2 && rank != 3)
    fail("size {} must have 4 or 5 values", size);
  for (Dim extent : size)
    n.requireAtMost(0, extent, "size {} has a negative extent", size);
  bool aligns = n.flag("align_corners");
  Value theta = n.reshape(n.shaped("theta", {size[0], rank, rank + 1}),
                          {size[0], rank, rank + 1});
  Shape shape = join({size[0], ArrayRef(size).drop_front(2), Dim(rank)});
  SmallVector<Value> columns;
  for (int64_t j = 0; j <= rank; ++j)
    columns.push_back(
        n.broadcast(n.reshape(sliceAlong(n, theta, 2, j, 1),
                              join({size[0], Shape(rank, 1), Dim(rank)})),
                    shape));
  return n.applyToAll(columns, [&](ArrayRef<Scalar> column) {
    Scalar sum = column.back().widened();
    for (int64_t j = 0; j < rank; ++j) {
      Scalar i = n.index(rank - j).to(sum.type());
      Scalar extent = n.extent(shape[rank - j]).to(sum.type());
      Scalar along =
          aligns ? i * 2 / maximum(extent - 1, 1) : (i * 2 + 1) / extent;
      sum = sum + column[j].widened() * (along - 1);
    }
    return sum.to(elementOf(theta));
  });
}

class RoiAligner {
public:
  explicit RoiAligner(Node &n)
      : n(n), x(n["X"]), count(shapeOf(n["rois"])[0]),
        bins{positiveInteger(n, "output_height", 1),
             positiveInteger(n, "output_width", 1)},
        scale(n.real("spatial_scale", 1)) {
    rois = n.widened(n.reshape(n.shaped("rois", {count, 4}), {count, 4}));
    Value indices = n.reshape(n.shaped("batch_indices", {count}), {count});
    // The gather fails on an image that is not there.
    images = n.gather(positions(n, shapeOf(x)[0]),
                      n.convert(indices, n.getI64Type()), 0);
    isShifted = n.opset() >= 16 &&
                n.choice("coordinate_transformation_mode",
                         {"half_pixel", "output_half_pixel"}) == "half_pixel";
  }

  Value run() {
    bool averages = n.choice("mode", {"avg", "max"}) == "avg";
    bool isAdaptive = n.integer("sampling_ratio", 0) == 0;
    if (isAdaptive && !averages)
      fail("mode 'max' is not supported with a sampling_ratio of 0\n"
           "  help: export the model with a fixed ratio, such as 2");
    Value y = isAdaptive
                  ? adaptive()
                  : fixed(positiveInteger(n, "sampling_ratio"), averages);
    return n.channelsFirst(n.convert(y, elementOf(x)));
  }

private:
  /// A map over `shape`, whose first axis counts the regions. The body gets
  /// where the region starts along `axis`, and the length of its bins.
  Value overRegions(int64_t axis, ArrayRef<Dim> shape,
                    function_ref<Scalar(Scalar, Scalar)> body) {
    auto corner = [&](int64_t column) {
      Value values = sliceAlong(n, rois, 1, column, 1);
      return n.broadcast(alongAxis(n, values, 0, std::ssize(shape)), shape);
    };
    return n.apply(
        {corner(1 - axis), corner(3 - axis)}, [&](Scalar low, Scalar high) {
          Scalar start = low * scale - 0.5 * isShifted;
          Scalar length = high * scale - 0.5 * isShifted - start;
          return body(start, (isShifted ? length : maximum(length, 1)) /
                                 double(bins[axis]));
        });
  }

  /// Within a pixel of the image, a sample moves onto it. Others go out of
  /// every tap's reach.
  Scalar moveInside(Scalar place, int64_t axis) {
    Scalar extent = n.extent(shapeOf(x)[2 + axis]).to(place.type());
    Scalar isNear = (place >= -1) & (place <= extent);
    return select(isNear, clamp(place, 0, extent - 1), -2);
  }

  Value fixed(int64_t ratio, bool averages) {
    Shape shape = {count, bins[0], bins[1], ratio, ratio};
    Dim samples = product(ArrayRef(shape).drop_front());
    SmallVector<Value> places;
    for (int64_t axis : {0, 1}) {
      Value place = overRegions(axis, shape, [&](Scalar start, Scalar bin) {
        Scalar first = start + n.index(1 + axis).to(bin.type()) * bin;
        Scalar k = n.index(3 + axis).to(bin.type());
        return moveInside(first + (k + 0.5) * bin / double(ratio), axis);
      });
      places.push_back(n.reshape(place, {count, samples}));
    }
    Value y = sample(n, n.widened(x), places,
                     {.combiner = averages ? Combiner::Add : Combiner::Max,
                      .images = images});
    Dim channels = shapeOf(x)[1];
    y = n.reshape(y, {count, bins[0], bins[1], ratio * ratio, channels});
    return n.reshape((averages ? meanOf : maxOf)(n, y, 3),
                     {count, bins[0], bins[1], channels});
  }

  /// [regions, bins, extent]: each pixel's share in each bin, along one axis. A
  /// bin has ceil(length) samples, which lie over half a pixel apart if there
  /// are several, so only a few reach any one pixel.
  Value shares(int64_t axis) {
    constexpr int MostSamples = 6;
    Shape shape = {count, bins[axis], shapeOf(x)[2 + axis]};
    return overRegions(axis, shape, [&](Scalar start, Scalar bin) {
      Scalar first = start + n.index(1).to(bin.type()) * bin;
      Scalar pixel = n.index(2).to(bin.type()), samples = ceil(bin);
      Scalar k = maximum(floor((pixel - 1 - first) * samples / bin - 0.5), 0);
      k = select(samples > 1, k, 0);
      Scalar sum = 0;
      for (int next = 0; next < MostSamples; ++next, k = k + 1) {
        Scalar place = moveInside(first + (k + 0.5) * bin / samples, axis);
        sum = sum + select(k < samples, linearFilter(abs(place - pixel)), 0);
      }
      return sum / maximum(samples, 1);
    });
  }

  /// The number of samples depends on the data, but a bin's mean is the product
  /// of its rows' shares, the image, and its columns' shares.
  Value adaptive() {
    Shape s = shapeOf(x);
    Value rows =
        n.apply({withUnitAxis(n, shares(0), 2), alongAxis(n, images, 0, 4),
                 alongAxis(n, positions(n, s[0]), 2, 4)},
                [](Scalar share, Scalar wanted, Scalar image) {
                  return select(equal(wanted, image), share, 0);
                });
    Value strips = n.contract(
        n.reshape(rows, {count * bins[0], s[0] * s[2]}),
        n.reshape(n.channelsLast(n.widened(x)), {s[0] * s[2], s[3] * s[1]}));
    return n.contract(withUnitAxis(n, shares(1), 1),
                      n.reshape(strips, {count, bins[0], s[3], s[1]}));
  }

  Node &n;
  Value x, rois, images;
  Dim count;
  std::array<int64_t, 2> bins;
  double scale;
  bool isShifted;
};

Results roiAlign(Node &n) {
  n.requireRank("X", 4, 4);
  n.requireRank("rois", 2, 2);
  return RoiAligner(n).run();
}

/// Each bin's maximum over its rows, and then over its columns.
Results maxRoiPool(Node &n) {
  n.requireRank("X", 4, 4);
  n.requireRank("rois", 2, 2);
  Dim count = shapeOf(n["rois"])[0];
  Value rois = n.widened(n.reshape(n.shaped("rois", {count, 5}), {count, 5}));
  auto column = [&](int64_t j) { return sliceAlong(n, rois, 1, j, 1); };
  Integers bins = n.integers("pooled_shape");
  if (bins.size() != 2 || *llvm::min_element(bins) < 1)
    fail("pooled_shape {} must have 2 positive values", bins);
  double scale = n.real("spatial_scale", 1);
  auto nearest = [&](Scalar corner) {
    Scalar at = corner * scale, size = floor(abs(at) + 0.5);
    return select(at < 0, -size, size);
  };

  Value images = n.convert(n.reshape(column(0), count), n.getI64Type());
  Value y = n.gather(n["X"], images, 0), hasPixels;
  for (int64_t a : {0, 1}) {
    Shape shape = {count, 1, 1, 1, 1};
    shape[2 + a] = bins[a];
    shape[3 + a] = shapeOf(y)[2 + a];
    Value inBin = n.apply(
        {n.broadcast(alongAxis(n, column(2 - a), 0, 5), shape),
         alongAxis(n, column(4 - a), 0, 5)},
        [&](Scalar low, Scalar high) {
          Scalar start = nearest(low), bin = n.index(2 + a).to(low.type());
          Scalar size = maximum(nearest(high) - start + 1, 1) / double(bins[a]);
          Scalar at = n.index(3 + a).to(low.type()) - start;
          return (at >= floor(bin * size)) & (at < ceil((bin + 1) * size));
        });
    auto peaks = [&](Value x) {
      Shape kept = shapeOf(x);
      kept.erase(kept.begin() + 3 + a);
      return n.reshape(maxOf(n, x, 3 + a), kept);
    };
    y = peaks(
        n.apply({withUnitAxis(n, y, 2 + a), inBin}, [](Scalar v, Scalar isIn) {
          return select(isIn, v, -INFINITY);
        }));
    Value any = peaks(n.convert(inBin, n.getIntegerType(8, false)));
    hasPixels = a ? n.apply({hasPixels, any}, std::bit_and()) : any;
  }
  return n.apply({y, hasPixels},
                 [](Scalar v, Scalar any) { return select(!any, 0, v); });
}

constexpr Operator Table[] = {
    {"AffineGrid", "float theta, integer size", affineGrid},
    {"GridSample", "any X, float grid", gridSample},
    {"MaxRoiPool", "float X rois", maxRoiPool},
    {"RoiAlign", "float X rois, integer batch_indices", roiAlign},
};

} // namespace

Scalar cubicFilter(Scalar d, double a) {
  Scalar near = ((a + 2) * d - (a + 3)) * d * d + 1;
  Scalar far = (((d - 5) * d + 8) * d - 4) * a;
  far = select(d >= 2, 0, far);
  return select(d <= 1, near, far);
}

Value sample(Node &n, Value x, ArrayRef<Value> places, const Sampler &sampler) {
  Shape extents = extentsOf(x, 2), rows = shapeOf(places[0]);
  Dim taps = 1, channels = shapeOf(x)[1];
  for (Dim extent : extents) {
    n.requireAtMost(1, extent, "input {} has no pixels", x);
    taps = taps * sampler.taps;
  }
  Shape shape = join({rows, taps});
  checkSize(shape, n.getI64Type());
  Value images = sampler.images ? sampler.images : positions(n, rows[0]);
  SmallVector<Value> inputs = {n.broadcast(alongAxis(n, images, 0, 3), shape)};
  for (Value place : places)
    inputs.push_back(withUnitAxis(n, place, 2));

  // The digits of a tap's number, in base `sampler.taps`, go with the axes.
  auto combinedTap = [&](ArrayRef<Scalar> at) {
    Tap all{at[0], 1};
    Scalar number = n.index(2);
    for (auto [place, extent] : llvm::zip(at.drop_front(), extents)) {
      Scalar digit = number % double(sampler.taps);
      Tap tap = tapAt(place, digit, n.extent(extent), sampler);
      all = {all.pixel * n.extent(extent) + tap.pixel, all.weight * tap.weight};
      number = number / double(sampler.taps);
    }
    return all;
  };
  Value pixels = n.applyToAll(
      inputs, [&](ArrayRef<Scalar> at) { return combinedTap(at).pixel; });
  Value weights = n.applyToAll(
      inputs, [&](ArrayRef<Scalar> at) { return combinedTap(at).weight; });

  Value table = n.reshape(n.channelsLast(x),
                          {shapeOf(x)[0] * product(extents), channels});
  Value terms =
      n.apply({n.gather(table, pixels, 0), withUnitAxis(n, weights, 3)},
              [&](Scalar value, Scalar weight) {
                if (sampler.taps > 1) {
                  value = value.to(realType(value.type()));
                  value = value * weight.to(value.type());
                }
                // The padding is zero even next to an infinite pixel.
                return select(equal(weight, 0), 0, value);
              });
  if (sampler.taps > 1)
    terms = n.convert(n.reduce(sampler.combiner, terms, 2), elementOf(x));
  return n.reshape(terms, join({rows, channels}));
}

ArrayRef<Operator> samplingOperators() { return Table; }

} // namespace fusec::importer
