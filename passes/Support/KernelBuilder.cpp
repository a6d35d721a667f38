#include "KernelBuilder.h"

#include "Sizes.h"
#include "fusec/Graph/Addressing.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace fusec {
namespace {

/// Whether a kernel is better off reading `view` in place than from a copy.
bool readsInPlace(OpOperand &use, ViewOp view) {
  Operation *reader = use.getOwner();
  if (isa<MapOp>(reader))
    return true;
  if (view.getFill())
    return false;
  if (auto gather = dyn_cast<GatherOp>(reader))
    return use.getOperandNumber() > 0 || !readsCopy(gather);
  // These load each vector of channels once per tap, unless it would be mostly
  // empty.
  auto product = dyn_cast<ProductOp>(reader);
  if (isa<LocalOp>(reader) && (!product || product.getMatrices().groups > 1))
    return view.hasContiguousLastAxis() ||
           (use.getOperandNumber() == 0 &&
            provablyAtMost(shapeOf(view).back(), FewChannels));
  return true;
}

/// Whether `user` is a transpose that would otherwise need a copy.
bool writesInPlace(Operation *user) {
  auto view = dyn_cast<ViewOp>(user);
  return view && view.isTranspose() &&
         llvm::any_of(view->getUsers(), [](Operation *reader) {
           return isBarrier(reader) || isa<ReshapeOp>(reader);
         });
}

/// Whether storing the lanes of `anchor` through `view` would take longer than
/// a copy that transposes whole squares.
bool scattersLanes(Operation *anchor, ViewOp view) {
  constexpr int64_t LeastChannels = 16, LeastElements = 1 << 16;
  Sizes sizes(view, int64_t(FrameExtent), /*batch=*/1);
  Shape shape = shapeOf(view.getSource());
  return isa<LocalOp, ProductOp>(anchor) &&
         stridesOf(shapeOf(view))[llvm::find(view.getAxes(), rankOf(view) - 1) -
                                  view.getAxes().begin()] != 1 &&
         sizes.of(shape.back()) >= LeastChannels &&
         sizes.ofBatch(shape[0]) * sizes.of(ArrayRef(shape).drop_front()) >=
             LeastElements;
}

class KernelBuilder {
public:
  KernelBuilder(ArrayRef<Operation *> ops, Views views)
      : ops(ops), members(ops.begin(), ops.end()), views(views),
        builder(ops[0]->getContext()) {
    builder.setInsertionPointToStart(body.get());
  }

  FusedOp build(Operation *position) {
    for (ArrayRef<Operation *> rest = ops; !rest.empty();) {
      ArrayRef<Operation *> maps = rest.take_while([&](Operation *op) {
        return isa<MapOp>(op) &&
               shapeOf(op->getResult(0)) == shapeOf(rest[0]->getResult(0));
      });
      if (maps.empty())
        cloneAnchor(rest[0]);
      else
        mergeMaps(maps);
      rest = rest.drop_front(std::max<size_t>(maps.size(), 1));
    }

    SmallVector<Value> results, yielded;
    for (Operation *op : ops)
      for (Value value : op->getResults())
        for (Value result : resultsFor(value)) {
          if (result != value)
            builder.clone(*result.getDefiningOp(), inside);
          results.push_back(result);
          yielded.push_back(inside.lookup(result));
        }
    Location location = locationOf(ops);
    YieldOp::create(builder, location, yielded);

    builder.setInsertionPoint(position);
    auto kernel =
        FusedOp::create(builder, location, ValueRange(results).getTypes(),
                        llvm::to_vector(arguments.keys()));
    kernel.getRegion().push_back(body.release());
    for (auto [old, result] : llvm::zip(results, kernel.getOutputs())) {
      inheritRounding(result, old);
      old.replaceAllUsesWith(result);
      if (!members.contains(old.getDefiningOp()))
        old.getDefiningOp()->erase();
    }
    for (Operation *op : llvm::reverse(ops))
      op->erase();
    return kernel;
  }

private:
  /// What the kernel must write for the readers of `value` outside it.
  SmallVector<Value> resultsFor(Value value) {
    // These read their one result back.
    if (isa<SerialOp>(ops[0]))
      return {value};
    llvm::SmallSetVector<Value, 2> results;
    for (Operation *user : value.getUsers())
      if (!members.contains(user))
        results.insert(absorbs(user) ? user->getResult(0) : value);
    return llvm::to_vector(results);
  }

  bool absorbs(Operation *user) const {
    return views != Views::Leave && writesInPlace(user) &&
           (views == Views::Scatter ||
            !scattersLanes(ops[0], cast<ViewOp>(user)));
  }

  Value argumentFor(Value value) {
    Value &argument = arguments[value];
    if (!argument)
      argument = body->addArgument(value.getType(), value.getLoc());
    return argument;
  }

  Value read(OpOperand &use) {
    Value value = use.get();
    if (members.contains(value.getDefiningOp()))
      return inside.lookup(value);
    auto view = value.getDefiningOp<ViewOp>();
    if (!view || views == Views::Leave || !readsInPlace(use, view))
      return argumentFor(value);
    Value &clone = absorbed[view];
    if (!clone) {
      clone = builder.clone(*view)->getResult(0);
      clone.getDefiningOp()->setOperand(0, argumentFor(view.getSource()));
    }
    return clone;
  }

  void cloneAnchor(Operation *anchor) {
    SmallVector<Value> operands;
    for (OpOperand &use : anchor->getOpOperands())
      operands.push_back(read(use));
    Operation *clone = builder.clone(*anchor, inside);
    clone->setOperands(operands);
    clone->removeAttr(RoundableAttrName);
  }

