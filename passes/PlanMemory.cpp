#include "Support/Arena.h"
#include "Support/Sizes.h"
#include "fusec/Graph/Addressing.h"
#include "fusec/Graph/Blocks.h"
#include "fusec/Graph/Control.h"
#include "fusec/Passes/Passes.h"
#include "fusec/abi.h"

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
  if (!schedule || !schedule.computesOnce() ||
      shapeOf(input) != shapeOf(result) ||
      shapeOf(input) != kernel.getDomain() ||
      byteSize(input) != byteSize(result) ||
      llvm::count_if(kernel.getInputs(), mayOverlap) > 1)
    return false;
  // A scatter starts from its source. Other anchors read theirs more than once.
  Addressing addressing(kernel);
  auto readsInStep = [](OpOperand &use) {
    Operation *user = use.getOwner();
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
  return !kernel.getAnchorAs<ReduceOp>() &&
         isDense(addressing.writes[0].second);
}

/// Buffers that are laid out together: the arena, or the contents of a block.
struct Area {
  std::vector<Buffer> buffers;
  /// Their offsets, and last the bytes that they take.
  Shape places;
  /// The result that is written first.
  Value first;
  int64_t block = 0;

  int64_t birth() const { return buffers.front().birth; }
  int64_t death() const {
    return std::ranges::max(buffers, {}, &Buffer::death).death;
  }
  int64_t blockCount() const {
    return isSizedByCallee(first) && isCarried(first) ? 2 : 1;
  }
};

/// Lets areas that never live together share a block. A block keeps its largest
/// size, so the largest areas choose first.
void numberBlocks(SmallVector<Area *> areas, const Sizes &sizes) {
  auto rank = [&](const Area *area) {
    return std::tuple(-sizes.of(area->places.back()), area->birth(),
                      cast<OpResult>(area->first).getResultNumber());
  };
  std::ranges::sort(areas, {}, rank);
  for (auto [count, area] : llvm::enumerate(areas)) {
    auto collides = [&, area = area](const Area *other) {
      return other->block < area->block + area->blockCount() &&
             area->block < other->block + other->blockCount() &&
             other->birth() <= area->death() && area->birth() <= other->death();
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
  }

  void run() {
    areas[Arena];
    for (WriterOp op : function.getOps<WriterOp>())
      for (Value result : llvm::map_range(op->getResults(), bufferOf))
        if (!homes.contains(result) &&
            !isa<func::ReturnOp>(lastReader.at(result)))
          house(result, steps[op]);

    SmallVector<Area *> late;
    for (auto &[key, area] : areas) {
      area.places = placeBuffers(area.buffers, Ranges(function));
      if (key != Arena)
        late.push_back(&area);
    }
    numberBlocks(late, sizes);
    for (WriterOp op : function.getOps<WriterOp>())
      annotate(op);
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

  Key keyOf(Value buffer) const {
    if (isSizedByCallee(buffer))
      return {steps.at(buffer.getDefiningOp()),
              cast<OpResult>(buffer).getResultNumber() + 1};
    Key key = bounds.varies(byteSize(buffer)) ? OnEntry : Arena;
    mentions(byteSize(buffer), [&](StringRef symbol) {
      if (settings.contains(symbol))
        key = std::max(key, {settings.at(symbol), 0});
      return false;
    });
    if (key != Arena && sizes.of(byteSize(buffer)) > SmallBytes)
      key.second = -1;
    return key;
  }

  Dim roomFor(Value buffer) const {
    // It may be negative where a guard that waits for a symbol will fail.
    Dim bytes =
        bounds.symbols().empty() ? byteSize(buffer) : max(byteSize(buffer), 0);
    return isCarried(buffer) ? 2 * roundUp(bytes, FUSEC_WORKSPACE_ALIGNMENT)
                             : bytes;
  }

  /// A kernel's first result may take over from an input that dies there.
  Value findPredecessor(Value buffer) const {
    auto kernel = buffer.getDefiningOp<FusedOp>();
    if (!kernel || buffer != kernel.getResult(0))
      return {};
    for (auto [number, input] : llvm::enumerate(kernel.getInputs()))
      if (Value old = bufferOf(input); homes.contains(old) && !isCarried(old) &&
                                       lastReader.at(old) == kernel &&
                                       canUpdate(kernel, number)) {
        kernel.setUpdates(number);
        return old;
      }
    return {};
  }

  void house(Value buffer, int64_t birth) {
    Value old = findPredecessor(buffer);
    Home home = old ? homes.at(old) : Home{keyOf(buffer)};
    Area &area = areas[home.area];
    if (!old) {
      home.number = area.buffers.size();
      area.buffers.push_back({roomFor(buffer), birth});
    }
    if (!area.first)
      area.first = buffer;
    area.buffers[home.number].death = steps[lastReader.at(buffer)];
    homes[buffer] = home;
  }

  void annotate(WriterOp op) {
    Shape offsets(op->getNumResults(), -1);
    SmallVector<std::optional<LateResult>> blocks(offsets.size());
    for (auto [result, offset, late] :
         llvm::zip(op->getResults(), offsets, blocks)) {
      Value buffer = bufferOf(result);
      if (!homes.contains(buffer))
        continue;
      auto [key, number] = homes[buffer];
      Area &area = areas[key];
      offset = area.places[number];
      if (key == Arena)
        continue;
      late = {area.block};
      if (std::exchange(area.first, {}) && !isSizedByCallee(buffer))
        late->taken = area.places.back();
    }
    op.setOffsetsAttr(DimsAttr::get(function.getContext(), offsets));
    setLateResults(op, blocks);
  }

  struct Home {
    Key area;
    size_t number = 0;
  };

  func::FuncOp function;
  Bounds bounds;
  Sizes sizes;
  DenseMap<Value, Operation *> lastReader;
  DenseMap<Operation *, int64_t> steps;
  /// The step that sets each of the function's own symbols.
  llvm::StringMap<int64_t> settings;
  std::map<Key, Area> areas;
  DenseMap<Value, Home> homes;
};

struct PlanMemory : impl::PlanMemoryPassBase<PlanMemory> {
  void runOnOperation() override { Planner(getOperation()).run(); }
};

} // namespace
} // namespace fusec
