#include "fusec/Graph/Group.h"
#include "Support/Patches.h"
#include "Support/Sizes.h"
#include "fusec/Graph/Ranges.h"
#include "fusec/Passes/Passes.h"

#include "llvm/ADT/SetVector.h"

namespace fusec {

#define GEN_PASS_DEF_GROUPPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Lines for each line of a group's first convolution or pool.
struct Rate {
  int64_t lines = 1, per = 1;

  Rate times(int64_t numerator, int64_t denominator) const {
    int64_t common = std::gcd(lines * numerator, per * denominator);
    return {lines * numerator / common, per * denominator / common};
  }
  friend bool operator==(Rate, Rate) = default;
};

/// How fast a group goes through a tensor, in lines of `bytes`.
struct Flow {
  Rate rate;
  Dim planes, bytes;

  /// The same in the lines of `access`, if the two sizes have a fixed ratio.
  std::optional<Rate> inLinesOf(const LineAccess &access) const {
    auto scale = [](Dim dim) {
      return std::abs(dim.isConstant() ? dim.constant()
                                       : dim.terms()[0].coefficient);
    };
    int64_t own = scale(bytes), other = scale(access.bytes);
    if (!own || !other || planes != access.planes ||
        bytes * other != access.bytes * own)
      return std::nullopt;
    return rate.times(own, other);
  }
};

struct Member {
  size_t axis;
  Rate rate;
  int64_t lead = 0;

  Flow flowThrough(const LineAccess &access) const {
    return {rate.times(access.reach.getStride(), access.reach.getSpread()),
            access.planes, access.bytes};
  }
};

/// Grows one group from a convolution or a pool.
class Former {
public:
  Former(FusedOp seed, int64_t turnBytes)
      : ranges(seed), images(seed.getDomain()[0]), turnBytes(turnBytes) {
    if (!isLarge(seed.getResult(0)))
      return;
    admit(seed, {.axis = 1});
    addReaders(seed);
    dropSmallTail();
    addWriters();
  }

  /// Those that it found, whether or not they are worth a group.
  auto kernels() const { return members.keys(); }

  void form() {
    if (llvm::none_of(flows.keys(), [&](Value buffer) {
          return isLarge(buffer) && isInner(buffer);
        }))
      return;
    for (auto [reader, reason] : refusals)
      reader->setAttr(UngroupedAttrName,
                      StringAttr::get(reader->getContext(), reason));
    GroupOp group = gather();
    setPaces();
    group.setTurn(chooseTurn(Group(group)));
  }

private:
  /// An image of up to this many turns' bytes loses more by them than it gains.
  static constexpr int64_t SmallTurns = 3;
  /// A step would be too long beyond this many lines of any kernel.
  static constexpr int64_t MostLinesPerStep = 1 << 14;

  bool isLarge(Value tensor) const {
    if (!rankOf(tensor))
      return false;
    Dim bytes = product(ArrayRef(shapeOf(tensor)).drop_front()) *
                byteWidth(elementOf(tensor));
    return ranges.of(bytes).high > double(SmallTurns * turnBytes);
  }

  bool isMember(Operation *op) const {
    return isa<FusedOp>(op) && members.contains(cast<FusedOp>(op));
  }

  bool isInner(Value buffer) const {
    return buffer.getDefiningOp() &&
           llvm::all_of(accessorsOf(buffer),
                        [&](Operation *op) { return isMember(op); });
  }

  /// A kernel should start and end its turns at multiples of this.
  static int64_t unitOf(FusedOp kernel) {
    int64_t unit = kernel.getScheduleAttr().getLinesAtOnce();
    auto local = kernel.getAnchorAs<LocalOp>();
    // Lines that are computed at once lie a dilation apart.
    return local ? unit * local.getWindow()[0].spread *
                       (unit > 1 ? local.getWindow()[0].dilation : 1)
                 : unit;
  }

  /// The least step in which `kernel` too advances by whole units.
  int64_t stepWith(FusedOp kernel, const Member &member) const {
    int64_t least = std::lcm(step, member.rate.times(1, unitOf(kernel)).per);
    for (unsigned number : llvm::seq(kernel.getNumOperands()))
      if (auto access = lineAccessOf(kernel, member.axis, number))
        least = std::lcm(least, member.flowThrough(*access).rate.per);
    return least;
  }

