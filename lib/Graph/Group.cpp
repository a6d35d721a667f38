#include "fusec/Graph/Group.h"

#include "llvm/ADT/SetVector.h"

namespace fusec {
namespace {

/// `reach` is along `axis` of `tensor`, whose first axis must be `images`.
std::optional<LineAccess> place(ReachAttr reach, Value tensor, size_t axis,
                                Dim images) {
  Shape shape = shapeOf(tensor);
  if (!reach || !axis || shape[0] != images)
    return std::nullopt;
  return LineAccess{.reach = reach,
                    .axis = axis,
                    .planes = product(ArrayRef(shape).slice(1, axis - 1)),
                    .height = shape[axis],
                    .bytes = product(ArrayRef(shape).drop_front(axis + 1)) *
                             byteWidth(elementOf(tensor))};
}

/// Whether `op` is asked for the positions that its kernel is computing.
bool isInStep(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<ViewOp>(user) ? llvm::none_of(user->getUsers(), isComputation)
                             : !isComputation(user) || isInStep(user);
  });
}

/// What one use of an operand, as the body sees it, needs along `axis`.
ReachAttr reachOf(OpOperand &use, size_t axis, ArrayRef<Dim> domain) {
  Operation *user = use.getOwner();
  if (auto anchor = dyn_cast<AnchorOp>(user))
    return anchor.getReach(use.getOperandNumber(), axis);
  if (!isComputation(user) || !isInStep(user))
    return {};
  if (auto gather = dyn_cast<GatherOp>(user); gather && !use.getOperandNumber())
    return shapeOf(gather)[axis] == domain[axis] ? gather.getReach(axis)
                                                 : nullptr;
  return shapeOf(use.get())[axis] == domain[axis]
             ? ReachAttr::get(user->getContext())
             : nullptr;
}

/// The same in the source of `view`.
ReachAttr reachThrough(ViewOp view, ReachAttr reach, size_t axis) {
  int64_t step = view.getSteps()[axis];
  auto [least, most] = closeBounds(view.getStarts()[axis]);
  if (!reach || step < 1 || (step > 1 && reach.getSpread() > 1) ||
      !std::isfinite(most - least) || view.getAxes()[0] != 0 ||
      !view.keepsAxis(0))
    return {};
  int64_t spread = reach.getSpread();
  return ReachAttr::get(view.getContext(), reach.getStride() * step, spread,
                        reach.getLow() * step + int64_t(least) * spread,
                        reach.getHigh() * step + int64_t(most) * spread);
}

/// Adds how each reader of `value`, which is `argument` or its conversion or
/// view, needs the argument.
void collect(Value value, Value argument, size_t axis, ArrayRef<Dim> domain,
             SmallVectorImpl<std::optional<LineAccess>> &accesses) {
  auto view = value.getDefiningOp<ViewOp>();
  for (OpOperand &use : value.getUses()) {
    if (isa<ConvertOp, ViewOp>(use.getOwner())) {
      collect(use.getOwner()->getResult(0), argument, axis, domain, accesses);
      continue;
    }
    ReachAttr reach = reachOf(use, axis, domain);
    accesses.push_back(view && reach
                           ? place(reachThrough(view, reach, axis), argument,
                                   view.getAxes()[axis], domain[0])
                           : place(reach, argument, axis, domain[0]));
  }
}

std::optional<LineAccess> writeOf(FusedOp kernel, size_t axis,
                                  unsigned number) {
  if (kernel.getYielded()[number].getDefiningOp<EncodeOp>())
    return std::nullopt;
  if (auto view = kernel.getYielded()[number].getDefiningOp<ViewOp>()) {
    axis = llvm::find(view.getAxes(), int64_t(axis)) - view.getAxes().begin();
    if (view.getAxes()[0] != 0 || !view.keepsAxis(0) ||
        !view.keepsAxis(int64_t(axis)))
      return std::nullopt;
  }
  return place(ReachAttr::get(kernel.getContext()), kernel.getResult(number),
               axis, kernel.getDomain()[0]);
}

Dim stepsOf(ArrayRef<FusedOp> kernels) {
  Shape lengths;
  Dim most = 1;
  for (FusedOp kernel : kernels) {
    PaceAttr pace = kernel.getPaceAttr();
    Dim length = ceilDiv(kernel.getDomain()[pace.getAxis()], pace.getRate());
    if (!llvm::is_contained(lengths, length))
      most = max(most, lengths.emplace_back(length));
  }
  return most;
}

} // namespace

int64_t LineAccess::firstFrom(int64_t line) const {
  return llvm::divideFloorSigned(line * reach.getStride() + reach.getLow(),
                                 reach.getSpread());
}

int64_t LineAccess::endBefore(int64_t line) const {
  int64_t last = (line - 1) * reach.getStride() + reach.getHigh();
  return llvm::divideFloorSigned(last, reach.getSpread()) + 1;
}

