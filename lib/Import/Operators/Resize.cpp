// Resize and Upsample, as gathers along one axis after another.
#include "Extents.h"
#include "Sampling.h"

namespace fusec::importer {
namespace {

struct ResizedAxis {
  int64_t axis;
  Dim from, to;
  Real scale;
  /// The part that `tf_crop_and_resize` takes, from 0 to 1.
  std::array<Real, 2> crop{Dim(0), Dim(1)};
  /// Scalars that take the place of those three, where they have no formula.
  enum Setting : uint8_t { Scale, CropStart, CropEnd };
  std::array<Value, 3> settings = {};

  bool isCropped() const {
    return settings[CropStart] || settings[CropEnd] ||
           crop[0].constant() != 0 || crop[1].constant() != 1;
  }
};

class Resizer {
public:
  Resizer(Node &n, bool isLegacy)
      : n(n),
        mode(n.choice("mode", {"nearest", "linear", "bilinear", "cubic"})),
        isLegacy(isLegacy) {
    if (isLegacy)
      return;
    transform = n.choice("coordinate_transformation_mode",
                         {"half_pixel", "half_pixel_symmetric",
                          "pytorch_half_pixel", "align_corners", "asymmetric",
                          "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding = n.choice("nearest_mode", {"round_prefer_floor",
                                         "round_prefer_ceil", "floor", "ceil"});
    cubicA = n.real("cubic_coeff_a", -0.75);
    outside = n.real("extrapolation_value", 0);
    excludesOutside = n.flag("exclude_outside");
    antialiases = n.flag("antialias");
    if (mode == "nearest" && rounding.starts_with("round") &&
        isGiven("sizes") && transform != "tf_crop_and_resize")
      precision = n.getF64Type();
  }

  Value run() {
    Value x = n["X"];
    Type element = elementOf(x);
    if (mode != "nearest")
      x = n.convert(x, realType(element));
    SmallVector<ResizedAxis> axes = resizedAxes();
    Shape repeats(rankOf(x), 1);
    // The last axis's gathers copy single elements, so they are best done while
    // the tensor is small: before it grows, or after it has shrunk.
    SmallVector<ResizedAxis> order = axes;
    if (!antialiases && llvm::none_of(axes, [](const ResizedAxis &axis) {
          return axis.scale.constant().value_or(1) < 1;
        }))
      std::ranges::reverse(order);
    for (const ResizedAxis &axis : order) {
      if (Dim factor = repeatFactor(axis); factor != 0) {
        repeats[axis.axis] = factor;
        continue;
      }
      n.requireAtMost(1, axis.from, "axis {} of {} is empty", axis.axis,
                      n["X"]);
      bool mayShrink = !n.guards().atMost(1, floorOf(axis.scale));
      x = mode == "nearest"          ? nearest(x, axis)
          : antialiases && mayShrink ? average(x, axis)
                                     : interpolate(x, axis);
    }
    for (const ResizedAxis &axis : axes)
      if (axis.isCropped())
        x = extrapolate(x, axis);
    if (mode != "nearest" && !element.isFloat())
      x = n.apply({x}, roundEven);
    return n.convert(n.repeat(x, repeats, /*eachElement=*/true), element);
  }

private:
  /// Exporters write an empty tensor for an input that they omit.
  bool isGiven(StringRef name) {
    return n[name] ? product(shapeOf(n[name])) != 0 : isLegacy && n.has(name);
  }

  SmallVector<ResizedAxis> resizedAxes() {
    Shape shape = shapeOf(n["X"]);
    int64_t rank = std::ssize(shape);
    SmallVector<ResizedAxis> axes;
    for (int64_t axis : !isLegacy && n.has("axes")
                            ? n.axes("axes", rank)
                            : llvm::to_vector(llvm::seq(rank)))
      axes.push_back({axis, shape[axis]});
    bool hasScales = scalesImage() || isGiven("scales");
    if (hasScales == isGiven("sizes"))
      fail("it needs either scales or sizes");
    StringRef policy = n.choice("keep_aspect_ratio_policy",
                                {"stretch", "not_larger", "not_smaller"});
    if (hasScales)
      applyScales(axes);
    else
      applySizes(axes, policy);
    if (transform == "tf_crop_and_resize") {
      Elements roi = n.elements("roi");
      expectCount("roi", roi.size(), 2 * axes.size());
      for (auto [index, axis] : llvm::enumerate(axes))
        for (size_t end : {0, 1})
          if (size_t at = index + end * axes.size(); roi[at].formula)
            axis.crop[end] = *roi[at].formula;
          else
            axis.settings[ResizedAxis::CropStart + end] =
                scalarAt(n, "roi", at);
    }
    for (const ResizedAxis &axis : axes)
      shape[axis.axis] = axis.to;
    checkSize(shape, elementOf(n["X"]));
    return axes;
  }