  void admit(FusedOp kernel, Member member) {
    members[kernel] = member;
    step = stepWith(kernel, member);
    for (auto [number, tensor] : llvm::enumerate(tensorsOf(kernel))) {
      auto access = lineAccessOf(kernel, member.axis, number);
      if (access || number >= kernel.getNumOperands())
        flows.try_emplace(bufferOf(tensor),
                          access ? std::optional(member.flowThrough(*access))
                                 : std::nullopt);
    }
  }

  /// How `kernel` would keep step along `axis` with those of its tensors that
  /// `isShared` with the group, if it can.
  std::optional<Member> fit(FusedOp kernel, size_t axis,
                            function_ref<bool(Value)> isShared) const {
    std::optional<Member> member;
    for (auto [number, tensor] : llvm::enumerate(tensorsOf(kernel))) {
      if (!isShared(tensor))
        continue;
      std::optional<Flow> flow = flows.lookup(bufferOf(tensor));
      auto access = lineAccessOf(kernel, axis, number);
      auto rate = flow && access ? flow->inLinesOf(*access) : std::nullopt;
      if (!rate)
        return std::nullopt;
      rate = rate->times(access->reach.getSpread(), access->reach.getStride());
      if (member && member->rate != *rate)
        return std::nullopt;
      member = {axis, *rate};
    }
    if (member && std::max(member->rate.lines, stepWith(kernel, *member)) >
                      MostLinesPerStep)
      return std::nullopt;
    return member;
  }

  /// Admits `kernel` if it can keep step. Otherwise says why not.
  StringRef join(FusedOp kernel, function_ref<bool(Value)> isShared) {
    Shape domain = kernel.getDomain();
    if (domain.size() < 2 || domain[0] != images)
      return "it does not keep the images apart";
    // It has no code, so it would not pass lines on to the next turn.
    if (product(domain) == 0)
      return "it is empty";
    for (size_t axis : llvm::seq<size_t>(1, domain.size()))
      if (computesLines(kernel, axis))
        if (std::optional<Member> member = fit(kernel, axis, isShared)) {
          admit(kernel, *member);
          return "";
        }
    return kernel.getAnchorAs<ReduceOp>() || kernel.getAnchorAs<SerialOp>()
               ? "it needs all the lines of an image"
               : "it does not read the lines in order, a few at a time";
  }

  void addReaders(FusedOp seed) {
    // The ops that give what the group writes, and those that wait for its end.
    DenseSet<Operation *> inside{seed}, after;
    auto uses = [](Operation *op) { return llvm::range_size(op->getUses()); };
    size_t unread = uses(seed);
    DenseSet<Value> written(llvm::from_range,
                            llvm::map_range(seed.getOutputs(), bufferOf));
    for (Operation *op = seed->getNextNode(); unread && !isBarrier(op);
         op = op->getNextNode()) {
      auto countFrom = [&](const DenseSet<Operation *> &ops) {
        return llvm::count_if(op->getOperands(), [&](Value operand) {
          return ops.contains(operand.getDefiningOp());
        });
      };
      size_t read = countFrom(inside);
      unread -= read;
      bool waits = countFrom(after);
      if (auto kernel = dyn_cast<FusedOp>(op); kernel && read && !waits)
        if (StringRef reason = join(kernel,
                                    [&](Value tensor) {
                                      return written.contains(bufferOf(tensor));
                                    });
            !reason.empty()) {
          refusals.emplace_back(kernel, reason);
          waits = true;
        }
      if (waits) {
        after.insert(op);
      } else if (read) {
        inside.insert(op);
        unread += uses(op);
        written.insert_range(llvm::map_range(op->getResults(), bufferOf));
      }
    }
  }

  /// Once the tensors have become small, the kernels are better off alone.
  void dropSmallTail() {
    auto readsLarge = [&](FusedOp kernel) {
      return llvm::any_of(kernel.getInputs(), [&](Value input) {
        return flows.contains(bufferOf(input)) && isLarge(input);
      });
    };
    while (!members.empty() && !readsLarge(members.back().first) &&
           members.size() > 1) {
      refusals.assign(1, {members.back().first, "its inputs are small"});
      members.pop_back();
    }
  }

