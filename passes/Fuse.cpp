#include "Support/ConstantFolder.h"
#include "Support/KernelBuilder.h"
#include "Support/Reductions.h"
#include "fusec/Passes/Passes.h"

#include <deque>

namespace fusec {

#define GEN_PASS_DEF_FUSEPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// A kernel to be.
struct Group {
  SmallVector<Operation *> ops;
  /// The first of them that is no map.
  Operation *anchor = nullptr;
  /// Groups run in ascending order.
  int64_t order = 0;
  int64_t size = 0;
  /// Whether another group reads this one, which pins its order.
  bool isRead = false;
  StringRef refusal;

  bool multiplies() const { return isa_and_present<ProductOp>(anchor); }
  ReduceOp reduction() const { return dyn_cast_if_present<ReduceOp>(anchor); }
};

int64_t sizeOf(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map ? int64_t(map.getBody().getOperations().size() +
                       map.getInputs().size()) -
                   2
             : 0;
}

/// Whether `map` computes, beside another result, terms that are only reduced.
bool gathersTerms(Operation *map) {
  return map->getNumResults() > 1 &&
         llvm::any_of(map->getResults(), [](Value result) {
           return !result.use_empty() &&
                  llvm::all_of(result.getUsers(), llvm::IsaPred<ReduceOp>);
         });
}

/// Whether `map` only dequantizes bytes for reductions, which can read those.
bool widensTerms(MapOp map) {
  auto widening = map.getYielded()[0].getDefiningOp<DequantizeOp>();
  return widening && widening.getX().getType().isInteger(8) &&
         isa<BlockArgument>(widening.getX()) &&
         llvm::all_of(map->getUsers(), llvm::IsaPred<ReduceOp>);
}

class Grouper {
public:
  Grouper(int64_t maxOps, bool longRows) : maxOps(maxOps), longRows(longRows) {}

  void add(Operation *op) {
    StringRef refusal;
    Group *group = nullptr;
    if (auto reduce = dyn_cast<ReduceOp>(op); reduce && maxOps)
      group = sweepFor(reduce);
    else if (auto map = dyn_cast<MapOp>(op); map && maxOps && !widensTerms(map))
      group = choose(op, refusal);
    if (!group)
      group = &groups.emplace_back(Group{.order = ++last, .refusal = refusal});
    for (Value operand : op->getOperands()) {
      Group *other = sourceOf(operand);
      if (!other || other == group)
        continue;
      if (other->order > group->order)
        group->order = ++last;
      if (isa<MapOp>(op) && canAbsorb(*group, *other, op))
        for (Operation *map : std::exchange(other->ops, {}))
          append(*group, map);
      else
        other->isRead = true;
    }
    append(*group, op);
  }

  SmallVector<const Group *> inOrder() const {
    SmallVector<const Group *> sorted;
    for (const Group &group : groups)
      if (!group.ops.empty())
        sorted.push_back(&group);
    llvm::sort(sorted, [](const Group *a, const Group *b) {
      return a->order < b->order;
    });
    return sorted;
  }

private:
  void append(Group &group, Operation *op) {
    group.ops.push_back(op);
    if (!group.anchor && !isa<MapOp>(op))
      group.anchor = op;
    group.size += sizeOf(op);
    groupOf[op] = &group;
  }

  /// The group whose memory `value` reads, through any views and reshapes.
  Group *sourceOf(Value value) const {
    return groupOf.lookup(originOf(value).getDefiningOp());
  }

  /// Whether `map` needs of `group` only the element that it is computing, or
  /// the totals of its row.
  bool readsInStep(Operation *map, const Group &group) const {
    Shape shape = shapeOf(map->getResult(0));
    ReduceOp reduce = group.reduction();
    bool readsRows = reduce && shape == shapeOf(reduce.getSource()) &&
                     (longRows || !hasFewLongRows(reduce));
    return llvm::all_of(map->getOperands(), [&](Value operand) {
      return sourceOf(operand) != &group ||
             (groupOf.contains(operand.getDefiningOp()) &&
              (readsRows || shapeOf(operand) == shape));
    });
  }

