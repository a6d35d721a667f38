#include "Extents.h"

#include "Derive.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace fusec::importer {
namespace {

func::FuncOp modelOf(Node &n) {
  return cast<func::FuncOp>(n.getInsertionBlock()->getParentOp());
}

std::string numbered(StringRef stem, size_t number) {
  return number > 1 ? phrase("{}_{}", stem, number) : stem.str();
}

std::string unusedName(Node &n, StringRef stem) {
  for (size_t number = 1;; ++number)
    if (std::string name = numbered(stem, number);
        !boundsAt(n).contains(name) && !n.state.earlySymbols.contains(name))
      return name;
}

/// `size`, `size_2` and so on. Each is for one node, however often that is
/// drafted, so that `--dim` bounds no other.
std::string nextSize(Node &n) {
  return numbered("size", n.state.sizes.insert({&n.call, n.sizeCount++}));
}

void addBound(Node &n, StringRef name, ArrayRef<Dim> entry) {
  NamedAttrList bounds(boundsAt(n));
  bounds.set(name, DimsAttr::get(n.getContext(), entry));
  setBounds(modelOf(n), bounds.getDictionary(n.getContext()));
}

const std::pair<int64_t, int64_t> *rangeOf(Node &n, StringRef name) {
  auto range = n.state.dims.find(name.str());
  return range == n.state.dims.end() ? nullptr : &range->second;
}

/// A symbol for `max(sign * element, 0)`, if shapes alone decide that.
std::optional<Dim> derive(Node &n, const Element &element, int sign) {
  OwningOpRef<MapOp> map = computeFromShapes(n, element, [&](Scalar value) {
    return clamp(sign < 0 ? -value : value, 0, LargestFloor);
  });
  if (!map)
    return std::nullopt;
  for (OwningOpRef<DeriveOp> &other : n.state.derived)
    if (OperationEquivalence::isEquivalentTo(
            *map, other->getMap(), OperationEquivalence::IgnoreLocations))
      return Dim::symbol(other->getSymbol());

  std::string name = unusedName(n, sign < 0 ? "deficit" : "derived");
  n.state.earlySymbols.insert(name);
  ImplicitLocOpBuilder builder(n.getLoc(), n.getContext());
  DeriveOp op = *n.state.derived.emplace_back(DeriveOp::create(builder, name));
  builder.createBlock(&op.getRegion());
  YieldOp::create(builder, builder.insert(map.release())->getResults());
  return Dim::symbol(name);
}

Dim toExtent(Node &n, const Element &element, const Role &role) {
  std::string refusal =
      phrase("{}: {} is negative or {}", n.call.label(), role.subject,
             role.bound ? "above " + role.bound->str() : "too large");
  if (std::optional<Dim> value = derive(n, element, 1)) {
    Shape margins{-*derive(n, element, -1)};
    if (role.bound)
      n.guards().assume(margins.emplace_back(*role.bound - *value));
    GuardOp::create(n, margins, refusal);
    return *value;
  }

  Dim size =
      declareSize(n, role.stem.empty() ? nextSize(n) : role.stem, role.bound);
  StringRef name = *size.symbolName();
  n.state.settings[name] = n.settingBehind(element.tensor);
  const auto *range = rangeOf(n, name);
  if (range)
    refusal += phrase(", or {} is outside {}..{}, the range that --dim gave it",
                      quote(name), range->first, range->second);
  Value all = n.reshape(element.tensor, {product(shapeOf(element.tensor))});
  Value one = n.reshape(n.view(all, {{0, 1, element.index}}), {});
  BindOp::create(n, name, n.convert(one, n.getI64Type()), refusal);
  guardRange(n, size, size, /*isFinal=*/true);
  return range && range->first == range->second ? range->first : size;
}

} // namespace

DictionaryAttr boundsAt(Node &n) {
  auto bounds = modelOf(n)->getAttrOfType<DictionaryAttr>(BoundsAttrName);
  return bounds ? bounds : n.getDictionaryAttr({});
}

void setBounds(func::FuncOp function, DictionaryAttr bounds) {
  if (bounds.empty())
    function->removeAttr(BoundsAttrName);
  else
    function->setAttr(BoundsAttrName, bounds);
}

