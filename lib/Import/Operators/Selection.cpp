// Operators that keep as many elements as their data decides.
#include "Draft.h"
#include "Loops.h"
#include "Parts.h"

#include <cmath>

namespace fusec::importer {
namespace {

Value flattened(Node &n, Value x) {
  return n.reshape(x, {product(shapeOf(x))});
}

/// How many elements of `mask` are true along its last axis.
Value countTrue(Node &n, Value mask) {
  return n.reduce(Combiner::Add, n.convert(mask, n.getI64Type()),
                  {rankOf(mask) - 1});
}

/// The row-major positions at which `mask` is true. There are at most `bound`.
Value truePositions(Node &n, Value mask, StringRef countName, Dim bound) {
  Value flags = flattened(n, mask);
  return n.sort(flags, 0, toExtent(n, countTrue(n, flags), countName, bound),
                /*descending=*/true);
}

/// The coordinate along `axis` of each row-major position in `shape`.
Value coordinateOf(Node &n, Value places, ArrayRef<Dim> shape, size_t axis) {
  return n.apply({places}, [&](Scalar at) {
    return at / n.extent(product(shape.drop_front(axis + 1))) %
           n.extent(shape[axis]);
  });
}

/// Old exporters write `arange` as the NonZero of a tensor of ones.
bool isAllTrue(Node &n, Value x) {
  auto view = x.getDefiningOp<ViewOp>();
  if (!view || view.getFill() || product(shapeOf(view.getSource())) != 1)
    return false;
  return knownValue(n, n.convert(view.getSource(), n.getI1Type())) == Dim(1);
}

Results nonZero(Node &n) {
  Value x = n["X"];
  Shape shape = shapeOf(x);
  Value places = isAllTrue(n, x) ? positions(n, product(shape))
                                 : truePositions(n, n.convert(x, n.getI1Type()),
                                                 "nonzeros", product(shape));
  Value row = n.raiseRank(places, 2);
  if (shape.empty())
    return sliceAlong(n, row, 0, 0, 0);
  SmallVector<Value> rows;
  for (size_t axis : llvm::seq(shape.size()))
    rows.push_back(coordinateOf(n, row, shape, axis));
  return n.concat(rows, 0);
}

Results compress(Node &n) {
  n.requireRank("condition", 1, 1);
  Value x = n.has("axis") ? n["input"] : flattened(n, n["input"]);
  int64_t axis = n.axis(rankOf(x), 0);
  Dim length = n.guards().min(shapeOf(n["condition"])[0], shapeOf(x)[axis]);
  Value mask = cropTo(n, n["condition"], {length});
  return n.gather(x, truePositions(n, mask, "kept", length), axis);
}

//===----------------------------------------------------------------------===//
// Unique
//===----------------------------------------------------------------------===//

/// The order that sorts the rows of a matrix: stably by each column, from the
/// last to the first.
Value sortRows(Node &n, Value rows) {
  Dim count = shapeOf(rows)[0], width = shapeOf(rows)[1];
  if (width == 1)
    return n.sort(flattened(n, rows), 0, count, false);
  auto byColumn = [&](Dim step, ArrayRef<Value> order) {
    Value column = flattened(n, sliceAlong(n, rows, 1, width - 1 - step, 1));
    Value moves = n.sort(n.gather(column, order[0], 0), 0, count, false);
    return Iteration{{n.gather(order[0], moves, 0)}};
  };
  return buildLoop(n, {.limit = width, .initial = {positions(n, count)}},
                   byColumn)
      .carried[0];
}

/// Whether each row, in the `order` that sorts them, is the first of its kind.
Value startsRun(Node &n, Value rows, Value order) {
  order = withUnitAxis(n, order, 1);
  auto rowsAt = [&](Value places) {
    return n.gatherAt(rows, places, {GatherOp::Indexed, 1}, {.inRange = true});
  };
  // A map can read the padding in place.
  Value previous = n.apply({paddedAlong(n, order, 0, -1, shapeOf(order)[0])},
                           std::identity());
  Value differs =
      n.apply({rowsAt(order), rowsAt(previous)}, [&](Scalar a, Scalar b) {
        Scalar areNan = unequal(a, a) & unequal(b, b);
        return (unequal(a, b) ^ areNan).to(n.getI8Type());
      });
  if (shapeOf(rows)[1] != 1)
    differs = n.reduce(Combiner::Max, differs, {1});
  return flattened(n, n.apply({differs}, [&](Scalar changes) {
    return equal(n.index(0), 0) | (changes > 0);
  }));
}

/// `values`, with the one at `i` moved to `places[i]`.
Value permuted(Node &n, Value values, Value places) {
  return n.scatter({}, values, places, values, 0);
}

Results unique(Node &n) {
  Value x = n.has("axis") ? n["X"] : flattened(n, n["X"]);
  int64_t axis = n.axis(rankOf(x), 0);
  Shape shape = shapeOf(x);
  Dim total = shape[axis], before = product(ArrayRef(shape).take_front(axis)),
      after = product(ArrayRef(shape).drop_front(axis + 1));
  Value keys = elementOf(x).isInteger(1) ? n.convert(x, n.getI32Type()) : x;
  Value rows =
      n.reshape(n.transpose(n.reshape(keys, {before, total, after}), {1, 0, 2}),
                {total, before * after});

  Value order = sortRows(n, rows);
  Value heads = startsRun(n, rows, order);
  Value starts = truePositions(n, heads, "distinct", total);
  Dim count = shapeOf(starts)[0];
  Value firsts = n.gather(order, starts, 0);
  Value runs =
      n.apply({n.scan(Combiner::Add, n.convert(heads, n.getI64Type()), 0)},
              [](Scalar rank) { return rank - 1; });
  Value inverse = permuted(n, runs, order);
  Value edges = n.concat({starts, flattened(n, toScalar(n, total))}, 0);
  Value counts =
      n.apply({sliceAlong(n, edges, 0, 1, count), starts}, std::minus());
  if (!n.flag("sorted", true)) {
    Value byAppearance = n.sort(firsts, 0, count, false);
    firsts = n.gather(firsts, byAppearance, 0);
    counts = n.gather(counts, byAppearance, 0);
    inverse =
        n.gather(permuted(n, positions(n, count), byAppearance), inverse, 0);
  }
  return {n.gather(x, firsts, axis), firsts, inverse, counts};
}

//===----------------------------------------------------------------------===//
// NonMaxSuppression
//===----------------------------------------------------------------------===//

/// The low and the high end along each of two axes, as [4, ...], of boxes that
/// are given as [4, ...].
Value cornersOf(Node &n, Value boxes) {
  bool centred = n.flag("center_point_box");
  SmallVector<Value> ends;
  for (int64_t axis : {0, 1})
    for (bool high : {false, true})
      ends.push_back(n.apply({sliceAlong(n, boxes, 0, axis, 1),
                              sliceAlong(n, boxes, 0, axis + 2, 1)},
                             [&](Scalar a, Scalar b) {
                               return centred ? a + b * (high ? 0.5 : -0.5)
                                      : high  ? maximum(a, b)
                                              : minimum(a, b);
                             }));
  return n.concat(ends, 0);
}

/// Whether the intersection over the union of two boxes is above `threshold`.
Value overlaps(Node &n, Value first, Value second, Value threshold) {
  SmallVector<Value> inputs;
  for (Value corners : {first, second})
    for (int64_t end : llvm::seq(4))
      inputs.push_back(sliceAlong(n, corners, 0, end, 1));
  inputs.push_back(threshold);
  return n.applyToAll(inputs, [](ArrayRef<Scalar> x) {
    ArrayRef<Scalar> a = x.take_front(4), b = x.slice(4, 4);
    auto shared = [&](size_t low) {
      return maximum(minimum(a[low + 1], b[low + 1]) - maximum(a[low], b[low]),
                     0);
    };
    auto area = [](ArrayRef<Scalar> box) {
      return (box[1] - box[0]) * (box[3] - box[2]);
    };
    Scalar both = shared(0) * shared(2);
    return (both > 0) & (both / (area(a) + area(b) - both) > x.back());
  });
}

/// Which of each line's boxes survive, as [1, lines, M]. They come by falling
/// score, with `corners` as [4, lines, M]. Each iteration keeps the first box
/// that is left on every line, and drops those that overlap it.
Value suppress(Node &n, Value corners, Value eligible, Value most, Dim limit) {
  Dim m = shapeOf(corners)[2];
  Value threshold =
      n.convert(n["iou_threshold"] ? scalarInput(n, "iou_threshold")
                                   : n.scalar(0, n.getF32Type()),
                elementOf(corners));
  // A box's status is its position while it is left, so the least is the first.
  Dim dropped = m, kept = m + 1;
  auto firstOf = [&](Value status) {
    return n.reduce(Combiner::Min, status, {2});
  };
  auto goesOn = [&](Value first, Dim done) {
    Value least = n.reshape(n.reduce(Combiner::Min, first, {1}), {});
    return n.apply({least, most}, [&](Scalar at, Scalar wanted) {
      return (at < n.extent(m)) & (n.extent(done) < wanted);
    });
  };
  auto keepFirst = [&](Dim step, ArrayRef<Value> carried) {
    Value first = carried[1];
    Value picks = n.apply(
        {first}, [&](Scalar at) { return minimum(at, n.extent(m - 1)); });
    Value best = n.gatherAt(corners, picks, {0, 1, GatherOp::Indexed},
                            {.inRange = true});
    Value hit = overlaps(n, corners, best, threshold);
    Value status = n.apply(
        {carried[0], first, hit}, [&](Scalar own, Scalar at, Scalar isHit) {
          Scalar next = select(equal(own, at), n.extent(kept),
                               select(isHit, n.extent(dropped), own));
          return select(own < n.extent(m), next, own);
        });
    first = firstOf(status);
    return Iteration{.carried = {status, first},
                     .goesOn = goesOn(first, step + 1)};
  };
  Value status = n.apply({eligible}, [&](Scalar isLeft) {
    return select(isLeft, n.index(2), n.extent(dropped));
  });
  Value first = firstOf(status);
  status = buildLoop(n, {limit, goesOn(first, 0), {status, first}}, keepFirst)
               .carried[0];
  return n.apply({status},
                 [&](Scalar own) { return equal(own, n.extent(kept)); });
}

Results nonMaxSuppression(Node &n) {
  n.requireRank("scores", 3, 3);
  Shape shape = shapeOf(n["scores"]);
  Dim batch = shape[0], classes = shape[1], count = shape[2];
  Dim lines = batch * classes;
  Type i64 = n.getI64Type();
  Value boxes = n.shaped("boxes", {batch, count, 4});
  Value most =
      n["max_output_boxes_per_class"]
          ? n.convert(scalarInput(n, "max_output_boxes_per_class"), i64)
          : n.scalar(0, i64);
  auto capped = [&](Dim boxCount) {
    std::optional<Dim> known = knownValue(n, most);
    return known && !provablyAtMost(INT32_MAX, *known)
               ? min(boxCount, max(*known, 0))
               : boxCount;
  };
  if (n["iou_threshold"] && n.constantOf(n["iou_threshold"]))
    if (double value = n.real("iou_threshold"); !(value >= 0 && value <= 1))
      fail("iou_threshold must be from 0 to 1");

  // Few boxes pass the score's threshold, and only those are worked on. NaN
  // doesn't pass, but comes first in the order.
  Value scores = n.reshape(n["scores"], {1, lines, count});
  Value threshold =
      n["score_threshold"]
          ? n.convert(scalarInput(n, "score_threshold"), elementOf(scores))
          : Value();
  Value passing = toScalar(n, count);
  Dim m = count;
  if (threshold) {
    passing = countTrue(n, n.apply({scores, threshold}, [](Scalar s, Scalar t) {
      return !(s <= t);
    }));
    // There may be no lines.
    Value longest = n.apply({n.reduce(Combiner::Max, passing, {1})},
                            [](Scalar most) { return maximum(most, 0); });
    m = toExtent(n, longest, "candidates", count);
  }
  Value columns = n.transpose(boxes, {2, 0, 1});
  Value images =
      n.generate({1, lines, 1}, [&] { return n.index(1) / n.extent(classes); });

  // The best boxes usually suffice. Each round starts afresh with more of them,
  // until every line has enough survivors or no boxes are left.
  constexpr int64_t Growth = 4, Spare = 64, MostRounds = 32;
  Dim room = capped(m);
  auto round = [&](Dim, ArrayRef<Value> carried) {
    Dim some = toExtent(n, carried[1], "best", count);
    Value order = n.sort(scores, 2, some, /*descending=*/true);
    Value eligible = filled(n, shapeOf(order), 1, n.getI1Type());
    if (threshold)
      eligible = n.apply({n.gatherAt(scores, order, {0, 1, GatherOp::Indexed},
                                     {.inRange = true}),
                          threshold},
                         std::greater());
    Value corners =
        cornersOf(n, n.gatherAt(columns, {images, order},
                                {0, GatherOp::Indexed, GatherOp::Indexed},
                                {.inRange = true}));
    Value survives = suppress(n, corners, eligible, most, capped(some));
    Value found = countTrue(n, survives);
    Value places = n.sort(survives, 2, min(room, some), /*descending=*/true);
    Value kept = n.apply(
        {paddedAlong(n,
                     n.gatherAt(order, places, {0, 1, GatherOp::Indexed},
                                {.inRange = true}),
                     2, 0, room),
         found},
        [&](Scalar box, Scalar end) {
          return select(n.index(2) < end, box, -1);
        });
    Value isShort = n.apply(
        {found, most, passing}, [&](Scalar own, Scalar wanted, Scalar all) {
          return ((own < wanted) & (n.extent(some) < all)).to(i64);
        });
    Value goesOn = n.reshape(n.reduce(Combiner::Max, isShort, {1}), {});
    return Iteration{.carried = {kept, toScalar(n, min(some * Growth, m))},
                     .goesOn =
                         n.apply({goesOn}, [](Scalar any) { return any > 0; })};
  };
  Value first = n.apply({most}, [&](Scalar wanted) {
    Scalar all = n.extent(m);
    return minimum(clamp(wanted, 0, all) * 3 / 2 + Spare, all);
  });
  Value kept =
      buildLoop(n,
                {.limit = MostRounds,
                 .initial = {filled(n, {1, lines, room}, -1, i64), first}},
                round)
          .carried[0];

  Value survivors =
      truePositions(n, n.apply({kept}, [](Scalar box) { return box >= 0; }),
                    "selected", lines * capped(count));
  Value at = n.reshape(survivors, {shapeOf(survivors)[0], 1});
  Shape layout{batch, classes, room};
  return n.concat({coordinateOf(n, at, layout, 0),
                   coordinateOf(n, at, layout, 1),
                   n.gather(flattened(n, kept), at, 0)},
                  1);
}

constexpr Operator Table[] = {
    {"Compress", "any input, bool condition", compress},
    {"NonMaxSuppression",
     "float boxes scores, integer max_output_boxes_per_class?, float "
     "iou_threshold? score_threshold?",
     nonMaxSuppression},
    {"NonZero", "any X", nonZero},
    {"Unique", "any X", unique},
};

} // namespace

ArrayRef<Operator> selectionOperators() { return Table; }

} // namespace fusec::importer