  static void expectCount(StringRef name, size_t count, size_t expected) {
    if (count != expected)
      failToFit("'{}' has {} values, but must have {}", name, count, expected);
  }

  /// Before opset 7, Upsample names the scales of an image's two axes.
  bool scalesImage() const {
    return n.call.type == "Upsample" && n.opset() < 7;
  }

  Elements givenScales() {
    if (!scalesImage())
      return n.elements("scales");
    n.requireRank("X", 4, 4);
    return {{Dim(1)},
            {Dim(1)},
            {Real::literal(n.real("height_scale"))},
            {Real::literal(n.real("width_scale"))}};
  }

  /// Other runtimes round the product to f32 before they round it down.
  void applyScales(MutableArrayRef<ResizedAxis> axes) {
    Elements scales = givenScales();
    expectCount("scales", scales.size(), axes.size());
    for (auto [index, axis, scale] : llvm::enumerate(axes, scales)) {
      if (!scale.formula) {
        applyComputedScale(axis, scalarAt(n, "scales", index));
        continue;
      }
      axis.scale = *scale.formula;
      n.requireAtMost(1, ceilOf(axis.scale),
                      "the scale of axis {} is not positive", axis.axis);
      axis.to = floorOf(calculate(Real::Mul, axis.from, axis.scale,
                                  /*isSingle=*/true, n.guards()));
    }
  }

  void applyComputedScale(ResizedAxis &axis, Value scale) {
    Value extent = n.apply({scale}, [&](Scalar given) {
      given = given.to(n.getF32Type());
      Scalar scaled = floor(n.extent(axis.from).to(given.type()) * given);
      return select(given > 0, scaled, -1).to(n.getI64Type());
    });
    axis.settings[ResizedAxis::Scale] = scale;
    axis.to =
        toExtents(n, extent, {"a scale is not positive, or an extent"})[0];
    // It is no more than the true one, so a filter gets enough taps.
    axis.scale = quotient(axis.to, axis.from);
  }

  void applySizes(MutableArrayRef<ResizedAxis> axes, StringRef policy) {
    Shape sizes = n.dims("sizes");
    expectCount("sizes", sizes.size(), axes.size());
    for (auto [axis, size] : llvm::zip(axes, sizes)) {
      n.requireAtMost(0, size, "sizes {} has a negative extent", sizes);
      axis.to = size;
      axis.scale = size == axis.from ? Dim(1) : quotient(size, axis.from);
    }
    if (policy == "stretch" || axes.empty())
      return;
    // The least or the greatest scale is `to / from`.
    Dim to = axes[0].to, from = axes[0].from;
    for (const ResizedAxis &axis : axes) {
      n.requireAtMost(1, axis.from, "axis {} of {} is empty", axis.axis,
                      n["X"]);
      Dim p = to * axis.from, q = axis.to * from;
      Dim chosen =
          policy == "not_larger" ? n.guards().min(p, q) : n.guards().max(p, q);
      if (chosen != p)
        std::tie(to, from) = chosen == q ? std::pair(axis.to, axis.from)
                                         : std::pair(chosen, from * axis.from);
    }
    for (ResizedAxis &axis : axes) {
      axis.scale = quotient(to, from);
      axis.to = floorDiv(2 * axis.from * to + from, 2 * from);
    }
  }

  Real quotient(const Real &a, const Real &b) const {
    return calculate(Real::Div, a, b, /*isSingle=*/false, n.guards());
  }

  /// How often each element comes, if the axis is only repeated. Otherwise 0.
  Dim repeatFactor(const ResizedAxis &axis) const {
    Dim factor = floorOf(axis.scale);
    if (!factor.isConstant() || axis.isCropped() ||
        axis.settings[ResizedAxis::Scale] || axis.to != axis.from * factor ||
        ceilOf(axis.scale) != factor)
      return 0;
    bool repeats =
        transform == "asymmetric" || transform.starts_with("tf_half")
            ? rounding == "floor"
            : transform.contains("half_pixel") && rounding.starts_with("round");
    return factor == 1 || (mode == "nearest" && repeats) ? factor : 0;
  }

  Scalar real(const Real &value) { return n.formula(value).to(precision); }

  /// A map whose body may ask for the settings of `axis`.
  Value generate(ArrayRef<Dim> shape, const ResizedAxis &axis,
                 function_ref<Scalar()> body) {
    return n.generate(shape,
                      llvm::filter_to_vector(axis.settings, std::identity()),
                      [&](ArrayRef<Scalar> given) {
                        settings = given;
                        return body();
                      });
  }

