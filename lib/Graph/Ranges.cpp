#include "fusec/Graph/Ranges.h"

#include "fusec/Graph/Control.h"

namespace fusec {

Ranges::Ranges(Operation *op) {
  for (; op; op = op->getParentOp())
    if (isa<ModuleOp>(op))
      given = op->getAttrOfType<DictionaryAttr>(RangesAttrName);
    else if (isa<func::FuncOp>(op))
      limits = op->getAttrOfType<DictionaryAttr>(BoundsAttrName);
}

Interval Ranges::of(Dim dim) const {
  return bounds(dim, [&](StringRef name) { return ofSymbol(name); });
}

Interval Ranges::ofSymbol(StringRef name) const {
  if (auto limit = limits ? limits.getAs<DimsAttr>(name) : nullptr)
    return {0, limit.getValue().size() != 1
                   ? INFINITY
                   : std::max(of(limit.getValue()[0]).high, 0.0)};
  if (auto range = given ? given.getAs<DenseI64ArrayAttr>(name) : nullptr)
    return {double(range[0]), double(range[1])};
  return {0, INFINITY};
}

double Ranges::near(Dim dim, double size) const {
  return bounds(dim,
                [&](StringRef name) {
                  auto [low, high] = ofSymbol(name);
                  return Interval{std::clamp(size, low, high),
                                  std::clamp(size, low, high)};
                })
      .high;
}

} // namespace fusec
