// The threads of a block that share a row.
#pragma once

#include "Emitters.h"

namespace fusec::codegen {

/// All of a block's threads must call its functions together.
class Team {
public:
  Team(TeamAttr attr, Emitter &e, Thread &self, Dim rows)
      : attr(attr), self(self), e(e), members(attr.getMembers()),
        stride(attr.getAcross() ? attr.getTeams() : 1),
        member(self.thread / stride % members),
        number(attr.getAcross() ? self.thread % stride : self.thread / members),
        part(e, attr.getSplit(), ceilDiv(rows, attr.getTeams()), self.block) {
    row = part.group * attr.getTeams() + number;
    exists = isMultiple(rows, attr.getTeams()) ? 1 : row < e.index(rows);
    row = select(exists, row, 0);
  }

  Dim blocks() const { return part.groups * part.count; }

  /// This thread's, if the members of all parts take turns.
  Turns turns() const {
    return {part.number * members + member, e.index(part.count) * members};
  }

  /// The `values` of all members of all parts, merged with `start`. Only the
  /// first member of one part has that, and the other parts end here.
  Values join(const Values &values, const Values &start, Merge merge) const {
    Values own = total(values, merge);
    return self.join(part, {attr.getTeams(), number, member < 1}, own, start,
                     merge);
  }

  /// The `values` of all members, merged in their order. Those of the members
  /// ahead of this one are also merged in front of `earlier`, if it is given.
  Values total(Values values, Merge merge, Values *earlier = nullptr) const {
    for (int64_t bit = 1; bit < members; bit *= 2) {
      Value isUpper = e.condition(member / bit % 2);
      auto pick = [&](const Values &upper, const Values &lower) {
        Values picked;
        for (auto [a, b] : llvm::zip(upper, lower))
          picked.push_back(arith::SelectOp::create(e, isUpper, a, b));
        return picked;
      };
      Values others = llvm::map_to_vector<12>(values, [&](Value value) {
        return self.exchange(value, bit * stride, attr.getThreads());
      });
      if (earlier)
        *earlier = pick(merge(others, *earlier), *earlier);
      Values first = pick(others, values);
      values = merge(first, pick(values, others));
    }
    return values;
  }

private:
  TeamAttr attr;
  Thread &self;
  Emitter &e;

public:
  /// Members lie `stride` threads apart.
  const int64_t members, stride;
  /// This thread's place in the team, and the team's in the block.
  const Index member, number;
  const Part part;
  /// A team past the last row has row 0.
  Index row, exists;
};

} // namespace fusec::codegen
