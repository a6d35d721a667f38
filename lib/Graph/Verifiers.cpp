// The invariants of each op. A failure here is a fault of fusec, never of the
// user's model: the importer words those.
#include "fusec/Graph/Ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fusec {
namespace {

LogicalResult expectResult(Operation *op, ArrayRef<Dim> shape) {
  Value result = op->getResult(0);
  bool changesType = isa<ProductOp, ConvertOp>(op);
  Type expected =
      tensorType(shape, elementOf(changesType ? result : op->getOperand(0)));
  if (result.getType() == expected)
    return success();
  return op->emitOpError() << "gives " << result.getType() << ", expected "
                           << expected;
}

bool broadcastsTo(ArrayRef<Dim> from, ArrayRef<Dim> to) {
  return llvm::equal(from, to, [](Dim a, Dim b) { return a == b || a == 1; });
}

bool allPositive(ArrayRef<int64_t> values, size_t count) {
  return values.size() == count &&
         llvm::all_of(values, [](int64_t value) { return value > 0; });
}

template <typename Op> LogicalResult verifyWindow(Op op, Dim channels) {
  Shape shape = shapeOf(op.getSource()), result = shapeOf(op.getResult());
  size_t spatial = shape.size() - 2;
  if (result.size() != shape.size() || op.getPads().size() != 2 * spatial ||
      !allPositive(op.getStrides(), spatial) ||
      !allPositive(op.getDilations(), spatial))
    return op.emitOpError("needs two pads, a positive stride and a positive "
                          "dilation for each spatial axis");
  // A symbolic extent may be written in a simpler form than the formula's.
  for (auto [index, axis] : llvm::enumerate(op.getWindow())) {
    Dim extent = axis.outputExtent(shape[index + 1]);
    shape[index + 1] = extent.isConstant() ? extent : result[index + 1];
  }
  shape.back() = channels;
  return expectResult(op, shape);
}

LogicalResult verifyBodyTypes(Operation *op) {
  Block &body = op->getRegion(0).front();
  if (op->getOperandTypes() != body.getArgumentTypes() ||
      op->getResultTypes() != body.back().getOperandTypes())
    return op->emitOpError("has a body whose types are not its own");
  return success();
}

/// Whether `op` is one of the ways in which a kernel reads or writes.
bool isAccess(Operation *op, function_ref<bool(Operation *)> computes) {
  auto view = dyn_cast<ViewOp>(op);
  if (isa<EncodeOp>(op))
    return llvm::all_of(op->getUsers(), llvm::IsaPred<YieldOp>);
  if (!isa<ViewOp, ConvertOp, DecodeOp, UnpackOp>(op))
    return false;
  Value source = op->getOperand(0);
  while (isa_and_present<ConvertOp, DecodeOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    if (isa<ViewOp>(user))
      return isa<ConvertOp, DecodeOp>(op);
    if (isa<ConvertOp>(user))
      return isa<DecodeOp>(op);
    if (isa<BlockArgument>(source))
      return computes(user) && (isa<MapOp>(user) || !(view && view.getFill()));
    if (computes(user))
      return (view ? view.isTranspose() : isa<ConvOp>(user)) &&
             computes(source.getDefiningOp());
    return isa<YieldOp, EncodeOp>(user) && computes(source.getDefiningOp()) &&
           (!view || view.isTranspose() || view.getFill());
  });
}

} // namespace

LogicalResult verifyProductTypes(Operation *op) {
  Type sum = elementOf(op->getResult(0));
  if (Value zero = cast<ProductOp>(op).getZeroPoint();
      zero && elementOf(zero) != elementOf(op->getOperand(0)))
    return op->emitOpError("needs a zero point of its left operand's type");
  for (Value operand :
       op->getOperands().take_front(isa<ScaledContractOp>(op) ? 1 : 2))
    if (Type factor = elementOf(operand); sum != widen(sum) ||
                                          factor.isFloat() != sum.isFloat() ||
                                          byteWidth(factor) > byteWidth(sum))
      return op->emitOpError()
             << "can't sum products of " << factor << " in " << sum;
  return success();
}

LogicalResult DimOp::verify() {
  return getDims().size() == 1 ? success() : emitOpError("needs one extent");
}

LogicalResult DeriveOp::verifyRegions() {
  Type scalar = tensorType({}, IntegerType::get(getContext(), 64));
  return getMap() && getMap().getResultTypes() == TypeRange(scalar)
             ? success()
             : emitOpError("needs a map that gives one i64");
}