  Scalar setting(const ResizedAxis &axis, ResizedAxis::Setting which) {
    if (!axis.settings[which])
      return real(which == ResizedAxis::Scale
                      ? axis.scale
                      : axis.crop[which - ResizedAxis::CropStart]);
    return settings[llvm::count_if(ArrayRef(axis.settings).take_front(which),
                                   std::identity())]
        .to(precision);
  }

  /// A tensor of `body(position in the source)` for each position of the
  /// result. With `rank`, it broadcasts over a tensor of that rank.
  Value overAxis(const ResizedAxis &axis, function_ref<Scalar(Scalar)> body,
                 int64_t rank = 0) {
    Value values =
        generate({axis.to}, axis, [&] { return body(coordinate(axis)); });
    Shape shape(std::max<int64_t>(rank - axis.axis, 1), 1);
    shape[0] = axis.to;
    return n.reshape(values, shape);
  }

  Scalar coordinate(const ResizedAxis &axis) {
    Scalar x = n.index(0).to(precision);
    Scalar from = real(axis.from), to = real(axis.to);
    if (transform == "align_corners") {
      Scalar scaled = x * (from - 1);
      return scaled / maximum(to - 1, 1);
    }
    if (transform == "tf_crop_and_resize") {
      Scalar last = from - 1, isSingle = to <= 1;
      Scalar start = setting(axis, ResizedAxis::CropStart),
             end = setting(axis, ResizedAxis::CropEnd);
      Scalar middle = (start + end) * 0.5 * last, first = start * last,
             steps = to - 1;
      return select(isSingle, middle, first + x * (end - start) * last / steps);
    }
    Scalar scale = setting(axis, ResizedAxis::Scale);
    if (transform == "asymmetric")
      return x / scale;
    if (transform == "tf_half_pixel_for_nn")
      return (x + 0.5) / scale;
    Scalar centre = (x + 0.5) / scale - 0.5;
    if (transform == "pytorch_half_pixel")
      return select(to > 1, centre, 0);
    if (transform == "half_pixel_symmetric")
      return (1 - to / (scale * from)) * from * 0.5 + centre;
    return centre;
  }

  /// Clamps while it is a float, which may be NaN or far out of range.
  Scalar toIndex(Scalar position, const ResizedAxis &axis) {
    Scalar last = real(axis.from - 1);
    position = select(position > 0, position, 0);
    return minimum(position, last).to(n.getI64Type());
  }

  /// Where the taps of a position lie, if the scale is near a simple fraction.
  ReachAttr reachOf(const ResizedAxis &axis) {
    // A tap's coordinate is off by less than this many of the larger pixels.
    constexpr int64_t Rounding = 2;
    if (axis.isCropped() || axis.settings[ResizedAxis::Scale])
      return {};
    // A length that is rounded from a float hides the ratio. Any other shows
    // it.
    constexpr int64_t Long = 12 << 20;
    std::optional<double> scale = axis.scale.constant();
    bool isHidden = isRounded(axis.to) && scale && *scale < Long;
    return reachOfResampling(n.getContext(), isHidden ? Long : axis.from,
                             isHidden ? Dim(std::llround(Long * *scale))
                                      : axis.to,
                             reach() + Rounding);
  }

  /// For each position of the result, the element at `pick(coordinate)`.
  Value sample(Value x, const ResizedAxis &axis,
               function_ref<Scalar(Scalar)> pick) {
    // Beyond this, coordinates in f32 might stray from the reach.
    constexpr int64_t LongestExact = 1 << 20;
    ReachAttr near = reachOf(axis);
    Value indices = overAxis(axis, [&](Scalar at) {
      Scalar index = toIndex(pick(at), axis);
      if (!near || provablyAtMost(axis.from, LongestExact))
        return index;
      Scalar middle = n.index(0) * n.extent(near.getStride()),
             spread = n.extent(near.getSpread());
      Scalar least = (middle + n.extent(near.getLow())) / spread;
      return clamp(index, least, (middle + n.extent(near.getHigh())) / spread);
    });
    return n.gather(x, indices, axis.axis, {.inRange = true, .near = near});
  }

  Value nearest(Value x, const ResizedAxis &axis) {
    return sample(x, axis, [&](Scalar at) {
      // Before opset 11, shrinking rounds up and growing rounds down.
      if (isLegacy) {
        Scalar shrinks = setting(axis, ResizedAxis::Scale) < 1;
        Scalar up = ceil(at);
        return select(shrinks, up, floor(at));
      }
      if (!rounding.starts_with("round"))
        return rounding == "floor" ? floor(at) : ceil(at);
      // The rounding of the scale must not break a tie.
      double slack = precision.isF64() ? 1e-9 : 1e-6;
      Scalar below = floor(at), past = at - below - 0.5;
      Scalar goesUp =
          rounding == "round_prefer_ceil" ? past >= -slack : past > slack;
      return below + goesUp.to(precision);
    });
  }

