// Each anchor's answers to the questions of Interfaces.td.
#include "fusec/Graph/HostTensor.h"
#include "fusec/Graph/Winograd.h"
#include "fusec/Target/Instruction.h"

#include "mlir/IR/Matchers.h"

namespace fusec {

bool isEpilogue(Operation *op, Operation *anchor) {
  return !isa<SerialOp>(anchor) && isa<MapOp>(op) &&
         shapeOf(op->getResult(0)) == shapeOf(anchor->getResult(0));
}

bool keepsChannelsApart(Operation *op) {
  auto product = dyn_cast_if_present<ProductOp>(op);
  return isa_and_present<LocalOp>(op) &&
         (!product || product.getMatrices().isDepthwise);
}

bool sortsFlags(Operation *op) {
  return isa_and_present<SortOp>(op) &&
         elementOf(op->getOperand(0)).isInteger(1);
}

Operation *innerAnchorOf(FusedOp kernel) {
  for (LocalOp op : kernel.getBody().getOps<LocalOp>())
    if (op != kernel.getAnchor().getOperation())
      return op;
  return nullptr;
}

bool runsAsLoops(FusedOp kernel, int64_t lanes) {
  AnchorOp anchor = kernel.getAnchor();
  return !(kernel.getPacking() && kernel.getAnchorAs<ProductOp>()) &&
         !kernel.getAnchorAs<AttendOp>() && !innerAnchorOf(kernel) &&
         (lanes == 1 || !anchor || anchor.takesLanes());
}

bool ScatterOp::takesLanes() { return shapeOf(getIndices()).back() == 1; }
std::optional<int64_t> ScatterOp::getIndexedAxis() { return getAxis(); }

bool SortOp::takesLanes() { return false; }
Dim SortOp::getTerms() {
  // For each element that passes through a heap of a usual size.
  constexpr int64_t Comparisons = 32;
  return Comparisons * ceilDiv(shapeOf(getSource())[getAxis()],
                               max(shapeOf(getResult())[getAxis()], 1));
}

Dim FourierOp::getLength() { return shapeOf(getSource()).end()[-2]; }
bool FourierOp::takesLanes() { return false; }
bool FourierOp::takesPrologue() { return true; }
Dim FourierOp::getTerms() {
  // For each element of a transform of a usual length.
  constexpr int64_t Operations = 64;
  return Operations;
}

StringRef AttendOp::getKind() { return "attention"; }
bool AttendOp::takesPrologue() { return true; }
/// The scores take about as many as the values.
Dim AttendOp::getTerms() { return 2 * shapeOf(getScores()).back(); }
bool AttendOp::admits(Operation *other) {
  return isEpilogue(other, *this) ||
         (isa<ContractOp>(other) &&
          other->getResult(0).getType() == getScores().getType());
}

bool ReduceOp::takesPrologue() { return true; }

Shape ReduceOp::getTermShape() {
  Shape source = shapeOf(getSource());
  if (std::optional<uint64_t> block = getBlock())
    source[getAxes()[0]] = int64_t(*block);
  return llvm::map_to_vector<4>(getAxes(),
                                [&](int64_t axis) { return source[axis]; });
}

Shape ReduceOp::getRowShape() {
  Shape source = shapeOf(getSource()), row(source.size(), 1);
  for (int64_t axis : getAxes())
    row[axis] = source[axis];
  return row;
}

Dim ReduceOp::getTerms() { return product(getTermShape()); }

bool ReduceOp::admits(Operation *other) {
  if (auto reduce = dyn_cast<ReduceOp>(other))
    return shapeOf(reduce.getSource()) == shapeOf(getSource()) &&
           reduce.getAxes() == getAxes() && reduce.getBlock() == getBlock();
  return isa<MapOp>(other) &&
         llvm::is_contained({shapeOf(getSource()), shapeOf(getResult())},
                            shapeOf(other->getResult(0)));
}

Type ReduceOp::getTotalType() {
  return getAccumulator() ? Type(*getAccumulator()) : elementOf(getResult());
}

bool ReduceOp::reducesInnermost() {
  Shape source = shapeOf(getSource());
  while (!source.empty() && source.back() == 1)
    source.pop_back();
  return llvm::is_contained(getAxes(), int64_t(source.size()) - 1);
}

template <typename Op> static Window windowOf(Op op, ArrayRef<int64_t> sizes) {
  Window window;
  for (auto [axis, size] : llvm::enumerate(sizes))
    window.push_back({.size = size,
                      .stride = op.getStrides()[axis],
                      .dilation = op.getDilations()[axis],
                      .before = op.getPads()[axis],
                      .after = op.getPads()[axis + sizes.size()]});
  return window;
}

Window WindowOp::getWindow() { return windowOf(*this, getSizes()); }

Window ConvOp::getWindow() {
  Window window =
      windowOf(*this, getWeights().getType().getShape().drop_back(2));
  for (auto [axis, spread] : llvm::zip(window, getSpreads()))
    axis.spread = spread;
  return window;
}

Window CorrelateOp::getWindow() {
  return windowOf(*this, getType().getShape().drop_back(2));
}

StringRef WindowOp::getKind() { return "pool"; }
Dim WindowOp::getTerms() { return llvm::product_of(getSizes()); }
static bool isZero(TypedAttr scalar) {
  return matchPattern(scalar, m_AnyZeroFloat()) ||
         matchPattern(scalar, m_Zero());
}
bool WindowOp::padsWith(TypedAttr fill) {
  return getCombiner() == Combiner::Add
             ? isZero(fill)
             : getCombiner() == Combiner::Max &&
                   matchPattern(fill, m_NegInfFloat());
}

Dim ConvOp::getTerms() { return getMatrices().depth(); }
bool ConvOp::takesLanes() { return getMatrices().isDepthwise; }
bool ConvOp::admits(Operation *other) {
  return isEpilogue(other, *this) ||
         ((isa<MapOp>(other) || keepsChannelsApart(other)) &&
          shapeOf(other->getResult(0)) == shapeOf(getSource()) &&
          getMatrices().isExplicit);
}
bool ConvOp::padsWith(TypedAttr fill) {
  return (getZero() ? fill == uniformValueOf(getZero()) : isZero(fill)) &&
         llvm::product_of(getSpreads()) == 1;
}

/// A transposed convolution is an ordinary one for each phase of its output.
Matrices ConvOp::getMatrices() {
  Shape result = shapeOf(getResult());
  auto groups = int64_t(getGroups());
  Matrices m{.productAxes = {groups},
             .rowAxes = {result[0]},
             .columns = floorDiv(result.back(), groups),
             .groups = groups,
             .isExplicit = groups == 1};
  for (auto [a, axis] : llvm::enumerate(getWindow())) {
    m.productAxes.push_back(axis.spread);
    m.rowAxes.push_back(ceilDiv(result[a + 1], axis.spread));
    m.depthAxes.push_back(ceilDiv(axis.size, axis.tapStep()));
    m.taps *= axis.size;
    m.isTransposed |= axis.spread > 1;
    m.isExplicit &= axis.size == 1 && axis.stride == 1 && axis.spread == 1 &&
                    !axis.isPadded();
    m.isRegular &=
        axis.spread == 1 || (axis.stride == 1 && axis.before.isConstant());
  }
  m.depthAxes.push_back(shapeOf(getWeights()).end()[-2]);
  m.isDepthwise = groups > 1 && m.channels() == 1 && m.columns == 1;
  return m;
}

Dim CorrelateOp::getTerms() { return getMatrices().depth(); }
bool CorrelateOp::takesLanes() { return false; }

/// The rows are taps and channels, and the depth runs over pixels.
Matrices CorrelateOp::getMatrices() {
  Shape rows = shapeOf(getResult()), depth = shapeOf(getFactors());
  auto groups = int64_t(getGroups());
  Dim columns = floorDiv(rows.pop_back_val(), groups);
  depth.pop_back();
  return {.productAxes = {groups},
          .rowAxes = rows,
          .depthAxes = depth,
          .columns = columns,
          .groups = groups,
          .isDepthwise = groups > 1 && rows.back() == 1 && columns == 1};
}

StringRef ContractOp::getKind() { return "matmul"; }
Dim ContractOp::getTerms() { return shapeOf(getLhs()).back(); }

Matrices ContractOp::getMatrices() {
  Shape result = shapeOf(getResult()), batch = shapeOf(getRhs());
  Dim columns = result.pop_back_val();
  batch.pop_back_n(2);
  // With one right matrix, all rows are those of one product.
  Dim *split = result.begin() + (product(batch) == 1 ? 0 : batch.size());
  return {.productAxes = Shape(result.begin(), split),
          .rowAxes = Shape(split, result.end()),
          .depthAxes = {getTerms()},
          .columns = columns,
          .batch = batch,
          .isExplicit = true};
}

StringRef ScaledContractOp::getKind() { return "matmul"; }
Dim ScaledContractOp::getTerms() { return shapeOf(getWeights())[0]; }

Matrices ScaledContractOp::getMatrices() {
  Shape rows = shapeOf(getResult());
  Dim columns = rows.pop_back_val();
  return {.rowAxes = rows,
          .depthAxes = {getTerms()},
          .columns = columns,
          .isExplicit = true};
}

bool TileAttr::reads(PackingAttr packing, int64_t winograd) const {
  const Instruction *row = Instruction::named(getInstruction());
  if (!row || !packing)
    return row && row->depth == 1 && !getNarrow() && !winograd;
  return packing.getStep() == row->depth && packing.getWinograd() == winograd &&
         packing.getWidth() == (getNarrow() ? 1 : getWidth()) &&
         (!getNarrow() || packing.getChannelUnit() == getLanes());
}

int64_t PackingAttr::tapsFor(const Matrices &m) const {
  return getWinograd() ? Winograd(getWinograd()).points()
                       : m.taps / getJoined();
}

Dim PackingAttr::channelsFor(const Matrices &m) const {
  return roundUp(m.channels() * getJoined(), getChannelUnit());
}

Shape PackingAttr::shapeFor(const Matrices &m) const {
  Shape shape = m.batch;
  Dim depth = roundUp(tapsFor(m) * channelsFor(m), getDepthUnit());
  shape.append({m.groups, ceilDiv(m.columns, getWidth()),
                floorDiv(depth, getNibbles() ? 2 : 1), getWidth()});
  return shape;
}

} // namespace fusec