LogicalResult MapOp::verifyRegions() {
  auto matches = [](Value tensor, Value scalar) {
    return scalarType(elementOf(tensor)) == scalar.getType();
  };
  if (getOutputs().empty() ||
      !llvm::equal(getInputs(), getBody().getArguments(), matches) ||
      !llvm::equal(getOutputs(), getYielded(), matches))
    return emitOpError("needs a scalar for each input and each result");
  Shape shape = shapeOf(getResult(0));
  for (Value output : getOutputs())
    if (shapeOf(output) != shape)
      return emitOpError("has results of different shapes");
  for (Value input : getInputs())
    if (!broadcastsTo(shapeOf(input), shape))
      return emitOpError() << "input " << toString(shapeOf(input))
                           << " does not broadcast to " << toString(shape);
  for (IndexOp index : getBody().getOps<IndexOp>())
    if (index.getAxis() >= shape.size())
      return index.emitOpError("names an axis that the map lacks");
  return success();
}

LogicalResult ViewOp::verify() {
  Shape source = shapeOf(getSource()), shape = shapeOf(getResult());
  size_t rank = source.size();
  if (shape.size() != rank || getAxes().size() != rank ||
      getStarts().size() != rank || getSteps().size() != rank ||
      !isPermutationVector(getAxes()))
    return emitOpError("needs a start, a step and a source axis for each axis");
  if (getFill() && getFillAttr().getType() != scalarType(elementOf(*this)))
    return emitOpError("has a fill of the wrong type");
  if (!getFill() && !llvm::is_contained(shape, 0))
    for (auto [axis, start, step, extent] :
         llvm::zip(getAxes(), getStarts(), getSteps(), shape))
      for (Dim position : {start, start + (extent - 1) * step})
        if (isStatic({position, extent, source[axis]}) &&
            (position.constant() < 0 ||
             position.constant() >= source[axis].constant()))
          return emitOpError("leaves its source, but has no fill");
  return expectResult(*this, shape);
}

LogicalResult ReshapeOp::verify() {
  Dim from = product(shapeOf(getSource())), to = product(shapeOf(getResult()));
  if (isStatic({from, to}) && from != to)
    return emitOpError() << "turns " << from.str() << " elements into "
                         << to.str();
  return expectResult(*this, shapeOf(getResult()));
}

LogicalResult ConcatOp::verify() {
  Shape shape = shapeOf(getResult());
  if (getInputs().empty() || getAxis() >= shape.size())
    return emitOpError("needs an input and a valid axis");
  Dim total;
  for (Value input : getInputs()) {
    if (rankOf(input) == rankOf(*this))
      shape[getAxis()] = shapeOf(input)[getAxis()];
    if (input.getType() != tensorType(shape, elementOf(*this)))
      return emitOpError("has inputs that differ off its axis");
    total = total + shape[getAxis()];
  }
  shape[getAxis()] = total;
  return expectResult(*this, shape);
}

LogicalResult GatherOp::verify() {
  Shape source = shapeOf(getSource()), shape = shapeOf(getResult());
  if (getAxes().size() != source.size() || getIndices().empty() ||
      llvm::count(getAxes(), Indexed) != std::ssize(getIndices()))
    return emitOpError("needs an axis or indices for each axis of its source");
  for (auto [axis, extent] : llvm::zip(getAxes(), source))
    if (axis != Indexed &&
        (axis < 0 || axis >= std::ssize(shape) || shape[axis] != extent ||
         llvm::count(getAxes(), axis) > 1))
      return emitOpError() << "can't lay " << toString(source) << " along "
                           << toString(shape);
  for (Value indices : getIndices())
    if (!broadcastsTo(shapeOf(indices), shape))
      return emitOpError("has indices that don't broadcast to its result");
  return expectResult(*this, shape);
}

LogicalResult FourierOp::verify() {
  Shape shape = shapeOf(getSource()), result = shapeOf(getResult());
  if (shape.size() < 2 || result.size() != shape.size() ||
      provablyAtMost(3, shape.back()) || provablyAtMost(3, result.back()) ||
      provablyAtMost(getLength() + 1, result.end()[-2]))
    return emitOpError("needs at most two parts, and no more frequencies than "
                       "samples");
  llvm::copy(ArrayRef(result).take_back(2), shape.end() - 2);
  return expectResult(*this, shape);
}

