// The arena is a row of regions. Buffers are placed one by one, each in the
// free space where it adds least. So a large buffer's space is split among
// smaller ones while it is dead, and theirs is merged for it again.
//
// Which buffer is larger may depend on the symbols. Gaps are therefore found at
// one size, and taken only if they are proved for all. A region ends where the
// last of its buffers does, so no formula nests.
#include "Arena.h"

#include "fusec/abi.h"

namespace fusec {
namespace {

/// Bytes as a formula, and their number at the size that guides the plan.
struct Amount {
  Dim formula;
  double number = 0;

  Amount operator+(Amount other) const {
    return {formula + other.formula, number + other.number};
  }
};

struct Region {
  struct Tenant {
    const Buffer *buffer;
    Amount start, end;
  };
  /// By their starts.
  std::vector<Tenant> tenants;
  /// The ends of which any may turn out the greatest, and the greatest number.
  Shape ends;
  double size = 0;

  /// The lowest start that is clear of the tenants which live with `buffer`.
  /// None if it would add as much as a region of its own.
  std::optional<Amount> findRoom(const Buffer &buffer, Amount bytes) const {
    SmallVector<const Tenant *> rivals;
    for (const Tenant &tenant : tenants)
      if (tenant.buffer->birth <= buffer.death &&
          buffer.birth <= tenant.buffer->death)
        rivals.push_back(&tenant);
    auto isClear = [&](Amount start) {
      return llvm::all_of(rivals, [&](const Tenant *rival) {
        return provablyAtMost(rival->end.formula, start.formula) ||
               provablyAtMost(start.formula + bytes.formula,
                              rival->start.formula);
      });
    };
    Amount start;
    for (const Tenant *rival : rivals) {
      if (start.number + bytes.number <= rival->start.number && isClear(start))
        return start;
      if (rival->end.number > start.number)
        start = rival->end;
    }
    return start.number < size && isClear(start) ? std::optional(start)
                                                 : std::nullopt;
  }

  void add(const Tenant &tenant) {
    tenants.insert(llvm::partition_point(tenants,
                                         [&](const Tenant &other) {
                                           return other.start.number <=
                                                  tenant.start.number;
                                         }),
                   tenant);
    size = std::max(size, tenant.end.number);
    Dim end = tenant.end.formula;
    if (llvm::any_of(ends,
                     [&](Dim other) { return provablyAtMost(end, other); }))
      return;
    llvm::erase_if(ends, [&](Dim other) { return provablyAtMost(other, end); });
    ends.push_back(end);
  }
};

double valueAt(Dim bytes, double size, const Ranges &ranges) {
  return std::max(ranges.near(bytes, size), 1.0);
}

/// Takes the largest buffers first, or else the buffers in their own order.
Shape planAt(double size, bool bySize, ArrayRef<Buffer> buffers,
             const Ranges &ranges) {
  auto sizes = llvm::map_to_vector(buffers, [&](const Buffer &buffer) {
    Dim bytes = roundUp(buffer.bytes, FUSEC_WORKSPACE_ALIGNMENT);
    return Amount{bytes, valueAt(bytes, size, ranges)};
  });
  auto order = llvm::to_vector(llvm::seq(buffers.size()));
  if (bySize)
    llvm::sort(order, [&](size_t a, size_t b) {
      return std::pair(-sizes[a].number, a) < std::pair(-sizes[b].number, b);
    });

  std::vector<Region> regions;
  std::vector<std::pair<size_t, Amount>> places(buffers.size());
  for (size_t index : order) {
    Amount bytes = sizes[index];
    auto &[home, start] = places[index];
    home = regions.size();
    // What it adds, and then how far it is stacked, which may add at other
    // sizes.
    std::pair<double, double> least{bytes.number, 0};
    for (auto [number, region] : llvm::enumerate(regions))
      if (std::optional<Amount> room = region.findRoom(buffers[index], bytes)) {
        std::pair cost{std::max(room->number + bytes.number - region.size, 0.0),
                       room->number};
        if (cost < least)
          std::tie(least, home, start) = std::tuple(cost, number, *room);
      }
    if (home == regions.size())
      regions.emplace_back();
    regions[home].add({&buffers[index], start, start + bytes});
  }

  Shape starts{0}, offsets;
  for (const Region &region : regions) {
    Dim last = region.ends.front();
    for (Dim end : llvm::drop_begin(region.ends))
      last = max(last, end);
    starts.push_back(starts.back() + last);
  }
  for (auto [home, start] : places)
    offsets.push_back(starts[home] + start.formula);
  offsets.push_back(starts.back());
  return offsets;
}

} // namespace

Shape placeBuffers(ArrayRef<Buffer> buffers, const Ranges &ranges) {
  // Attention's scores are the largest buffers only in a long sequence.
  constexpr double Short = 64, Long = 1 << 14;
  std::vector<Shape> plans;
  for (bool bySize : {true, false}) {
    plans.push_back(planAt(Long, bySize, buffers, ranges));
    if (!isStatic(plans.back()))
      plans.push_back(planAt(Short, bySize, buffers, ranges));
  }
  auto cost = [&](const Shape &plan) {
    return valueAt(plan.back(), Short, ranges) *
           valueAt(plan.back(), Long, ranges);
  };
  return *llvm::min_element(
      plans, [&](const Shape &a, const Shape &b) { return cost(a) < cost(b); });
}

} // namespace fusec
