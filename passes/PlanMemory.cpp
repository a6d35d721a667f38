#include "Support/Arena.h"
#include "Support/Sizes.h"
#include "fusec/Graph/Addressing.h"
#include "fusec/Graph/Blocks.h"
#include "fusec/Graph/Control.h"
#include "fusec/Graph/Group.h"
#include "fusec/Passes/Passes.h"
#include "fusec/abi.h"

#include <deque>
#include <map>

namespace fusec {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// For each buffer, the last op that may read it.
DenseMap<Value, Operation *> findLastReaders(Block &body) {
  DenseMap<Value, Operation *> readers;
  auto note = [&](Value tensor, Operation *op) {
    Operation *&reader = readers[bufferOf(tensor)];
    if (!reader || reader->isBeforeInBlock(op))
      reader = op;
  };
  for (Operation &op : llvm::reverse(body)) {
    if (isa<ReshapeOp, MergeOp>(op))
      continue;
    for (Value operand : op.getOperands())
      note(operand, &op);
    for (Value result : op.getResults())
      note(result, &op);
    // A loop that doesn't run gives back its inputs.
    for (auto [input, result] : llvm::zip(op.getOperands(), op.getResults()))
      if (isCarried(result))
        note(input, readers.at(result));
  }
  return readers;
}

/// Whether `kernel` needs of its input `number` only the element that it is
/// about to store in its first result.
bool canUpdate(FusedOp kernel, unsigned number) {
  Value input = kernel.getOperand(number), result = kernel.getResult(0);
  ScheduleAttr schedule = kernel.getScheduleAttr();
  // A loop that doesn't run gives back its input, which may be this one.
  auto mayOverlap = [&](Value other) {
    return bufferOf(other) == bufferOf(input) || isCarried(bufferOf(other));
  };
  if (!schedule || !schedule.computesOnce() || kernel.getGather() ||
      (kernel.getAnchor() && kernel.getAnchor().takesPrologue()) ||
      shapeOf(input) != shapeOf(result) ||
      shapeOf(input) != kernel.getDomain() ||
      byteSize(input) != byteSize(result) ||
      llvm::count_if(kernel.getInputs(), mayOverlap) > 1)
    return false;
  // A scatter starts from its source. Other anchors read theirs more than once.
  Addressing addressing(kernel);
  auto readsInStep = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (innerAnchorOf(kernel) && user->isBeforeInBlock(addressing.anchor) &&
        isa<MapOp>(user))
      return false;
    return !isa<AnchorOp>(user) ||
           (isa<ScatterOp>(user) && use.getOperandNumber() == 0);
  };
  auto isDense = [&](const Strided &place) {
    return place.offset == 0 && place.strides == stridesOf(shapeOf(input));
  };
  for (const auto &[tensor, place] : addressing.reads)
    if (place.buffer == number &&
        !(isDense(place) && llvm::all_of(tensor.getUses(), readsInStep)))
      return false;
  return isDense(addressing.writes[0].second);
}

/// Lets `result` take over from an input that `isFree`, which it returns.
Value updateInPlace(Value result, function_ref<bool(Value)> isFree) {
  auto kernel = result.getDefiningOp<FusedOp>();
  if (!kernel || result != kernel.getResult(0))
    return {};
  for (auto [number, input] : llvm::enumerate(kernel.getInputs()))
    if (isFree(bufferOf(input)) && canUpdate(kernel, number)) {
      kernel.setUpdates(number);
      return bufferOf(input);
    }
  return {};
}

/// A rolling buffer may share the room of one that dies as it is born. In a
/// stack of layers, the lines that they all keep then lie in two rooms.
void shareRooms(Group &group) {
  DenseMap<Operation *, Operation *> next;
  for (auto [kernel, after] :
       llvm::zip(group.kernels, llvm::drop_begin(group.kernels)))
    next[kernel] = after;
  SmallVector<int64_t> rooms;
  for (auto &entry : group.buffers) {
    RollingBuffer &heir = entry.second;
    Value old = updateInPlace(entry.first, [&](Value input) {
      return group.buffers.contains(input) &&
             heir.trails(group.roomOf(input)) &&
             group.roomOf(input).last == heir.first;
    });
    for (Value other : group.buffers.keys())
      if (const RollingBuffer &room = group.roomOf(other);
          !old && next.lookup(room.last) == heir.first && heir.trails(room))
        old = other;
    if (old)
      group.share(group.roomOf(old).room, heir);
    rooms.push_back(heir.room);
  }
  group.op.setRooms(rooms);
}

/// Buffers that are laid out together: the arena, or the contents of a block.
struct Area {
  std::vector<Buffer> buffers;
  /// Their offsets, and last the bytes that they take.
  Shape places;
  /// The result that is written first.
  Value first;
  int64_t block = 0;
  /// The first and the last step that need any of it.
  int64_t birth = INT64_MAX, death = 0;

  int64_t blockCount() const {
    return isSizedByCallee(first) && isCarried(first) ? 2 : 1;
  }
};