Dim declareSymbol(Node &n, StringRef stem, std::optional<Dim> bound) {
  std::string name = unusedName(n, stem);
  Shape entry;
  if (bound) {
    entry.push_back(max(Bounds(boundsAt(n)).largest(*bound), 0));
    n.guards().assume(*bound - Dim::symbol(name));
  }
  addBound(n, name, entry);
  return Dim::symbol(name);
}

Dim declareSize(Node &n, StringRef stem, std::optional<Dim> bound,
                std::optional<Dim> allowance) {
  Dim size = declareSymbol(n, stem, bound);
  StringRef name = *size.symbolName();
  n.state.sizeNames.insert(name.str());
  Bounds bounds(boundsAt(n));
  Dim most = bounds.largest(size);
  if (const auto *range = rangeOf(n, name))
    addBound(n, name,
             bounds.varies(most) ? range->second : min(most, range->second));
  else if (!bound && allowance)
    addBound(n, name, {size, *allowance});
  return size;
}

void guardRange(Node &n, Dim size, Dim value, bool isFinal) {
  StringRef name = *size.symbolName();
  if (const auto *range = rangeOf(n, name))
    GuardOp::create(
        n, Shape{range->second - value, isFinal ? value - range->first : 0},
        phrase("{}: {} is outside {}..{}, the range that --dim gave it",
               n.call.label(), quote(name), range->first, range->second));
}

std::optional<Dim> knownValue(Node &n, Value tensor) {
  if (auto formulas = n.state.evaluator.formulasOf(tensor))
    return formulas->front().whole;
  return std::nullopt;
}

std::optional<Dim> knownBeforeRun(Node &n, Value tensor) {
  if (std::optional<Dim> known = knownValue(n, tensor))
    return n.guards().max(*known, 0);
  return derive(n, n.state.evaluator.elementsOf(tensor)->front(), 1);
}

Shape toExtents(Node &n, Value tensor, const Role &role) {
  Evaluator &evaluator = n.state.evaluator;
  Shape extents;
  for (int64_t index : llvm::seq(product(shapeOf(tensor)).constant())) {
    // An earlier one may have been the same element.
    Element element = (*evaluator.elementsOf(tensor))[index];
    extents.push_back(element.formula ? floorOf(*element.formula)
                                      : toExtent(n, element, role));
    if (!element.formula && !elementOf(tensor).isFloat())
      evaluator.assign(element, extents.back());
  }
  return extents;
}

Dim toExtent(Node &n, Value tensor, StringRef stem, std::optional<Dim> bound) {
  std::string subject = stem.empty() ? "a size" : quote(stem);
  return n.guards().max(
      toExtents(n, n.reshape(tensor, {}), {subject, stem, bound})[0], 0);
}

Dim abbreviate(Node &n, Dim extent, StringRef stem, Dim bound) {
  constexpr int64_t MostAtoms = 24;
  if (isTractable(extent, MostAtoms))
    return extent;
  return toExtent(n, Element{extent, toScalar(n, extent)},
                  {"a size", stem, bound});
}

Value toScalar(Node &n, Dim extent) {
  return n.generate({}, [&] { return n.extent(extent); });
}

void failUnfixed(Node &n, ArrayRef<Dim> dims, StringRef problem) {
  llvm::SmallSetVector<StringRef, 4> names;
  for (Dim dim : dims)
    mentions(dim, [&](StringRef name) {
      names.insert(name);
      return false;
    });
  if (names.empty())
    fail("{}", problem);
  std::optional<StringRef> setting;
  for (StringRef name : names) {
    if (!boundsAt(n).contains(name))
      continue;
    setting = n.state.settings.lookup(name);
    if (!setting)
      fail("{}\n  note: only a run knows {}", problem, quote(name));
  }
  if (setting)
    failUnbound(problem, *setting);
  SmallVector<StringRef> given = symbolsOf(modelOf(n));
  bool areGiven = llvm::all_of(
      names, [&](StringRef name) { return llvm::is_contained(given, name); });
  fail("{}\n  help: fix {} with --dim or --shape", problem,
       areGiven ? llvm::join(llvm::map_range(names, quote), " and ")
                : "the inputs' sizes");
}

Shape randomStream(Node &n) {
  Shape stream;
  for (StringRef part : SeedSymbols) {
    addBound(n, part, Dim((1 << SeedSymbolBits) - 1));
    stream.push_back(Dim::symbol(part));
  }
  stream.append(n.state.counters);
  return stream;
}

} // namespace fusec::importer
