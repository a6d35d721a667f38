#include "Support/ConstantFolder.h"
#include "Support/KernelBuilder.h"
#include "fusec/Passes/Passes.h"

#include <deque>

namespace fusec {

#define GEN_PASS_DEF_FUSEPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// A kernel to be.
struct Group {
  SmallVector<Operation *> ops;
  /// Groups run in ascending order.
  int64_t order = 0;
  int64_t size = 0;
  /// Whether another group reads this one, which pins its order.
  bool isRead = false;
  StringRef refusal;

  bool multiplies() const { return isa<ConvOp, ContractOp>(ops[0]); }
};

int64_t sizeOf(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map ? int64_t(map.getBody().getOperations().size() +
                       map.getInputs().size()) -
                   2
             : 0;
}

class Grouper {
public:
  explicit Grouper(int64_t maxOps) : maxOps(maxOps) {}

  void add(Operation *op) {
    StringRef refusal;
    Group *group = isa<MapOp>(op) && maxOps ? choose(op, refusal) : nullptr;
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
    group.size += sizeOf(op);
    groupOf[op] = &group;
  }

  /// The group whose memory `value` reads, through any views and reshapes.
  Group *sourceOf(Value value) const {
    return groupOf.lookup(originOf(value).getDefiningOp());
  }

  /// Whether `map` needs of `group` only the element that it is computing.
  bool readsInStep(Operation *map, const Group &group) const {
    return llvm::all_of(map->getOperands(), [&](Value operand) {
      return sourceOf(operand) != &group ||
             (groupOf.contains(operand.getDefiningOp()) &&
              shapeOf(operand) == shapeOf(map->getResult(0)));
    });
  }

  StringRef whyNot(Operation *map, const Group &group) const {
    if (serialAxisOf(group.ops[0]))
      return "its producer is a scatter, scan or sort";
    if (!readsInStep(map, group))
      return "it reads its producer rearranged or broadcast";
    if (group.size + sizeOf(map) > maxOps)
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
    return !other.isRead && !isAnchor(other.ops[0]) &&
           readsInStep(map, other) &&
           group.size + other.size + sizeOf(map) <= maxOps && maxOps;
  }

  int64_t maxOps, last = 0;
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
    Grouper grouper(maxOps);
    for (Operation &op : model)
      if (isAnchor(&op) || isa<MapOp>(op))
        grouper.add(&op);

    Operation *end = model.getTerminator();
    DenseSet<Operation *> placed;
    for (const Group *group : grouper.inOrder()) {
      for (Operation *op : group->ops)
        placeOperands(op, end, placed);
      FusedOp kernel = buildKernel(group->ops, end, Views::Absorb);
      if (!group->refusal.empty())
        kernel->setAttr(UnfusedAttrName,
                        StringAttr::get(&getContext(), group->refusal));
    }
    placeOperands(end, end, placed);
    folder.eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