  /// How far the filter reaches to either side, unless it is stretched.
  int64_t reach() const { return mode == "cubic" ? 2 : 1; }

  /// The weight of the source's `position`, at `distance` from the filter's
  /// centre.
  Scalar weight(Scalar position, Scalar distance, const ResizedAxis &axis) {
    Scalar value = mode == "cubic" ? cubicFilter(abs(distance), cubicA)
                                   : linearFilter(abs(distance));
    if (!excludesOutside)
      return value;
    Scalar last = real(axis.from - 1);
    return select(equal(clamp(position, 0, last), position), value, 0);
  }

  /// The sum over taps k of filter(k - fraction) * x[floor(at) + k].
  Value interpolate(Value x, const ResizedAxis &axis) {
    Value sum, total;
    for (int64_t tap : llvm::seq_inclusive(1 - reach(), reach())) {
      auto weigh = [&](Scalar at) {
        Scalar position = floor(at) + double(tap);
        return weight(position, position - at, axis).to(elementOf(x));
      };
      Value weights = overAxis(axis, weigh, rankOf(x));
      Value taps =
          sample(x, axis, [&](Scalar at) { return floor(at) + double(tap); });
      Value term = n.apply({taps, weights}, std::multiplies());
      sum = sum ? n.apply({sum, term}, std::plus()) : term;
      total = total ? n.apply({total, weights}, std::plus()) : weights;
    }
    return excludesOutside ? n.apply({sum, total}, std::divides()) : sum;
  }

  /// The same with the filter stretched by 1 / scale. That takes any number of
  /// taps, so they get an axis.
  Value average(Value x, const ResizedAxis &axis) {
    // A scale that leaves any result is at least 1 / (2 * from). Saying so
    // bounds the memory where only a run knows the scale.
    Dim side = n.guards().min(ceilOf(quotient(Dim(reach()), axis.scale)),
                              2 * reach() * axis.from);
    side = n.guards().max(side, reach());
    auto overTaps = [&](function_ref<Scalar(Scalar, Scalar)> body) {
      return generate({axis.to, 2 * side}, axis, [&] {
        Scalar at = coordinate(axis), tap = n.index(1) - n.extent(side - 1);
        return body(floor(at) + tap.to(at.type()), at);
      });
    };
    Value indices = overTaps(
        [&](Scalar position, Scalar) { return toIndex(position, axis); });
    Value weights = overTaps([&](Scalar position, Scalar at) {
      Scalar stretch = minimum(setting(axis, ResizedAxis::Scale), 1);
      return weight(position, (position - at) * stretch, axis).to(elementOf(x));
    });
    weights =
        n.apply({weights, n.reduce(Combiner::Add, weights, 1)}, std::divides());
    Shape after = extentsOf(x, axis.axis + 1);
    Value terms = n.apply(
        {n.gather(x, indices, axis.axis, {.inRange = true}),
         n.reshape(weights, join({shapeOf(weights), Shape(after.size(), 1)}))},
        std::multiplies());
    return n.reshape(n.reduce(Combiner::Add, terms, axis.axis + 1),
                     join({extentsOf(x, 0, axis.axis), axis.to, after}));
  }

  Value extrapolate(Value x, const ResizedAxis &axis) {
    auto isInside = [&](Scalar at) {
      return equal(clamp(at, 0, real(axis.from - 1)), at);
    };
    Value fill = n.scalar(outside, elementOf(x));
    return n.apply(
        {overAxis(axis, isInside, rankOf(x)), x, fill},
        [](Scalar keep, Scalar a, Scalar b) { return select(keep, a, b); });
  }

  Node &n;
  StringRef mode, transform = "asymmetric", rounding = "floor";
  double cubicA = -0.75, outside = 0;
  /// Of coordinates: f32, as in other runtimes, but for finding exact ties.
  Type precision = n.getF32Type();
  /// Upsample, and Resize before opset 11.
  bool isLegacy;
  bool excludesOutside = false, antialiases = false;
  /// In the map that is being built.
  ArrayRef<Scalar> settings;
};

Results legacyResize(Node &n) { return Resizer(n, true).run(); }
Results resize(Node &n) { return Resizer(n, false).run(); }

constexpr Operator Table[] = {
    {"Resize", "any X, float scales", legacyResize},
    {"Resize", "any X, float roi?, float scales?, integer sizes?", resize, 11},
    {"Upsample", "any X, float scales?", legacyResize},
};

} // namespace

ArrayRef<Operator> resizeOperators() { return Table; }

} // namespace fusec::importer