  void mergeMaps(ArrayRef<Operation *> maps) {
    auto scalars = std::make_unique<Block>();
    OpBuilder inner(builder.getContext());
    inner.setInsertionPointToEnd(scalars.get());
    llvm::MapVector<Value, Value> inputs;
    IRMapping scalarOf;
    SmallVector<Value> outputs, yielded;
    for (Operation *op : maps) {
      auto map = cast<MapOp>(op);
      for (auto [use, argument] :
           llvm::zip(op->getOpOperands(), map.getBody().getArguments())) {
        Value scalar = scalarOf.lookupOrNull(use.get());
        if (!scalar) {
          Value &input = inputs[read(use)];
          if (!input)
            input = scalars->addArgument(argument.getType(), argument.getLoc());
          scalar = input;
        }
        scalarOf.map(argument, scalar);
      }
      for (Operation &scalar : map.getBody().without_terminator())
        inner.clone(scalar, scalarOf);
      for (auto [output, scalar] :
           llvm::zip(map.getOutputs(), map.getYielded())) {
        scalarOf.map(output, scalarOf.lookup(scalar));
        if (llvm::any_of(output.getUsers(), [&](Operation *user) {
              return !llvm::is_contained(maps, user);
            })) {
          outputs.push_back(output);
          yielded.push_back(scalarOf.lookup(scalar));
        }
      }
    }
    Location location = locationOf(maps);
    YieldOp::create(inner, location, yielded);
    auto merged =
        MapOp::create(builder, location, ValueRange(outputs).getTypes(),
                      llvm::to_vector(inputs.keys()));
    merged.getRegion().push_back(scalars.release());
    inside.map(outputs, merged.getOutputs());
  }

  Location locationOf(ArrayRef<Operation *> parts) {
    return builder.getFusedLoc(
        llvm::map_to_vector(parts, [](Operation *op) { return op->getLoc(); }));
  }

  ArrayRef<Operation *> ops;
  SmallPtrSet<Operation *, 8> members;
  Views views;
  OpBuilder builder;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  llvm::MapVector<Value, Value> arguments;
  DenseMap<Operation *, Value> absorbed;
  IRMapping inside;
};

} // namespace

bool readsCopy(GatherOp op) {
  constexpr int64_t LeastReads = 4;
  auto view = op.getSource().getDefiningOp<ViewOp>();
  Sizes sizes(op);
  return view && !view.hasContiguousLastAxis() &&
         op.getAxes().back() == rankOf(op) - 1 &&
         sizes.of(shapeOf(op).back()) > FewChannels &&
         sizes.of(shapeOf(op)) >= LeastReads * sizes.of(shapeOf(view));
}

FusedOp buildKernel(ArrayRef<Operation *> ops, Operation *position,
                    Views views) {
  return KernelBuilder(ops, views).build(position);
}

FusedOp buildCopy(Value value, Operation *position) {
  auto view = value.getDefiningOp<ViewOp>();
  Value source = view ? view.getSource() : value;
  GraphBuilder builder(value.getLoc(), position);
  auto kernel = FusedOp::create(builder, value.getType(), source);
  Value read = builder
                   .createBlock(&kernel.getRegion(), {}, source.getType(),
                                source.getLoc())
                   ->getArgument(0);
  if (view) {
    Operation *clone = builder.clone(*view);
    clone->setOperand(0, read);
    read = clone->getResult(0);
  }
  YieldOp::create(builder, builder.map(shapeOf(value), elementOf(value), read,
                                       [](ValueRange x) { return x[0]; }));
  inheritRounding(kernel.getResult(0), value);
  return kernel;
}

void moveInto(FusedOp producer, FusedOp reader) {
  Block &body = reader.getBody();
  IRMapping inside;
  for (auto [input, argument] :
       llvm::zip(producer.getInputs(), producer.getBody().getArguments())) {
    size_t number =
        llvm::find(reader.getInputs(), input) - reader.getInputs().begin();
    if (number == body.getNumArguments()) {
      reader.getInputsMutable().append(input);
      body.addArgument(input.getType(), input.getLoc());
    }
    inside.map(argument, body.getArgument(number));
  }
  auto builder = OpBuilder::atBlockBegin(&body);
  for (Operation &op : producer.getBody().without_terminator())
    builder.clone(op, inside);
  for (auto [result, yielded] :
       llvm::zip(producer.getOutputs(), producer.getYielded()))
    while (!result.use_empty()) {
      unsigned number = result.use_begin()->getOperandNumber();
      body.getArgument(number).replaceAllUsesWith(inside.lookup(yielded));
      body.eraseArgument(number);
      reader.getInputsMutable().erase(number);
    }
  reader->setLoc(builder.getFusedLoc({producer.getLoc(), reader.getLoc()}));
  producer.erase();
}

Value addResult(OpResult result, Value value, bool replaces) {
  auto old = cast<FusedOp>(result.getOwner());
  Operation *yield = old.getBody().getTerminator();
  if (replaces) {
    yield->setOperand(result.getResultNumber(), value);
    result.setType(value.getType());
    return result;
  }
  yield->insertOperands(yield->getNumOperands(), value);
  OpBuilder builder(old);
  auto kernel = FusedOp::create(builder, old.getLoc(), yield->getOperandTypes(),
                                old.getInputs(), old->getAttrs());
  kernel.getRegion().takeBody(old.getRegion());
  old->replaceAllUsesWith(kernel.getOutputs().drop_back());
  old.erase();
  return kernel.getOutputs().back();
}

} // namespace fusec