/// Lets areas that never live together share a block. A block keeps its largest
/// size, so the largest areas choose first.
void numberBlocks(SmallVector<Area *> areas, const Sizes &sizes) {
  auto rank = [&](const Area *area) {
    return std::tuple(-sizes.of(area->places.back()), area->birth,
                      cast<OpResult>(area->first).getResultNumber());
  };
  std::ranges::sort(areas, {}, rank);
  for (auto [count, area] : llvm::enumerate(areas)) {
    auto collides = [&, area = area](const Area *other) {
      return other->block < area->block + area->blockCount() &&
             area->block < other->block + other->blockCount() &&
             other->birth <= area->death && area->birth <= other->death;
    };
    while (llvm::any_of(ArrayRef(areas).take_front(count), collides))
      ++area->block;
  }
}

class Planner {
public:
  explicit Planner(func::FuncOp function)
      : function(function), bounds(function), sizes(function),
        lastReader(findLastReaders(function.front())) {
    for (auto [step, op] : llvm::enumerate(function.front())) {
      steps[&op] = int64_t(step);
      for (StringRef symbol : symbolsSetBy(&op))
        settings[symbol] = int64_t(step);
    }
    for (GroupOp op : function.getOps<GroupOp>()) {
      shareRooms(groups.emplace_back(op));
      for (FusedOp kernel : groups.back().kernels)
        groupOf[kernel] = &groups.back();
    }
  }

  void run() {
    areas[Arena];
    for (WriterOp op : function.getOps<WriterOp>())
      for (Value result : llvm::map_range(op->getResults(), bufferOf))
        if (!homes.contains(result) &&
            !isa<func::ReturnOp>(lastReader.at(result)))
          house(result, op);

    SmallVector<Area *> late;
    for (auto &[key, area] : areas) {
      area.places = placeBuffers(area.buffers, Ranges(function));
      if (key != Arena)
        late.push_back(&area);
    }
    numberBlocks(late, sizes);
    for (WriterOp op : function.getOps<WriterOp>())
      annotate(op);
    for (const Group &group : groups)
      annotate(group);
    function->setAttr(ArenaAttrName, DimsAttr::get(function.getContext(),
                                                   areas[Arena].places.back()));
  }

private:
  /// An area holds the buffers whose sizes become known at one step. A result
  /// that a callee sizes has one to itself. Small ones are kept apart, since a
  /// list of indices that lives long would hold on to a large block.
  using Key = std::pair<int64_t, int64_t>;
  static constexpr Key Arena{-2, 0}, OnEntry{-1, 0};
  static constexpr int64_t SmallBytes = 1 << 20;

  struct Home {
    Key area;
    size_t number = 0;
    /// For a rolling buffer: the one that holds its lines between turns.
    std::optional<size_t> keep;
    /// Whether they stay in that one throughout, if the group is split.
    bool stays = false;
  };

  Key keyOf(Value buffer, Dim bytes) const {
    if (isSizedByCallee(buffer))
      return {steps.at(buffer.getDefiningOp()),
              cast<OpResult>(buffer).getResultNumber() + 1};
    Key key = bounds.varies(bytes) ? OnEntry : Arena;
    mentions(bytes, [&](StringRef symbol) {
      if (settings.contains(symbol))
        key = std::max(key, {settings.at(symbol), 0});
      return false;
    });
    if (key != Arena && sizes.of(bytes) > SmallBytes)
      key.second = -1;
    return key;
  }

  /// It may be negative where a guard that waits for a symbol will fail.
  Dim atLeastZero(Dim bytes) const {
    return bounds.symbols().empty() ? bytes : max(bytes, 0);
  }

  Dim roomFor(Value buffer) const {
    Dim bytes = atLeastZero(byteSize(buffer));
    return isCarried(buffer) ? 2 * roundUp(bytes, FUSEC_WORKSPACE_ALIGNMENT)
                             : bytes;
  }

  /// The steps for which `op` needs its tensors: in a group, all the turns.
  std::pair<int64_t, int64_t> spanOf(Operation *op) const {
    const Group *group = groupOf.lookup(op);
    return {steps.at(group ? group->op : op),
            steps.at(group ? group->kernels.back() : op)};
  }

  void house(Value buffer, Operation *writer) {
    int64_t birth = spanOf(writer).first,
            death = spanOf(lastReader.at(buffer)).second;
    const Group *group = groupOf.lookup(writer);
    Home &home = homes[buffer] = group && group->buffers.contains(buffer)
                                     ? houseLines(buffer, *group)
                                     : houseWhole(buffer, birth, death);
    Area &area = areas[home.area];
    if (!area.first)
      area.first = buffer;
    area.birth = std::min(area.birth, birth);
    area.death = std::max(area.death, death);
  }

  Home houseWhole(Value buffer, int64_t birth, int64_t death) {
    Operation *writer = buffer.getDefiningOp();
    Value old = updateInPlace(buffer, [&](Value input) {
      return homes.contains(input) && !isCarried(input) &&
             lastReader.at(input) == writer && !groupOf.contains(writer);
    });
    if (!old)
      return add(keyOf(buffer, byteSize(buffer)),
                 {roomFor(buffer), birth, death});
    Home home = homes.at(old);
    areas[home.area].buffers[home.number].death = death;
    return home;
  }

