#include "Draft.h"

#include "Subgraphs.h"

namespace fusec::importer {
namespace {

/// The elements of `value`, unless it is computed in the run, or is a broadcast
/// that had better be.
HostTensor worthCopying(Node &n, Value value) {
  constexpr int64_t FreeBytes = 256 << 10;
  bool isSmall =
      provablyAtMost(byteSize(value), byteSize(originOf(value)) + FreeBytes);
  return isSmall ? n.constantOf(value) : HostTensor();
}

/// `value` as `builder` makes it from constants of its own. Null if it isn't
/// worth copying. Quantized weights stay so, for the passes to find.
Value copyConstant(Node &n, GraphBuilder &builder, Value value) {
  HostTensor known = worthCopying(n, value);
  if (!known)
    return {};
  auto origin = originOf(value).getDefiningOp<MapOp>();
  if (!origin || origin.getBody().getOps<DequantizeOp>().empty())
    return builder.constant(known);
  Operation *op = value.getDefiningOp();
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return copyConstant(n, builder, operand);
  });
  if (llvm::is_contained(operands, Value()))
    return builder.constant(known);
  op = builder.clone(*op);
  op->setOperands(operands);
  return op->getResult(0);
}

SmallVector<ViewAxis> cornerOf(ArrayRef<Dim> shape) {
  SmallVector<ViewAxis> axes;
  for (auto [axis, extent] : llvm::enumerate(shape))
    axes.push_back({int64_t(axis), extent});
  return axes;
}

} // namespace

Draft::Draft(Node &n)
    : n(n), model(cast<func::FuncOp>(n.getInsertionBlock()->getParentOp())),
      before(model.front().empty() ? nullptr : &model.front().back()),
      outerGuards(n.guards()), outerKnowledge(n.state.evaluator.mark()),
      outerBounds(boundsAt(n)) {}

Draft::~Draft() {
  if (!innerBounds)
    close();
}

Value Draft::parameter(Type type) {
  // The evaluator takes an argument of a block for an input of the model.
  auto standIn = UnrealizedConversionCastOp::create(n, type, ValueRange());
  standIn->remove();
  return standIns.emplace_back(standIn)->getResult(0);
}

DictionaryAttr Draft::bounds() const {
  return innerBounds ? innerBounds : boundsAt(n);
}

bool Draft::isLocal(Dim dim) const {
  return mentions(dim, [&](StringRef name) {
    return bounds().contains(name) && !outerBounds.contains(name);
  });
}

std::optional<Dim> Draft::largest(Dim size) const {
  Dim bound = Bounds(bounds()).largest(size);
  return isLocal(bound) ? std::nullopt : std::optional(bound);
}

std::optional<Dim> Draft::allowed(Dim size) const {
  std::optional<Dim> bound = largest(size);
  return bound ? bound : Bounds(bounds()).allowed(size);
}

void Draft::close() {
  innerBounds = bounds();
  Block &all = model.front();
  body = std::make_unique<Block>();
  body->getOperations().splice(
      body->end(), all.getOperations(),
      before ? std::next(before->getIterator()) : all.begin(), all.end());
  n.guards() = outerGuards;
  n.state.evaluator.forgetSince(outerKnowledge);
  setBounds(model, outerBounds);
}

void Draft::append(function_ref<void()> build) {
  OpBuilder::InsertionGuard guard(n);
  n.setInsertionPointToEnd(body.get());
  build();
}

void Draft::restore(function_ref<void()> prelude) {
  setBounds(model, innerBounds);
  prelude();
  model.front().getOperations().splice(model.front().end(),
                                       body->getOperations());
}

void Draft::finish(ValueRange results, SetVector<Value> &captures) {
  append([&] { func::ReturnOp::create(n, results); });
  eraseUnused(*body);
  // A function's passes fold, pack and free its constants, so it owns them.
  DenseMap<Value, Value> copies;
  GraphBuilder front(n.getLoc(), n.getContext());
  front.setInsertionPointToStart(body.get());
  for (Operation &op : *body)
    for (OpOperand &use : op.getOpOperands()) {
      Value outer = use.get();
      if (outer.getParentBlock() == body.get() || captures.contains(outer) ||
          llvm::any_of(standIns,
                       [&](auto &op) { return op->getResult(0) == outer; }))
        continue;
      Value &copy = copies[outer];
      if (!copy)
        copy = copyConstant(n, front, outer);
      if (copy)
        use.set(copy);
      else
        captures.insert(outer);
    }
}

FlatSymbolRefAttr Draft::outline(StringRef kind, ValueRange parameters,
                                 ArrayRef<Value> captures) {
  for (Value parameter : parameters)
    parameter.replaceAllUsesWith(
        body->addArgument(parameter.getType(), n.getLoc()));
  for (Value outer : captures)
    outer.replaceUsesWithIf(body->addArgument(outer.getType(), n.getLoc()),
                            [&](OpOperand &use) {
                              return use.getOwner()->getBlock() == body.get();
                            });

  Block *module = model->getBlock();
  auto builder = OpBuilder::atBlockEnd(module);
  auto function = func::FuncOp::create(
      builder, n.getLoc(),
      phrase("{}_{}", kind, module->getOperations().size()),
      builder.getFunctionType(body->getArgumentTypes(),
                              body->back().getOperandTypes()));
  function.setPrivate();
  function.getBody().push_back(body.release());
  setBounds(function, innerBounds);
  return FlatSymbolRefAttr::get(function);
}

Value padTo(Node &n, Value x, ArrayRef<Dim> shape) {
  return n.view(x, cornerOf(shape), n.getZeroAttr(scalarType(elementOf(x))));
}

Value cropTo(Node &n, Value x, ArrayRef<Dim> shape) {
  return n.view(x, cornerOf(shape));
}

} // namespace fusec::importer