LogicalResult ScatterOp::verify() {
  Shape shape = shapeOf(getSource()), updates = shapeOf(getUpdates());
  if (getAxis() >= shape.size() || updates.size() != shape.size())
    return emitOpError("needs a valid axis, and updates of its source's rank");
  Shape expected = shape;
  expected[getAxis()] = updates[getAxis()];
  if (getUpdates().getType() != tensorType(expected, elementOf(getSource())))
    return emitOpError("has updates that differ from its source off its axis");
  if (!broadcastsTo(shapeOf(getIndices()), updates))
    return emitOpError("has indices that don't broadcast to its updates");
  return expectResult(*this, shape);
}

LogicalResult ScanOp::verify() {
  Shape shape = shapeOf(getSource());
  if (getAxis() >= shape.size())
    return emitOpError("names an axis that its source lacks");
  return expectResult(*this, shape);
}

LogicalResult SortOp::verify() {
  Shape shape = shapeOf(getSource()), result = shapeOf(getResult());
  if (getAxis() >= shape.size() || result.size() != shape.size())
    return emitOpError("needs a valid axis, and a result of its source's rank");
  if (provablyAtMost(shape[getAxis()] + 1, result[getAxis()]))
    return emitOpError("gives more positions than its source has");
  shape[getAxis()] = result[getAxis()];
  if (getType() != tensorType(shape, IntegerType::get(getContext(), 64)))
    return emitOpError(
        "needs an i64 result of its source's shape off its axis");
  return success();
}

LogicalResult ReduceOp::verify() {
  Shape shape = shapeOf(getSource());
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (axis <= previous || axis >= rankOf(getSource()))
      return emitOpError("needs valid axes in ascending order");
    shape[axis] = previous < 0 && getBlock()
                      ? ceilDiv(shape[axis], int64_t(*getBlock()))
                      : 1;
    previous = axis;
  }
  if (!getLengths().empty() &&
      (getLengths().size() != getAxes().size() || getBlock() ||
       !llvm::all_of(getLengths(), [&](Value length) {
         return broadcastsTo(shapeOf(length), shape);
       })))
    return emitOpError(
        "needs no block, and a length for each axis of a result");
  return expectResult(*this, shape);
}

LogicalResult WindowOp::verify() {
  Shape shape = shapeOf(getSource());
  if (shape.size() < 3 || !allPositive(getSizes(), shape.size() - 2))
    return emitOpError("needs a positive size for each spatial axis");
  return verifyWindow(*this, shape.back());
}

LogicalResult ConvOp::verify() {
  Shape shape = shapeOf(getSource()), weights = shapeOf(getWeights());
  if (shape.size() < 3 || weights.size() != shape.size() ||
      !allPositive(getSpreads(), shape.size() - 2))
    return emitOpError("needs weights of its source's rank, and a "
                       "positive spread for each spatial axis");
  auto groups = int64_t(getGroups());
  if (groups < 1 || weights.back().constant() % groups != 0 ||
      weights.end()[-2] * groups != shape.back())
    return emitOpError() << "can't apply " << toString(weights) << " in "
                         << groups << " groups to " << toString(shape);
  return verifyWindow(*this, weights.back());
}

LogicalResult CorrelateOp::verify() {
  Shape source = shapeOf(getSource()), factors = shapeOf(getFactors()),
        shape = shapeOf(getResult());
  size_t spatial = source.size() - 2;
  auto groups = int64_t(getGroups());
  if (source.size() < 3 || factors.size() != source.size() ||
      shape.size() != source.size() || getPads().size() != 2 * spatial ||
      !allPositive(getStrides(), spatial) ||
      !allPositive(getDilations(), spatial))
    return emitOpError("needs tensors of one rank, and two pads, a positive "
                       "stride and a positive dilation for each spatial axis");
  bool fits = groups > 0 && shape.back().constant() % groups == 0 &&
              shape.end()[-2] * groups == source.back() &&
              factors[0] == source[0];
  for (auto [index, axis] : llvm::enumerate(getWindow()))
    if (Dim extent = axis.outputExtent(source[index + 1]); extent.isConstant())
      fits &= extent == factors[index + 1];
  if (!fits)
    return emitOpError() << "can't correlate " << toString(source) << " with "
                         << toString(factors) << " in " << groups << " groups";
  shape.back() = factors.back();
  return expectResult(*this, shape);
}

