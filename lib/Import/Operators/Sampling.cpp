// Operators that read an image on a grid.
#include "Sampling.h"

namespace fusec::importer {
namespace {

/// The pixel that stands for position `i` of an axis and its padding.
Scalar pixelAt(Node &n, Scalar i, Dim extent, Sampler::Padding padding) {
  if (padding == Sampler::MirrorCentres || padding == Sampler::MirrorEdges) {
    bool onEdges = padding == Sampler::MirrorEdges;
    i = i.to(n.getF64Type());
    Scalar period =
        n.extent(max(2 * extent - 2 * !onEdges, 1)).to(n.getF64Type());
    Scalar phase = i - floor(i / period) * period;
    i = minimum(phase, period - phase - onEdges);
  }
  // Vectors convert only to 32 bits everywhere. NaN gives 0.
  Scalar pixel = select(i > 0, i, 0).to(n.getI32Type());
  return minimum(pixel.to(n.getI64Type()), n.extent(extent - 1));
}

/// One axis's share in a tap. Its weights are null if it has none.
struct Tap {
  Value pixels, weights;
};

SmallVector<Tap> tapsAlong(Node &n, Value places, Dim extent,
                           const Sampler &sampler) {
  if (!elementOf(places).isFloat())
    return {{places}};
  // Far enough out for any padding, and leaves room to count on.
  constexpr double Far = 0x1p40;
  SmallVector<Tap> taps;
  for (int64_t number : llvm::seq(sampler.taps)) {
    auto step = double(number - (sampler.taps == 4));
    auto baseOf = [&](Scalar place) {
      return sampler.taps == 1 ? roundEven(place) : floor(place);
    };
    auto locate = [&](Scalar place) {
      return pixelAt(n, baseOf(clamp(place, -Far, Far)) + step, extent,
                     sampler.padding);
    };
    auto weigh = [&](Scalar place) {
      place = clamp(place, -Far, Far);
      Scalar base = baseOf(place), distance = abs(step - (place - base));
      Scalar weight = sampler.taps == 1   ? Scalar(1).like(place)
                      : sampler.taps == 2 ? linearFilter(distance)
                                          : cubicFilter(distance, -0.75);
      if (sampler.padding != Sampler::Zeros)
        return weight;
      Scalar isOutside =
          (base < -step) | (base + step >= n.extent(extent).to(base.type()));
      return select(isOutside, 0, weight);
    };
    taps.push_back({n.apply({places}, locate), n.apply({places}, weigh)});
  }
  return taps;
}

Results gridSample(Node &n) {
  n.requireRank("X", 3);
  Value x = n["X"];
  Shape shape = shapeOf(x);
  int64_t rank = rankOf(x) - 2;
  n.requireRank("grid", rank + 2, rank + 2);
  Shape outputs = extentsOf(n["grid"], 1, rank + 1);
  Shape given = join({shape[0], outputs, Dim(rank)});
  Value grid = n.reshape(n.shaped("grid", given), given);
  grid = n.transpose(grid, frontFirst(rank + 1, rank + 2));
  Integers order = axesFrom(0, grid), axes(rank + 2, GatherOp::Indexed);
  std::swap(order[0], order[1]);
  grid = n.transpose(grid, order);
  axes[0] = 0;
  axes[1] = 1;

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
    Value unit = sliceAlong(n, grid, 1, rank - 1 - a, 1);
    places.push_back(n.apply({unit}, [&](Scalar u) {
      u = u.widened() + 1;
      Scalar extent = n.extent(shape[2 + a]).to(u.type());
      return aligns ? u * 0.5 * (extent - 1) : (u * extent - 1) * 0.5;
    }));
  }
  return sample(n, x, places, axes, sampler);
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

constexpr Operator Table[] = {
    {"AffineGrid", "float theta, integer size", affineGrid},
    {"GridSample", "any X, float grid", gridSample},
};

} // namespace

Scalar cubicFilter(Scalar d, double a) {
  Scalar near = ((a + 2) * d - (a + 3)) * d * d + 1;
  Scalar far = (((d - 5) * d + 8) * d - 4) * a;
  far = select(d >= 2, 0, far);
  return select(d <= 1, near, far);
}

Value sample(Node &n, Value x, ArrayRef<Value> places, ArrayRef<int64_t> axes,
             const Sampler &sampler) {
  SmallVector<SmallVector<Tap>> choices;
  int64_t count = 1;
  for (auto [axis, extent] : llvm::zip(axes, shapeOf(x)))
    if (axis == GatherOp::Indexed) {
      Value own = places[choices.size()];
      n.requireAtMost(elementOf(own).isFloat() ? 1
                                               : min(product(shapeOf(own)), 1),
                      extent, "input {} has no pixels", x);
      count *=
          std::ssize(choices.emplace_back(tapsAlong(n, own, extent, sampler)));
    }
  constexpr int64_t MostTaps = 256;
  if (count > MostTaps)
    fail("sampling {} axes at once in this mode is not supported",
         choices.size());

  Value total;
  for (int64_t number : llvm::seq(count)) {
    SmallVector<Value> pixels, inputs(1);
    // The digits of a tap's number go with the axes.
    int64_t unit = count;
    for (ArrayRef<Tap> taps : choices) {
      unit /= std::ssize(taps);
      const Tap &tap = taps[number / unit % taps.size()];
      pixels.push_back(tap.pixels);
      if (tap.weights)
        inputs.push_back(tap.weights);
    }
    inputs[0] = n.gatherAt(x, pixels, axes, {.inRange = true});
    Value term = n.applyToAll(inputs, [&](ArrayRef<Scalar> at) {
      Scalar value = at[0], weight = at[1];
      for (Scalar factor : at.drop_front(2))
        weight = weight * factor;
      if (sampler.taps > 1) {
        value = value.to(realType(value.type())).widened();
        value = value * weight.to(value.type());
      }
      // The padding is zero even next to an infinite pixel.
      return select(equal(weight, 0), 0, value);
    });
    total = !total ? term : n.apply({total, term}, [&](Scalar a, Scalar b) {
      return sampler.combiner == Combiner::Add
                 ? a + b
                 : select((b > a) | unequal(b, b), b, a);
    });
  }
  return n.convert(total, elementOf(x));
}

ArrayRef<Operator> samplingOperators() { return Table; }

} // namespace fusec::importer