  /// Those that write large tensors for the group alone, from its inputs.
  void addWriters() {
    auto isRead = [&](Value tensor) {
      return llvm::all_of(accessorsOf(tensor), [&](Operation *op) {
        auto kernel = dyn_cast<FusedOp>(op);
        if (!kernel)
          return false;
        for (auto [number, input] : llvm::enumerate(kernel.getInputs()))
          if (bufferOf(input) == bufferOf(tensor) && !keepsStep(kernel, number))
            return false;
        return true;
      });
    };
    for (Operation *op = members.back().first; op && !isBarrier(op);
         op = op->getPrevNode())
      if (auto kernel = dyn_cast<FusedOp>(op);
          kernel && !isMember(kernel) && !kernel.getPace() &&
          flows.contains(bufferOf(kernel.getResult(0))) &&
          isLarge(kernel.getResult(0)) &&
          llvm::all_of(kernel.getOutputs(), isRead))
        join(kernel,
             [&](Value tensor) { return tensor.getDefiningOp() == kernel; });
  }

  /// Whether `kernel` is a member that reads its input `number` as it flows.
  bool keepsStep(FusedOp kernel, unsigned number) const {
    if (!isMember(kernel))
      return false;
    const Member &member = members.find(kernel)->second;
    auto access = lineAccessOf(kernel, member.axis, number);
    std::optional<Flow> flow =
        flows.lookup(bufferOf(kernel.getOperand(number)));
    return access && flow &&
           flow->inLinesOf(*access) == member.flowThrough(*access).rate;
  }

  /// Moves the ops that lie between the members to before or after them.
  GroupOp gather() {
    auto sorted = members.takeVector();
    llvm::sort(sorted, [](const auto &a, const auto &b) {
      return a.first->isBeforeInBlock(b.first);
    });
    for (const auto &entry : sorted)
      members.insert(entry);
    FusedOp first = sorted.front().first, last = sorted.back().first;
    OpBuilder builder(first);
    auto group =
        GroupOp::create(builder, first.getLoc(), Shape{1}, nullptr, nullptr);
    Operation *end = last->getNextNode();
    DenseSet<Operation *> inside, after;
    for (Operation *op = first, *next = nullptr; !inside.contains(last);
         op = next) {
      next = op->getNextNode();
      auto readsFrom = [&](const DenseSet<Operation *> &ops) {
        return llvm::any_of(op->getOperands(), [&](Value operand) {
          return ops.contains(operand.getDefiningOp());
        });
      };
      if (isMember(op) ||
          (!isa<FusedOp>(op) && readsFrom(inside) && !readsFrom(after))) {
        inside.insert(op);
      } else if (readsFrom(inside) || readsFrom(after)) {
        after.insert(op);
        op->moveBefore(end);
      } else {
        op->moveBefore(group);
      }
    }
    return group;
  }

  /// Each kernel stays just as far ahead as its readers need.
  void setPaces() {
    DenseMap<Value, SmallVector<std::pair<LineAccess, Member>, 1>> readers;
    for (auto &[kernel, member] : llvm::reverse(members)) {
      std::optional<int64_t> lead;
      for (Value result : kernel.getOutputs())
        for (const auto &[access, reader] : readers.lookup(bufferOf(result))) {
          Rate theirs = reader.flowThrough(access).rate;
          Rate ratio = member.rate.times(theirs.per, theirs.lines);
          lead = std::max(lead.value_or(INT64_MIN),
                          llvm::divideCeilSigned(access.endBefore(reader.lead) *
                                                     ratio.lines,
                                                 ratio.per));
        }
      // A transposed convolution computes all its phases together.
      auto local = kernel.getAnchorAs<LocalOp>();
      member.lead =
          roundUp(lead.value_or(0), local ? local.getWindow()[0].spread : 1)
              .constant();
      for (auto [number, input] : llvm::enumerate(kernel.getInputs()))
        if (auto access = lineAccessOf(kernel, member.axis, number))
          readers[bufferOf(input)].emplace_back(*access, member);
      kernel.setPaceAttr(
          PaceAttr::get(kernel.getContext(), int64_t(member.axis),
                        member.rate.times(step, 1).lines, member.lead));
    }
  }