  /// A room is free for others between its last reader and its next turn. If it
  /// keeps few lines, they are copied out for that time. With many, all stay in
  /// a larger room and slide, unless a turn takes whole images.
  Home houseLines(Value buffer, const Group &group) {
    const RollingBuffer &rolling = group.roomOf(buffer);
    if (Value owner = group.buffers.begin()[rolling.room].first;
        owner != buffer)
      return homes.at(owner);
    Dim turn = group.turn();
    bool stays = double(2 * rolling.kept()) >
                 Ranges(function).near(turn * rolling.rate, FrameExtent);
    Dim lines = min(stays ? turn * rolling.rate : rolling.linesFor(turn, stays),
                    group.images() * rolling.height);
    Dim room = atLeastZero(rolling.planes * lines * rolling.lineBytes);
    Dim kept = atLeastZero(
        rolling.planes * group.isSplit() *
        (stays ? rolling.planeBytes(turn, stays) : rolling.keptPlaneBytes()));
    Home home = add(keyOf(buffer, room + kept),
                    {room, steps.at(rolling.first), steps.at(rolling.last)});
    if (auto [start, end] = spanOf(rolling.first); rolling.kept())
      home.keep = add(home.area, {kept, start, end}).number;
    home.stays = stays;
    return home;
  }

  /// From a room to where its lines lie between turns.
  Dim distanceToKeep(const Home &home) {
    const Shape &places = areas[home.area].places;
    return places[home.keep.value_or(home.number)] - places[home.number];
  }

  Home add(Key key, Buffer buffer) {
    areas[key].buffers.push_back(buffer);
    return {key, areas[key].buffers.size() - 1};
  }

  void annotate(const Group &group) {
    Shape distances;
    for (Value buffer : group.buffers.keys()) {
      const Home &home = homes.at(buffer);
      distances.push_back(home.stays ? 0 : distanceToKeep(home));
    }
    group.op.setKeepsAttr(DimsAttr::get(function.getContext(), distances));
    for (FusedOp kernel : group.kernels)
      spacePlanes(kernel, group);
  }

  /// The planes of a rolling buffer lie closer than those of its tensor.
  void spacePlanes(FusedOp kernel, const Group &group) {
    SmallVector<Attribute> all;
    bool isDense = true;
    for (auto [number, tensor] : llvm::enumerate(tensorsOf(kernel))) {
      Shape strides, shape = shapeOf(tensor);
      if (Value buffer = bufferOf(tensor);
          group.buffers.contains(buffer) && group.roomOf(buffer).planes != 1) {
        size_t axis =
            lineAccessOf(kernel, kernel.getPaceAttr().getAxis(), number)->axis;
        Dim plane = floorDiv(group.roomOf(buffer).planeBytes(
                                 group.turn(), homes.at(buffer).stays),
                             byteWidth(elementOf(tensor)));
        for (Dim outer : stridesOf(ArrayRef(shape).take_front(axis)))
          strides.push_back(outer * plane);
        strides.append(stridesOf(ArrayRef(shape).drop_front(axis)));
        isDense = false;
      }
      all.push_back(DimsAttr::get(function.getContext(), strides));
    }
    if (!isDense)
      kernel->setAttr(StridesAttrName,
                      ArrayAttr::get(function.getContext(), all));
  }

  void annotate(WriterOp op) {
    Shape offsets(op->getNumResults(), -1);
    SmallVector<std::optional<LateResult>> blocks(offsets.size());
    for (auto [result, offset, late] :
         llvm::zip(op->getResults(), offsets, blocks)) {
      Value buffer = bufferOf(result);
      if (!homes.contains(buffer))
        continue;
      const Home &home = homes.at(buffer);
      Area &area = areas[home.area];
      offset = area.places[home.number];
      if (home.stays)
        offset = offset + groupOf.at(op)->isSplit() * distanceToKeep(home);
      if (home.area == Arena)
        continue;
      late = {area.block};
      if (std::exchange(area.first, {}) && !isSizedByCallee(buffer))
        late->taken = area.places.back();
    }
    op.setOffsetsAttr(DimsAttr::get(function.getContext(), offsets));
    setLateResults(op, blocks);
  }

  func::FuncOp function;
  Bounds bounds;
  Sizes sizes;
  DenseMap<Value, Operation *> lastReader;
  DenseMap<Operation *, int64_t> steps;
  /// The step that sets each of the function's own symbols.
  llvm::StringMap<int64_t> settings;
  std::map<Key, Area> areas;
  DenseMap<Value, Home> homes;
  std::deque<Group> groups;
  DenseMap<Operation *, const Group *> groupOf;
};

struct PlanMemory : impl::PlanMemoryPassBase<PlanMemory> {
  void runOnOperation() override { Planner(getOperation()).run(); }
};

} // namespace
} // namespace fusec
