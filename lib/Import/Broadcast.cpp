// Broadcasting, of extents that may only turn out to be 1 in a run.
#include "Node.h"

#include "fusec/Graph/Control.h"

#include "llvm/ADT/StringSet.h"

namespace fusec::importer {
namespace {

llvm::StringSet<> symbolsIn(Dim dim) {
  llvm::StringSet<> names;
  mentions(dim, [&](StringRef name) {
    names.insert(name);
    return false;
  });
  return names;
}

/// Whether two formulas are one extent that is rounded in two ways, as are
/// `(H + 15)/16` and `2*((H + 31)/32)` where a pyramid's levels are added. They
/// agree at the sizes that the model is meant for.
bool areAlike(Dim a, Dim b) {
  if (symbolsIn(a) != symbolsIn(b) || broadcastParts(a).size() > 1 ||
      broadcastParts(b).size() > 1)
    return false;
  // One agreement may be chance.
  int64_t agreements = 0;
  for (int64_t size = 16; size <= 4096; size *= 2)
    for (int64_t trial : {size, size + 1}) {
      auto at = [&](Dim dim) {
        return dim.substitute([&](StringRef) { return trial; }).constant();
      };
      agreements += at(a) > 1 && at(a) == at(b) ? 1 : 0;
    }
  return agreements > 1;
}

/// Whether the code must allow for `from` being 1 while `to` is not. That takes
/// a pass over memory, which extents that are alike are spared.
bool mayStretch(Dim from, Dim to, const Guards &guards) {
  auto isPartOfFrom = [&](Dim part) {
    return llvm::is_contained(broadcastParts(from), part);
  };
  return !from.isConstant() && !guards.atMost(2, from) &&
         !isMultiple(from, 2) &&
         !llvm::all_of(broadcastParts(to), isPartOfFrom) &&
         !(guards.atMost(from, to) && guards.atMost(to, from)) &&
         !areAlike(from, to);
}

} // namespace

void Node::requireBroadcast(Dim from, Dim to,
                            function_ref<std::string()> message) {
  if (from == 1 || from == to)
    return;
  if (!mayStretch(from, to, guards())) {
    // With fixed sizes, the 1 would be seen.
    bool isSpared = !from.isConstant() && areAlike(from, to);
    return require(
        from, to, true, message,
        isSpared ? "; if one is 1, compile for this size with --shape" : "");
  }
  // `to` may be `broadcast(from, rest)`, which is clearer when taken apart.
  Dim rest = 1;
  for (Dim part : broadcastParts(to))
    if (!llvm::is_contained(broadcastParts(from), part))
      rest = broadcastOf(rest, part);
  std::string condition =
      rest == to ? phrase("{} is 1 or {}", from, to)
                 : phrase("{} = {} or one of them is 1", from, rest);
  auto distance = [&](Dim other) { return max(from - other, other - from); };
  GuardOp::create(
      *this, ArrayRef(-min(distance(to), distance(1))),
      phrase("{}: {} unless {}", call.label(), message(), condition));
}

Shape Node::broadcastShapes(ArrayRef<Shape> shapes) {
  Shape result;
  for (const Shape &shape : shapes) {
    Shape earlier = result;
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), Dim(1));
    for (auto [a, b] : llvm::zip(llvm::reverse(result), llvm::reverse(shape))) {
      Dim joint = a;
      if (a == 1 || (b.isConstant() && b != 1))
        joint = b;
      else if (b != 1 && mayStretch(a, b, guards()))
        joint = mayStretch(b, a, guards()) ? broadcastOf(a, b) : b;
      for (Dim extent : {a, b})
        requireBroadcast(extent, joint, [&] {
          return phrase("shapes {} and {} do not broadcast", earlier, shape);
        });
      a = joint;
    }
  }
  return result;
}

Value Node::conform(Value value, ArrayRef<Dim> shape) {
  Shape own = shapeOf(value);
  for (auto [axis, from, to] :
       llvm::enumerate(own, shape.take_back(own.size()))) {
    if (from == 1)
      continue;
    if (mayStretch(from, to, guards())) {
      Value indices = generate({to}, [&, from = from] {
        return minimum(index(0), extent(from - 1));
      });
      value = gather(value, indices, int64_t(axis));
    }
    from = to;
  }
  // Unlike a reshape, a view to extents that are equal leaves the layout free.
  SmallVector<ViewAxis> axes = wholeAxes(value);
  for (auto [axis, extent] : llvm::zip(axes, own))
    axis.extent = extent;
  return own == shapeOf(value) ? value : view(value, axes);
}

Value Node::broadcastable(StringRef name, ArrayRef<Dim> shape) {
  Value input = (*this)[name];
  Shape own = shapeOf(input);
  auto message = [&] {
    return phrase("{} {} does not broadcast to {}", name, own, shape);
  };
  if (own.size() > shape.size())
    failToFit("{}", message());
  for (auto [a, b] : llvm::zip(llvm::reverse(own), llvm::reverse(shape)))
    requireBroadcast(a, b, message);
  return conform(input, shape);
}

} // namespace fusec::importer
