// Questions that passes and emitters ask of types and ops.
#include "fusec/Graph/Ops.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace fusec {

RankedTensorType tensorType(ArrayRef<Dim> shape, Type element) {
  SmallVector<int64_t> extents;
  Shape symbolic;
  for (Dim dim : shape) {
    extents.push_back(dim.isConstant() ? dim.constant() : ShapedType::kDynamic);
    if (!dim.isConstant())
      symbolic.push_back(dim);
  }
  return RankedTensorType::get(
      extents, element,
      symbolic.empty() ? Attribute()
                       : DimsAttr::get(element.getContext(), symbolic));
}

Shape shapeOf(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  Shape shape;
  size_t next = 0;
  for (int64_t extent : type.getShape())
    shape.push_back(ShapedType::isDynamic(extent)
                        ? cast<DimsAttr>(type.getEncoding()).getValue()[next++]
                        : extent);
  return shape;
}

Type scalarType(Type element) {
  if (auto integer = dyn_cast<IntegerType>(element))
    return IntegerType::get(element.getContext(), integer.getWidth());
  return element;
}

Type widen(Type element) {
  return element.isF16() || element.isBF16()
             ? Float32Type::get(element.getContext())
             : element;
}

static auto abiTypes(MLIRContext *context) {
  Builder b(context);
  return std::to_array<std::pair<FusecType, Type>>({
      {FUSEC_FLOAT32, b.getF32Type()},
      {FUSEC_FLOAT64, b.getF64Type()},
      {FUSEC_FLOAT16, b.getF16Type()},
      {FUSEC_BFLOAT16, b.getBF16Type()},
      {FUSEC_BOOL, b.getI1Type()},
      {FUSEC_INT8, b.getI8Type()},
      {FUSEC_INT16, b.getI16Type()},
      {FUSEC_INT32, b.getI32Type()},
      {FUSEC_INT64, b.getI64Type()},
      {FUSEC_UINT8, b.getIntegerType(8, /*isSigned=*/false)},
      {FUSEC_UINT16, b.getIntegerType(16, /*isSigned=*/false)},
      {FUSEC_UINT32, b.getIntegerType(32, /*isSigned=*/false)},
      {FUSEC_UINT64, b.getIntegerType(64, /*isSigned=*/false)},
  });
}

Type elementType(MLIRContext *context, FusecType type) {
  for (auto [number, element] : abiTypes(context))
    if (number == type)
      return element;
  return {};
}

FusecType abiType(Type element) {
  for (auto [number, known] : abiTypes(element.getContext()))
    if (known == element)
      return number;
  llvm_unreachable("no tensor has this type");
}

bool mayBeRounded(Value tensor) {
  auto result = dyn_cast<OpResult>(originOf(tensor));
  Operation *op = result ? result.getOwner() : nullptr;
  if (!isComputation(op) && !isa_and_present<FusedOp>(op))
    return true;
  auto numbers = op->getAttrOfType<DenseI64ArrayAttr>(RoundableAttrName);
  return numbers &&
         llvm::is_contained(numbers.asArrayRef(), result.getResultNumber());
}

void allowRounding(Value tensor) {
  if (!elementOf(tensor).isF32() || mayBeRounded(tensor))
    return;
  auto result = cast<OpResult>(originOf(tensor));
  Operation *op = result.getOwner();
  SmallVector<int64_t> numbers;
  if (auto others = op->getAttrOfType<DenseI64ArrayAttr>(RoundableAttrName))
    numbers.assign(others.asArrayRef());
  numbers.push_back(result.getResultNumber());
  op->setAttr(RoundableAttrName,
              DenseI64ArrayAttr::get(op->getContext(), numbers));
}

SmallVector<StringRef> symbolsOf(func::FuncOp model) {
  llvm::SmallSetVector<StringRef, 4> symbols;
  for (Type type : model.getArgumentTypes())
    for (Dim dim : shapeOf(type))
      if (std::optional<StringRef> name = dim.symbolName())
        symbols.insert(*name);
  return llvm::to_vector(symbols);
}

bool isBarrier(Operation *op) {
  return isa<func::ReturnOp, EncodeOp>(op) ||
         (!isa<GuardOp>(op) && !isPure(op));
}

Value storageOf(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getSource();
  return value;
}

Value bufferOf(Value value) {
  value = storageOf(value);
  auto merge = value.getDefiningOp<MergeOp>();
  if (!merge && value.hasOneUse())
    merge = dyn_cast<MergeOp>(*value.user_begin());
  return merge ? merge.getInputs().front() : value;
}

