// Pools, and the operators that put windows back into an image.
#include "Reductions.h"
#include "Windows.h"

namespace fusec::importer {
namespace {

struct Pool {
  /// As the attributes pad it, and with the overhang of `ceil_mode` as well.
  Window declared, window;
};

Value imageOf(Node &n) {
  n.requireRank("X", 3);
  return n["X"];
}

Pool poolOf(Node &n, Value x) {
  Pool pool;
  pool.window = pool.declared = paddedWindow(n, x, kernelShape(n, x));
  if (n.flag("ceil_mode") && !autoPad(n).starts_with("SAME"))
    for (auto [axis, extent] : llvm::zip(pool.window, spatialShape(x))) {
      // Round up, but start no window in the padding at the end.
      Dim declared = axis.after;
      axis.after = min(declared + axis.stride - 1, axis.span() - 1);
      Dim reached = (axis.outputExtent(extent) - 1) * axis.stride +
                    axis.span() - axis.before - extent;
      if (reached.isConstant())
        axis.after = min(axis.after, max(reached, declared));
    }
  requireFit(n, x, pool.window);
  return pool;
}

/// The first place in each window that holds its peak, counted row by row in
/// one plane of the input.
Value placesOfPeaks(Node &n, const Window &window, Value peaks) {
  // Each spatial axis becomes two: the windows, and their taps.
  Value taps = n["X"];
  Shape extents = spatialShape(taps), outputs = spatialShape(peaks);
  Integers tapAxes;
  for (auto [a, axis] : llvm::enumerate(window)) {
    n.requireAtMost(1, extents[a], "input {} is empty", n["X"]);
    Value indices = n.generate({outputs[a], axis.size}, [&] {
      return clamp(tapPosition(n, axis, n.index(0), n.index(1)), 0,
                   n.extent(extents[a] - 1));
    });
    tapAxes.push_back(3 + 2 * a);
    taps = n.gather(taps, indices, tapAxes.back() - 1, {.inRange = true});
    peaks = withUnitAxis(n, peaks, tapAxes.back());
  }
  Value places = n.apply({taps, peaks}, [&](Scalar value, Scalar peak) {
    Scalar place = n.extent(0), hits = equal(value, peak);
    for (auto [axis, along, extent] : llvm::zip(window, tapAxes, extents)) {
      Scalar at = tapPosition(n, axis, n.index(along - 1), n.index(along));
      hits = hits & (at >= 0) & (at < n.extent(extent));
      place = place * n.extent(extent) + at;
    }
    return select(hits, place, n.extent(product(extents)));
  });
  return n.reshape(n.reduce(Combiner::Min, places, tapAxes),
                   join({extentsOf(peaks, 0, 2), outputs}));
}

Results maxPool(Node &n) {
  bool byColumns = n.flag("storage_order");
  Value x = imageOf(n);
  Window window = poolOf(n, x).window;
  Value y = n.channelsFirst(n.window(Combiner::Max, n.channelsLast(x), window));
  if (!n.hasOutput(1))
    return y;
  Shape extents = spatialShape(x);
  Value indices = n.apply({placesOfPeaks(n, window, y)}, [&](Scalar place) {
    // A window of nothing but NaN has no peak.
    Scalar isFound = place < n.extent(product(extents));
    Scalar index = n.index(0) * n.extent(shapeOf(x)[1]) + n.index(1);
    if (!byColumns)
      return select(isFound, index * n.extent(product(extents)) + place, -1);
    for (Dim extent : llvm::reverse(extents)) {
      index = index * n.extent(extent) + place % n.extent(extent);
      place = place / n.extent(extent);
    }
    return select(isFound, index, -1);
  });
  return {y, indices};
}

/// How many cells each window's sum is divided by.
Value cellCounts(Node &n, Value x, const Pool &pool) {
  bool countsPadding = n.flag("count_include_pad");
  // A window over ones, which cover the padding if that counts.
  Window window = pool.window;
  Shape ones = {1};
  double cells = 1;
  for (auto [axis, declared, extent] :
       llvm::zip(window, pool.declared, spatialShape(x))) {
    Dim covered = countsPadding ? min(declared.after, axis.after) : 0;
    ones.push_back(extent + covered +
                   (countsPadding ? std::exchange(axis.before, 0) : 0));
    axis.after = axis.after - covered;
    cells *= double(axis.size);
  }
  ones.push_back(1);
  Type element = widen(elementOf(x));
  if (llvm::none_of(window, std::mem_fn(&WindowAxis::isPadded)))
    return n.scalar(cells, element);
  return n.window(Combiner::Add, filled(n, ones, 1, element), window);
}

Results lpPool(Node &n) {
  Window window = poolOf(n, imageOf(n)).window;
  Value norms =
      lpNormOf(n, n.widened(n.channelsLast(n["X"])), [&](Value powers) {
        return n.window(Combiner::Add, powers, window);
      });
  return n.channelsFirst(n.convert(norms, elementOf(n["X"])));
}

Results maxUnpool(Node &n) {
  n.requireRank("X", 3);
  Value x = n["X"], indices = n.shaped("I", shapeOf(x));
  Shape shape = extentsOf(x, 0, 2);
  for (auto [axis, extent] :
       llvm::zip(declaredWindow(n, kernelShape(n, x)), spatialShape(x))) {
    shape.push_back((extent - 1) * axis.stride + axis.span() - axis.before -
                    axis.after);
    n.requireAtMost(0, shape.back(), "the pads remove more than all of {}", x);
  }
  if (n["output_shape"]) {
    Shape wanted = n.dims("output_shape");
    if (wanted.size() != shape.size())
      fail("output_shape {} must have {} values", wanted, shape.size());
    for (Dim extent : wanted)
      n.requireAtMost(0, extent, "output_shape {} has a negative extent",
                      wanted);
    shape = wanted;
  }
  checkSize(shape, elementOf(x));
  Dim count = product(shapeOf(x));
  Value y = n.scatter({}, filled(n, {product(shape)}, 0, elementOf(x)),
                      n.reshape(n.convert(indices, n.getI64Type()), {count}),
                      n.reshape(x, {count}), 0);
  return n.reshape(y, shape);
}

/// Each pixel adds up the taps of the blocks that cover it. The terms are
/// [planes, taps along each axis..., image...].
Results col2Im(Node &n) {
  n.requireRank("input", 3, 3);
  Value x = n.widened(n["input"]);
  Shape image = n.dims("image_shape"), taps, counts;
  auto rank = int64_t(image.size());
  if (rank < 1 || rank > MaxRank - 2 ||
      std::ssize(n.integers("block_shape")) != rank)
    fail("image_shape {} and block_shape {} must have a value for each "
         "spatial axis",
         image, n.integers("block_shape"));
  Shape block(ArrayRef(perAxis(n, "block_shape", rank, 1)));
  Window window = declaredWindow(n, n.integers("block_shape"));
  // Without a dilation, only one tap in each stride can meet a pixel.
  auto stepOf = [](const WindowAxis &axis) {
    return axis.dilation == 1 ? axis.stride : 1;
  };
  for (auto [axis, extent] : llvm::zip(window, image)) {
    n.requireAtMost(0, extent, "image_shape {} has a negative extent", image);
    taps.push_back(ceilDiv(Dim(axis.size), stepOf(axis)));
    counts.push_back(axis.outputExtent(extent));
    n.requireAtMost(1, counts.back(), "blocks of {} don't fit in {}", block,
                    image);
  }
  Dim batch = shapeOf(x)[0], channels = divideEvenly(n, x, 1, product(block));
  n.requireEqual(shapeOf(x)[2], product(counts),
                 "input {} does not hold the image's {} blocks", x, counts);
  Dim cells = product(block) * product(counts);
  // Where a term is in its plane, and whether it exists.
  auto locate = [&] {
    Scalar tap = n.extent(0), place = tap, exists = equal(tap, 0);
    for (auto [a, axis] : llvm::enumerate(window)) {
      Scalar at = n.index(1 + rank + a) + n.extent(axis.before);
      Scalar k =
          at % double(stepOf(axis)) + n.index(1 + a) * double(stepOf(axis));
      Scalar start = at - k * double(axis.dilation),
             number = start / double(axis.stride);
      exists = exists & (k < double(axis.size)) &
               equal(number * double(axis.stride), start) & (start >= 0) &
               (number < n.extent(counts[a]));
      tap = tap * double(axis.size) + k;
      place = place * n.extent(counts[a]) + number;
    }
    return std::pair(tap * n.extent(product(counts)) + place, exists);
  };
  Shape table = join({Dim(1), taps, image});
  Value places = n.generate(
      table, [&] { return clamp(locate().first, 0, n.extent(cells - 1)); });
  bool isBool = elementOf(x).isInteger(1);
  Value terms = n.apply(
      {n.gatherAt(n.reshape(x, {batch * channels, cells}), places,
                  {0, GatherOp::Indexed}, {.inRange = true}),
       n.generate(table, [&] { return locate().second; })},
      [&](Scalar value, Scalar exists) {
        return select(exists, isBool ? value.to(n.getI8Type()) : value, 0);
      });
  Value sums = n.reduce(isBool ? Combiner::Max : Combiner::Add, terms,
                        llvm::to_vector(llvm::seq<int64_t>(1, 1 + rank)));
  return n.reshape(n.convert(sums, elementOf(n["input"])),
                   join({{batch, channels}, image}));
}

constexpr Operator Table[] = {
    {"AveragePool", "float X",
     [](Node &n) { return Results(averagePool(n, imageOf(n))); }},
    {"Col2Im", "any input, integer image_shape block_shape", col2Im},
    {"LpPool", "float X", lpPool},
    {"MaxPool", "number X", maxPool},
    {"MaxUnpool", "float X, integer I output_shape?", maxUnpool},
};

} // namespace

Value averagePool(Node &n, Value x) {
  Pool pool = poolOf(n, x);
  Value sums =
      n.window(Combiner::Add, n.widened(n.channelsLast(x)), pool.window);
  Value means = n.apply({sums, cellCounts(n, x, pool)}, std::divides());
  return n.channelsFirst(n.convert(means, elementOf(x)));
}

ArrayRef<Operator> poolOperators() { return Table; }

} // namespace fusec::importer