bool computesLines(FusedOp kernel, size_t axis) {
  AnchorOp anchor = kernel.getAnchor();
  ScheduleAttr schedule = kernel.getScheduleAttr();
  if (!schedule || !schedule.getLinesAtOnce() ||
      axis >= kernel.getDomain().size())
    return false;
  // The emitters of windows and products number their pixels in order.
  return !anchor ||
         (anchor.getReach(0, 0) == ReachAttr::get(kernel.getContext()) &&
          anchor.getReach(0, axis) &&
          (axis == 1 || !isa<LocalOp, ProductOp>(*anchor)));
}

std::optional<LineAccess> lineAccessOf(FusedOp kernel, size_t axis,
                                       unsigned number) {
  if (number >= kernel.getNumOperands())
    return writeOf(kernel, axis, number - kernel.getNumOperands());
  Value argument = kernel.getBody().getArgument(number);
  SmallVector<std::optional<LineAccess>> accesses;
  collect(argument, argument, axis, kernel.getDomain(), accesses);
  std::optional<LineAccess> all;
  for (const std::optional<LineAccess> &access : accesses) {
    if (!access)
      return std::nullopt;
    ReachAttr a = access->reach, b = all ? all->reach : a;
    if (a.getStride() != b.getStride() || a.getSpread() != b.getSpread() ||
        (all && all->axis != access->axis))
      return std::nullopt;
    all = access;
    all->reach = ReachAttr::get(a.getContext(), a.getStride(), a.getSpread(),
                                std::min(a.getLow(), b.getLow()),
                                std::max(a.getHigh(), b.getHigh()));
  }
  return all;
}

SmallVector<Operation *> accessorsOf(Value buffer) {
  llvm::SmallSetVector<Value, 8> names;
  llvm::SmallSetVector<Operation *, 8> accessors;
  names.insert(buffer);
  for (size_t next = 0; next < names.size(); ++next) {
    SmallVector<Operation *> ops(names[next].getUsers());
    if (Operation *writer = names[next].getDefiningOp())
      ops.push_back(writer);
    for (Operation *op : ops)
      if (isa<ReshapeOp, MergeOp>(op))
        names.insert_range(tensorsOf(op));
      else
        accessors.insert(op);
  }
  return llvm::to_vector(accessors);
}

Group::Group(GroupOp op) : op(op) {
  for (Operation *next = op->getNextNode(); !isa<GroupOp>(next);
       next = next->getNextNode()) {
    if (auto kernel = dyn_cast<FusedOp>(next); kernel && kernel.getPace())
      kernels.push_back(kernel);
    else if (!isa<ConstantOp, ReshapeOp, MergeOp>(next))
      break;
  }
  steps = stepsOf(kernels);

  DenseSet<Operation *> members(llvm::from_range, kernels);
  // Each access may have lines of its own size. The buffer has the finest.
  struct Span {
    LineAccess access;
    int64_t rate, low, high;
    FusedOp kernel;
  };
  llvm::MapVector<Value, SmallVector<std::optional<Span>, 2>> spans;
  for (FusedOp kernel : kernels)
    for (auto [number, tensor] : llvm::enumerate(tensorsOf(kernel))) {
      PaceAttr pace = kernel.getPaceAttr();
      std::optional<Span> &span = spans[bufferOf(tensor)].emplace_back();
      if (auto access = lineAccessOf(kernel, pace.getAxis(), number))
        span = {*access,
                pace.getRate() * access->reach.getStride() /
                    access->reach.getSpread(),
                access->firstFrom(pace.getLead()),
                access->endBefore(pace.getLead()), kernel};
    }

  for (auto &[buffer, all] : spans) {
    if (!members.contains(buffer.getDefiningOp()) ||
        !llvm::all_of(all, [](auto &span) { return span.has_value(); }) ||
        !llvm::all_of(accessorsOf(buffer),
                      [&](Operation *user) { return members.contains(user); }))
      continue;
    Span finest = **llvm::max_element(
        all, [](auto &a, auto &b) { return a->rate < b->rate; });
    if (llvm::any_of(all, [&](auto &span) { return finest.rate % span->rate; }))
      continue;
    RollingBuffer rolling{.planes = finest.access.planes,
                          .height = finest.access.height,
                          .lineBytes = finest.access.bytes,
                          .rate = finest.rate,
                          .low = INT64_MAX,
                          .high = INT64_MIN,
                          .first = all.front()->kernel,
                          .last = all.back()->kernel,
                          .room = std::ssize(buffers)};
    for (const Span &span : llvm::make_pointee_range(all)) {
      int64_t factor = finest.rate / span.rate;
      rolling.low = std::min(rolling.low, span.low * factor);
      rolling.high = std::max(rolling.high, span.high * factor);
    }
    buffers[buffer] = rolling;
  }
  if (std::optional<ArrayRef<int64_t>> rooms = op.getRooms())
    for (auto [room, buffer] : llvm::zip_equal(*rooms, buffers.values()))
      share(room, buffer);
}

void Group::share(int64_t room, RollingBuffer &heir) {
  RollingBuffer &all = buffers.begin()[room].second;
  all.low = heir.low;
  all.last = heir.last;
  heir.room = room;
}

} // namespace fusec