Value originOf(Value value) {
  while (isa_and_present<ViewOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

BlockArgument argumentOf(Value value) {
  while (Operation *op = value.getDefiningOp())
    value = op->getOperand(0);
  return cast<BlockArgument>(value);
}

/// The operator's name holds the node's.
Location SourceNode::locate(MLIRContext *context) const {
  return NameLoc::get(StringAttr::get(context, type),
                      NameLoc::get(StringAttr::get(context, name)));
}

std::string SourceNode::str() const {
  return name.empty() ? type : type + " '" + name + "'";
}

std::vector<SourceNode> nodesOf(Location location) {
  llvm::SmallSetVector<Location, 4> distinct;
  location->walk([&](Location part) {
    if (!isa<NameLoc>(part))
      return WalkResult::advance();
    distinct.insert(part);
    return WalkResult::skip();
  });
  std::vector<SourceNode> nodes;
  for (NameLoc type : llvm::map_range(distinct, llvm::CastTo<NameLoc>)) {
    auto name = dyn_cast<NameLoc>(type.getChildLoc());
    nodes.push_back({type.getName().str(), name ? name.getName().str() : ""});
  }
  return nodes;
}

std::string describeNodes(Location location) {
  std::vector<SourceNode> nodes = nodesOf(location);
  return llvm::join(llvm::map_range(nodes, std::mem_fn(&SourceNode::str)),
                    ", ");
}

bool ViewOp::keepsAxis(int64_t axis) {
  Dim extent = shapeOf(getResult())[axis];
  return getStarts()[axis] == 0 && (getSteps()[axis] == 1 || extent == 1) &&
         extent == shapeOf(getSource())[getAxes()[axis]];
}

bool ViewOp::hasContiguousLastAxis() {
  return getAxes().back() == rankOf(getSource()) - 1 && getSteps().back() == 1;
}

bool ViewOp::isTranspose() {
  return llvm::all_of(llvm::seq(rankOf(getResult())),
                      [&](int64_t axis) { return keepsAxis(axis); });
}

int64_t GatherOp::getFirstIndexed() {
  return llvm::find(getAxes(), Indexed) - getAxes().begin();
}

std::optional<Shape> GatherOp::getPlainIndexShape() {
  Shape shape = shapeOf(getIndices()[0]);
  int64_t first = getFirstIndexed(),
          rank = std::ssize(shape) - rankOf(getSource()) + 1;
  for (auto [from, to] : llvm::enumerate(getAxes()))
    if (auto axis = int64_t(from);
        axis != first &&
        (to == Indexed || to != (axis < first ? axis : axis + rank - 1) ||
         shape[to] != 1))
      return std::nullopt;
  return Shape(ArrayRef(shape).slice(first, rank));
}

MapOp DeriveOp::getMap() {
  return dyn_cast<MapOp>(getRegion().front().front());
}

AnchorOp FusedOp::getAnchor() {
  AnchorOp anchor;
  for (AnchorOp op : getBody().getOps<AnchorOp>())
    if (!anchor || !anchor.admits(op))
      anchor = op;
  return anchor;
}

GatherOp FusedOp::getGather() {
  auto gathers = getBody().getOps<GatherOp>();
  return gathers.empty() ? GatherOp() : *gathers.begin();
}

MapOp FusedOp::getMap() {
  auto maps = getBody().getOps<MapOp>();
  return maps.empty() ? MapOp() : *maps.begin();
}

Shape FusedOp::getDomain() {
  if (AnchorOp anchor = getAnchor())
    return shapeOf(anchor->getResult(0));
  auto last = llvm::find_if(llvm::reverse(getBody()),
                            [](Operation &op) { return isComputation(&op); });
  return shapeOf(last->getResult(0));
}

PackingAttr FusedOp::getPacking() {
  auto unpacks = getBody().getOps<UnpackOp>();
  return unpacks.empty() ? PackingAttr() : (*unpacks.begin()).getPacking();
}

int64_t FusedOp::countScalarOps() {
  auto count = int64_t(llvm::range_size(getBody().getOps<GatherOp>()));
  for (MapOp map : getBody().getOps<MapOp>())
    count += int64_t(map.getBody().getOperations().size()) - 1;
  return count;
}

Dim FusedOp::countOperations(int64_t perTerm) {
  Dim terms = getAnchor() ? getAnchor().getTerms() : 0;
  // A reduction's maps run on its terms.
  return getAnchorAs<ReduceOp>() ? terms * (countScalarOps() + perTerm)
                                 : terms * perTerm + countScalarOps();
}

} // namespace fusec