static LogicalResult verifyMatrixProduct(Operation *op) {
  Value left = op->getOperand(0), right = op->getOperand(1);
  Shape lhs = shapeOf(left), rhs = shapeOf(right);
  if (lhs.size() < 2 || lhs.size() != rhs.size() || lhs.back() != rhs.end()[-2])
    return op->emitOpError()
           << "can't multiply " << left.getType() << " by " << right.getType();
  for (auto [a, b] : llvm::drop_end(llvm::zip(lhs, rhs), 2)) {
    if (a == 1)
      a = b;
    else if (b != 1 && a != b)
      return op->emitOpError("has batch extents that don't broadcast");
  }
  lhs.back() = rhs.back();
  return expectResult(op, lhs);
}

LogicalResult ContractOp::verify() { return verifyMatrixProduct(*this); }
LogicalResult AttendOp::verify() { return verifyMatrixProduct(*this); }

LogicalResult ScaledContractOp::verify() {
  Shape shape = shapeOf(getLhs()), weights = shapeOf(getWeights());
  if (shape.size() < 2 || shape.back() != weights[0] || getBlock() == 0)
    return emitOpError() << "can't multiply " << getLhs().getType() << " by "
                         << getWeights().getType();
  Shape blocks{ceilDiv(weights[0], int64_t(getBlock())), weights[1]};
  if (!broadcastsTo(shapeOf(getScales()), blocks) ||
      !broadcastsTo(shapeOf(getZeros()), blocks) ||
      elementOf(getZeros()) != elementOf(getWeights()))
    return emitOpError("needs a scale and a zero point for each block");
  shape.back() = weights[1];
  return expectResult(*this, shape);
}

LogicalResult MergeOp::verify() {
  for (Value input : getInputs())
    if (input.getType() != getType() || !input.hasOneUse() ||
        !input.getDefiningOp<FusedOp>())
      return emitOpError(
          "needs results of kernels, of its own type, that nothing else reads");
  return getInputs().empty() ? emitOpError("needs an input") : success();
}

LogicalResult ConvertOp::verify() {
  return expectResult(*this, shapeOf(getSource()));
}

LogicalResult UnpackOp::verify() {
  Operation *user =
      getResult().hasOneUse() ? *getResult().user_begin() : nullptr;
  if (auto gather = dyn_cast_if_present<GatherOp>(user);
      gather && gather.getSource() == getResult() &&
      gather.getFirstIndexed() == 0 && gather.getPlainIndexShape() &&
      rankOf(getResult()) == 2 && getPacking().getStep() == 1)
    return success();
  auto product = dyn_cast_if_present<ProductOp>(user);
  if (!product || product->getOperand(1) != getResult())
    return emitOpError("needs to give one product its weights, or one gather "
                       "its rows");
  Type expected =
      tensorType(getPacking().shapeFor(product.getMatrices()),
                 getPacking().getWinograd() ? Float32Type::get(getContext())
                                            : elementOf(getResult()));
  if (getSource().getType() != expected)
    return emitOpError() << "takes " << getSource().getType() << ", expected "
                         << expected;
  return success();
}

LogicalResult FusedOp::verifyRegions() {
  if (failed(verifyBodyTypes(*this)))
    return failure();
  AnchorOp anchor = getAnchor();
  if (!anchor && !getMap() && !getGather())
    return emitOpError("computes nothing");
  auto computes = [&](Operation *op) {
    if (auto gather = dyn_cast<GatherOp>(op);
        gather && isComputation(originOf(gather.getSource()).getDefiningOp()))
      return false;
    return (anchor && (op == anchor || anchor.admits(op))) ||
           (isa<MapOp, GatherOp>(op) && (!anchor || anchor.takesPrologue()));
  };
  for (Operation &op : getBody().without_terminator())
    if (!computes(&op) && !isAccess(&op, computes))
      return op.emitOpError("has no place in this kernel");
  if (ScheduleAttr schedule = getScheduleAttr();
      schedule && !schedule.suits(*this))
    return emitOpError() << "can't be computed as " << schedule;
  if (getUpdates() && *getUpdates() >= getNumOperands())
    return emitOpError("updates an input that it lacks");
  return success();
}

} // namespace fusec