  /// The group that computes the terms of `reduce` or sweeps them already.
  Group *sweepFor(ReduceOp reduce) const {
    Value source = reduce.getSource();
    auto suits = [&](const Group *group) {
      return group && (!group->anchor || (group->reduction() &&
                                          group->reduction().admits(reduce)));
    };
    if (Group *producer = groupOf.lookup(source.getDefiningOp());
        suits(producer))
      return producer;
    for (Operation *user : source.getUsers())
      if (Group *sibling = groupOf.lookup(user);
          isa<ReduceOp>(user) && suits(sibling))
        return sibling;
    return nullptr;
  }

  StringRef whyNot(Operation *map, const Group &group) const {
    if (isa_and_present<SerialOp>(group.anchor))
      return "its producer is a scatter, scan or sort";
    if (group.anchor && !group.reduction() && gathersTerms(map))
      return "it shares a sweep with the reductions that read it";
    if (!readsInStep(map, group))
      return "it reads its producer rearranged or broadcast";
    // A normalization must fit behind whatever chain came before it.
    if (group.size + sizeOf(map) > maxOps * (group.reduction() ? 2 : 1))
      return "its producer's kernel is full";
    for (Value operand : map->getOperands())
      if (Group *other = sourceOf(operand);
          other && other->order > group.order && group.isRead)
        return "another operand is computed after its producer is needed";
    return "";
  }

  Group *choose(Operation *map, StringRef &refusal) const {
    Group *best = nullptr;
    auto merit = [](Group *g) { return std::pair(g->multiplies(), g->order); };
    for (Value operand : map->getOperands()) {
      Group *group = sourceOf(operand);
      if (!group)
        continue;
      if (StringRef reason = whyNot(map, *group); !reason.empty())
        refusal = reason;
      else if (!best || merit(group) > merit(best))
        best = group;
    }
    return best;
  }

  /// Maps that nothing has read yet can move down into the kernel of `map`.
  bool canAbsorb(const Group &group, const Group &other, Operation *map) const {
    return !other.isRead && !other.anchor && readsInStep(map, other) &&
           group.size + other.size + sizeOf(map) <= maxOps && maxOps;
  }

  int64_t maxOps, last = 0;
  bool longRows;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
};

/// Moves the views, reshapes and constants that `user` reads to the end.
void placeOperands(Operation *user, Operation *end,
                   DenseSet<Operation *> &placed) {
  for (Value operand : user->getOperands()) {
    Operation *op = operand.getDefiningOp();
    if (isa_and_present<ViewOp, ReshapeOp, ConstantOp>(op) &&
        placed.insert(op).second) {
      placeOperands(op, end, placed);
      op->moveBefore(end);
    }
  }
}

struct Fuse : impl::FusePassBase<Fuse> {
  using Base::Base;

  void runOnOperation() override {
    Block &model = getOperation().front();
    ConstantFolder folder(getOperation());
    folder.eraseDeadOps();
    Grouper grouper(maxOps, longRows);
    DenseSet<Operation *> placed;
    for (Operation &op : model) {
      if (isComputation(&op))
        grouper.add(&op);
      else if (isBarrier(&op))
        build(std::exchange(grouper, Grouper(maxOps, longRows)), &op, placed);
    }
    folder.eraseDeadOps();
  }

  void build(const Grouper &grouper, Operation *end,
             DenseSet<Operation *> &placed) {
    for (const Group *group : grouper.inOrder()) {
      for (Operation *op : group->ops)
        placeOperands(op, end, placed);
      FusedOp kernel = buildKernel(group->ops, end,
                                   scatters ? Views::Scatter : Views::Absorb);
      if (!group->refusal.empty())
        kernel->setAttr(UnfusedAttrName,
                        StringAttr::get(&getContext(), group->refusal));
    }
    placeOperands(end, end, placed);
  }
};

} // namespace
} // namespace fusec
