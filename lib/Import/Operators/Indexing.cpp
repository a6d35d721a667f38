// Operators that pick, join and pad parts of tensors.
#include "Extents.h"
#include "Parts.h"

namespace fusec::importer {
namespace {

/// A bound of Slice, counted from the front and not yet clamped.
Dim fromFront(Node &n, Dim bound, Dim extent) {
  // Exporters write "to the end" as the largest int32 or int64.
  if (bound.isConstant() && !extent.isConstant() &&
      llvm::AbsoluteValue(bound.constant()) >= INT32_MAX)
    return bound.constant() < 0 ? -1 : extent;
  // Of an empty axis, nothing is left either way.
  Guards known = n.guards();
  known.assume(extent - 1);
  if (known.atMost(0, bound))
    return bound;
  return bound +
         extent * (known.atMost(bound, -1) ? 1 : min(max(-bound, 0), 1));
}

/// The same in a run, and clamped between `low` and the extent plus `low`.
Scalar fromFront(Node &n, Scalar bound, Dim extent, Scalar low) {
  Scalar end = n.extent(extent);
  bound = bound.to(end.type());
  return clamp(select(bound < 0, bound + end, bound), low, end + low);
}

/// Slices with a step that only the run knows, or backwards from the data.
Value sliceByGather(Node &n, Value x, int64_t axis, size_t index) {
  Dim extent = shapeOf(x)[axis];
  Value step = n.apply({scalarAt(n, "steps", index)}, [&](Scalar given) {
    return clamp(given.to(n.getI64Type()), -LargestExtent, LargestExtent);
  });
  auto clamped = [&](StringRef name) {
    return n.apply({scalarAt(n, name, index), step}, [&](Scalar at, Scalar by) {
      at = fromFront(n, at, extent, -(by < 0).to(by.type()));
      return name == "starts" ? maximum(at, 0) : at;
    });
  };
  Value start = clamped("starts");
  Value count = n.apply({start, clamped("ends"), step}, [&](Scalar a, Scalar b,
                                                            Scalar by) {
    Scalar length = clamp(select(by < 0, a - b, b - a), 0, n.extent(extent));
    return select(equal(by, 0), -1, (length + abs(by) - 1) / abs(by));
  });
  Dim kept =
      toExtents(n, count, {"its step is 0, or its length", "kept", extent})[0];
  n.requireAtMost(0, kept, "its step is 0");
  return n.gather(
      x,
      n.apply({positions(n, kept), start, step},
              [](Scalar i, Scalar a, Scalar by) { return a + i * by; }),
      axis);
}

Results slice(Node &n) {
  Value x = n["data"];
  Elements starts = n.elements("starts"), ends = n.elements("ends");
  Integers axes = n.has("axes")
                      ? n.axes("axes", rankOf(x))
                      : llvm::to_vector(llvm::seq<int64_t>(starts.size()));
  Elements steps =
      n.has("steps") ? n.elements("steps") : Elements(axes.size(), {Dim(1)});
  if (!llvm::all_equal(
          {starts.size(), ends.size(), axes.size(), steps.size()}) ||
      std::ssize(axes) > rankOf(x))
    failToFit("starts, ends, axes and steps have {}, {}, {} and {} values, but "
              "must have one for each sliced axis of {}",
              starts.size(), ends.size(), axes.size(), steps.size(), x);

  const Guards &known = n.guards();
  SmallVector<ViewAxis> view = Node::wholeAxes(x);
  for (auto [index, axis, first, last, stride] :
       llvm::enumerate(axes, starts, ends, steps)) {
    Dim extent = view[axis].extent, by = stride.formula.value_or(Real()).whole;
    if (stride.formula && by == 0)
      fail("steps must not hold 0");
    if (!stride.formula || !by.isConstant() ||
        (by.constant() < 0 && !(first.formula && last.formula))) {
      x = sliceByGather(n, x, axis, index);
      view[axis] = Node::wholeAxes(x)[axis];
      continue;
    }
    bool hasEitherSign = false;
    auto boundOf = [&, index = index](StringRef name, const Element &element) {
      if (element.formula) {
        Dim given = element.formula->whole, at = fromFront(n, given, extent);
        hasEitherSign |=
            !given.isConstant() && at != given && at != given + extent;
        return at;
      }
      Value at = n.apply({scalarAt(n, name, index)}, [&](Scalar given) {
        return fromFront(n, given, extent, n.extent(0));
      });
      return toExtent(n, at, name.drop_back(), extent);
    };
    int64_t step = std::clamp(by.constant(), -MaxTensorBytes, MaxTensorBytes);
    Dim start = known.max(boundOf("starts", first), 0),
        end = boundOf("ends", last);
    // The other clamps of the standard only matter where nothing is left.
    if (step < 0)
      start = known.min(start, extent - 1);
    Dim length =
        step > 0 ? known.min(end, extent) - start : start - known.max(end, -1);
    Dim count = ceilDiv(known.max(length, 0), std::abs(step));
    // Each bound that may change its sign would multiply the formula's length.
    if (hasEitherSign) {
      count = abbreviate(n, count, "kept", extent);
      start = abbreviate(n, known.max(known.min(start, extent), 0), "start",
                         extent);
    }
    view[axis] = {axis, count, count == 0 ? 0 : start,
                  provablyAtMost(count, 1) ? 1 : step};
  }
  return n.view(x, view);
}

Results split(Node &n) {
  Value x = n["input"];
  int64_t axis = n.axis(rankOf(x), 0);
  auto parts = int64_t(n.outputCount());
  if (n.integer("num_outputs", parts) != parts)
    fail("num_outputs is {}, but the node has {}", n.integer("num_outputs"),
         parts);
  Dim extent = shapeOf(x)[axis];
  Shape sizes = n.has("split") ? n.dims("split") : Shape();
  if (sizes.empty()) {
    sizes.assign(parts, ceilDiv(extent, parts));
    if (n.has("num_outputs"))
      sizes.back() = extent - sizes[0] * (parts - 1);
  }
  if (std::ssize(sizes) != parts)
    fail("split {} must have a size for each of the {} outputs", sizes, parts);
  constexpr StringRef Message = "axis {} of {} can't be split into {}";
  Dim start;
  for (Dim size : sizes) {
    n.requireAtMost(0, size, Message, axis, x, sizes);
    start = start + size;
  }
  n.requireEqual(start, extent, Message, axis, x, sizes);
  Results results;
  start = 0;
  for (Dim size : sizes)
    results.push_back(
        sliceAlong(n, x, axis, std::exchange(start, start + size), size));
  return results;
}

Results concat(Node &n) {
  constexpr StringRef Message = "can't join {} and {} along axis {}";
  Value first = n.inputs()[0];
  int64_t axis = n.axis(rankOf(first));
  Shape common = shapeOf(first);
  for (Value input : n.inputs()) {
    if (rankOf(input) != rankOf(first))
      failToFit(Message, first, input, axis);
    for (auto [index, a, b] : llvm::enumerate(common, shapeOf(input))) {
      if (int64_t(index) != axis)
        n.requireEqual(a, b, Message, first, input, axis);
      if (b.isConstant())
        a = b;
    }
  }
  SmallVector<Value> parts;
  for (Value input : n.inputs()) {
    common[axis] = shapeOf(input)[axis];
    if (common[axis] != 0)
      parts.push_back(n.conform(input, common));
  }
  return parts.empty() ? first : n.concat(parts, axis);
}

/// The one element of `value`, as an attribute for a view's fill.
TypedAttr fillOf(const HostTensor &value) {
  Type type = scalarType(value.element());
  if (type.isFloat())
    return FloatAttr::get(type, value.values<double>()[0]);
  return IntegerAttr::get(type, APInt(type.getIntOrFloatBitWidth(),
                                      value.values<int64_t>()[0], false,
                                      /*implicitTrunc=*/true));
}

Value padWithConstant(Node &n, Value x, ArrayRef<ViewAxis> view) {
  Value fill = n["constant_value"];
  if (!fill || product(shapeOf(fill)) == 0)
    fill = n.scalar(n.real("value", 0), elementOf(x));
  if (product(shapeOf(fill)) != 1)
    fail("constant_value is {}, but must have one element", fill);
  if (elementOf(fill) != elementOf(x))
    fail("constant_value is {}, but 'data' is {}", elementOf(fill),
         elementOf(x));
  if (HostTensor known = n.constantOf(fill))
    return n.view(x, view, fillOf(known));
  Value inside = filled(n, shapeOf(x), 1, n.getI1Type());
  return n.apply(
      {n.view(inside, view, n.getBoolAttr(false)),
       n.view(x, view, n.getZeroAttr(scalarType(elementOf(x)))),
       n.reshape(fill, {})},
      [](Scalar keep, Scalar a, Scalar b) { return select(keep, a, b); });
}

/// Reflects, wraps or repeats the edge of what negative pads leave of an axis.
Value padWithCopies(Node &n, Value x, const ViewAxis &axis, StringRef mode) {
  const Guards &known = n.guards();
  Dim first = known.max(axis.start, 0);
  Dim kept = known.min(axis.start + axis.extent, shapeOf(x)[axis.axis]) - first;
  if (kept == axis.extent)
    return sliceAlong(n, x, axis.axis, axis.start, axis.extent);
  n.requireAtMost(min(axis.extent, 1), kept,
                  "axis {} of {} leaves nothing to pad with", axis.axis, x);
  Value indices = n.generate({axis.extent}, [&] {
    Scalar count = n.extent(kept), origin = n.extent(first);
    Scalar shift = n.extent(axis.start - first), i = n.index(0) + shift;
    if (mode == "edge")
      return clamp(i, 0, count - 1) + origin;
    if (mode == "wrap")
      return modulo(i, count) + origin;
    Scalar period = count * 2 - 2, phase = abs(i) % period;
    return minimum(phase, period - phase) + origin;
  });
  Dim before = -axis.start,
      after = axis.extent - before - shapeOf(x)[axis.axis];
  ReachAttr near;
  if (mode != "wrap" && isStatic({before, after}) &&
      provablyAtMost(0, min(before, after)))
    near = ReachAttr::get(n.getContext(), /*stride=*/1, /*spread=*/1,
                          (-before - 2 * after).constant(), before.constant());
  return n.gather(x, indices, axis.axis, {.inRange = true, .near = near});
}

/// An axis of `extent`, with the amounts at `first` and `last` in `pads`.
ViewAxis paddedAxis(Node &n, int64_t axis, Dim extent, size_t first,
                    size_t last) {
  Elements pads = n.elements("pads");
  std::optional<Real> before = pads[first].formula, after = pads[last].formula;
  for (const std::optional<Real> &amount : {before, after})
    if (amount && std::abs(amount->constant().value_or(0)) > MaxTensorBytes)
      fail("pads of {} are too large", amount->whole);
  if (before && after)
    return {axis, extent + before->whole + after->whole, -before->whole};

  // An amount may be negative, which no symbol is.
  auto amountAt = [&](size_t index) {
    return n.apply({scalarAt(n, "pads", index)}, [&](Scalar amount) {
      return clamp(amount.to(n.getI64Type()), -LargestFloor, LargestFloor);
    });
  };
  Value sum =
      n.apply({amountAt(first), amountAt(last)},
              [&](Scalar a, Scalar b) { return n.extent(extent) + a + b; });
  Dim padded = toExtents(n, sum, {"a padded extent"})[0];
  if (before)
    return {axis, padded, -before->whole};
  Value end = n.apply({amountAt(first)}, [&](Scalar amount) {
    return clamp(amount + n.extent(extent), 0, n.extent(extent + padded));
  });
  return {axis, padded, extent - toExtent(n, end, "end", extent + padded)};
}

Results pad(Node &n) {
  Value x = n["data"];
  Integers axes = n.has("axes") ? n.axes("axes", rankOf(x)) : axesFrom(0, x);
  if (size_t count = n.elements("pads").size(); count != 2 * axes.size())
    failToFit("pads has {} values, but must have {}", count, 2 * axes.size());
  SmallVector<ViewAxis> view = Node::wholeAxes(x);
  for (auto [index, axis] : llvm::enumerate(axes)) {
    view[axis] =
        paddedAxis(n, axis, view[axis].extent, index, index + axes.size());
    n.requireAtMost(0, view[axis].extent,
                    "its pads remove more than all of axis {} of {}", axis, x);
  }
  StringRef mode = n.choice("mode", {"constant", "edge", "reflect", "wrap"});
  if (mode == "constant")
    return padWithConstant(n, x, view);
  n.ignore({"value"});
  for (const ViewAxis &axis : view)
    x = padWithCopies(n, x, axis, mode);
  return x;
}

Results centerCropPad(Node &n) {
  Value x = n["input_data"];
  Integers axes = n.has("axes") ? n.axes("axes", rankOf(x)) : axesFrom(0, x);
  Shape wanted = n.dims("shape");
  if (wanted.size() != axes.size())
    failToFit("shape {} must have {} values", wanted, axes.size());
  SmallVector<ViewAxis> view = Node::wholeAxes(x);
  for (auto [axis, extent] : llvm::zip(axes, wanted)) {
    n.requireAtMost(0, extent, "shape {} has a negative extent", wanted);
    Dim excess = view[axis].extent - extent;
    view[axis] = {axis, extent,
                  floorDiv(n.guards().max(excess, 0), 2) -
                      floorDiv(n.guards().max(-excess, 0), 2)};
  }
  return n.view(x, view, n.getZeroAttr(scalarType(elementOf(x))));
}

Results trilu(Node &n) {
  n.requireRank("input", 2);
  Value x = n["input"];
  bool upper = n.flag("upper", true);
  Value diagonal = n["k"] ? scalarInput(n, "k") : n.scalar(0, n.getI64Type());
  return n.apply({x, diagonal}, [&](Scalar value, Scalar k) {
    Scalar here = n.index(rankOf(x) - 1) - n.index(rankOf(x) - 2);
    k = k.to(here.type());
    return select(upper ? here >= k : here <= k, value, 0);
  });
}

constexpr Operator Table[] = {
    {"CenterCropPad", "any input_data, integer shape", centerCropPad},
    {"Concat", "any inputs...", concat},
    {"Pad", "any data, integer pads?, any constant_value?, integer axes?", pad},
    {"Slice", "any data, integer starts? ends?, integer axes?, integer steps?",
     slice},
    {"Split", "any input, integer split?", split},
    {"Trilu", "any input, integer k?", trilu},
};

} // namespace

ArrayRef<Operator> indexingOperators() { return Table; }

} // namespace fusec::importer