  Dim chooseTurn(const Group &group) const {
    // For the sake of threads or of weights, a turn may grow by this factor.
    constexpr int64_t MostGrowth = 16;
    Dim widest = 1, steps = 1;
    int64_t rate = 1;
    for (const RollingBuffer &buffer : group.buffers.values())
      if (Dim bytes = buffer.planes * buffer.lineBytes * buffer.rate;
          ranges.near(bytes, FrameExtent) > ranges.near(widest, FrameExtent)) {
        widest = bytes;
        steps = ceilDiv(buffer.height, buffer.rate);
        rate = buffer.rate;
      }
    auto stepsIn = [&](int64_t turns) {
      return floorDiv(turns * turnBytes, widest);
    };
    Dim grown = min(stepsIn(MostGrowth),
                    max(stepsForThreads(group, rate), stepsForWeights(group)));
    // It is 0 unless a whole image fits.
    Dim whole =
        min(floorDiv(stepsIn(SmallTurns), steps), 1) * stepsIn(SmallTurns);
    return max(max(stepsIn(1), 1), max(grown, whole));
  }

  /// Threads wait for each other after each kernel, and swap lines at the ends
  /// of their shares. So light kernels want more lines, of which a step has
  /// `rate`.
  int64_t stepsForThreads(const Group &group, int64_t rate) const {
    // With fewer lines, a turn would copy more for the next than it computes.
    constexpr double LeastLines = 4, MostLines = 16, EnoughOperations = 1e8;
    double operations = 0;
    for (FusedOp kernel : group.kernels) {
      Shape step = kernel.getDomain();
      step[0] = 1;
      step[kernel.getPaceAttr().getAxis()] = kernel.getPaceAttr().getRate();
      operations += ranges.near(
          product(step) * kernel.countOperations(/*perTerm=*/1), FrameExtent);
    }
    double each = std::max(operations / double(group.kernels.size()), 1.0);
    double lines = std::clamp(EnoughOperations / each * double(rate),
                              LeastLines, MostLines);
    return int64_t(std::ceil(lines / double(rate)));
  }

  /// Weights that don't stay in cache come from memory in each turn, so the
  /// kernel that has the most should use them for many rows.
  static Dim stepsForWeights(const Group &group) {
    constexpr int64_t CachedBytes = 1 << 20, EnoughRows = 128;
    Dim steps = 1;
    int64_t most = CachedBytes;
    for (FusedOp kernel : group.kernels) {
      Dim bytes = kernel.getPacking() ? byteSize(anchorInput(kernel, 1)) : 0;
      if (!bytes.isConstant() || bytes.constant() <= most)
        continue;
      most = bytes.constant();
      Shape domain = kernel.getDomain();
      steps = ceilDiv(EnoughRows * pixelsPerRow(kernel.getScheduleAttr()),
                      product(ArrayRef(domain).drop_front(2).drop_back()) *
                          kernel.getPaceAttr().getRate());
    }
    return steps;
  }

  Ranges ranges;
  Dim images;
  int64_t turnBytes;
  llvm::MapVector<FusedOp, Member> members;
  /// For the members' buffers. None if its lines are not the writer's.
  llvm::MapVector<Value, std::optional<Flow>> flows;
  /// The lines of the seed in one step.
  int64_t step = 1;
  SmallVector<std::pair<FusedOp, StringRef>> refusals;
};

struct GroupPass : impl::GroupPassBase<GroupPass> {
  using Base::Base;

  void runOnOperation() override {
    DenseSet<Operation *> tried;
    for (FusedOp seed : llvm::to_vector(getOperation().getOps<FusedOp>()))
      if (seed.getAnchorAs<LocalOp>() && computesLines(seed, 1) &&
          !tried.contains(seed)) {
        Former former(seed, turnBytes);
        former.form();
        tried.insert_range(former.kernels());
      }
  }
};

} // namespace
} // namespace fusec
