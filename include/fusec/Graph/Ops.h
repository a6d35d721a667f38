// The fc dialect. The .td files beside this one define and document it.
#pragma once

#include "fusec/Graph/Dim.h"
#include "fusec/abi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"

#include <numeric>

namespace fusec {

// The compiler is written in MLIR's vocabulary throughout.
using namespace mlir; // NOLINT(google-build-using-namespace)

/// How a pool or convolution moves along one spatial axis.
struct WindowAxis {
  int64_t size = 1, stride = 1, dilation = 1, spread = 1;
  Dim before, after;

  /// From the first tap to the last, inclusive.
  int64_t span() const { return (size - 1) * dilation + 1; }
  /// Between the taps that meet elements, rather than the spread's zeros.
  int64_t tapStep() const { return spread / std::gcd(spread, dilation); }
  bool isPadded() const { return before != 0 || after != 0; }
  /// How many whole windows fit over `extent` elements and their padding.
  Dim outputExtent(Dim extent) const {
    return floorDiv((extent - 1) * spread + 1 + before + after - span(),
                    stride) +
           1;
  }
  /// The outputs [first, second) whose taps all lie inside `extent` elements.
  std::pair<Dim, Dim> inside(Dim extent) const {
    return {ceilDiv(before, stride),
            floorDiv(extent + before - span(), stride) + 1};
  }
  /// How many positions `count` neighbouring outputs read, spread included.
  template <typename T> T reach(T count) const {
    return (count - 1) * stride + span();
  }
};
using Window = SmallVector<WindowAxis, 3>;

/// A product as matrix products of [rows, depth] by [depth, columns]. Each of
/// those counts runs over several axes of a tensor, or over a window.
struct Matrices {
  /// There is one for each group and each phase of a transposed convolution, or
  /// else for each matrix of the right operand's batch.
  Shape productAxes;
  Shape rowAxes;
  /// In a convolution: the most taps that a phase has, then the channels.
  Shape depthAxes;
  Dim columns;
  /// The right operand is [batch..., taps..., channels, groups * columns].
  Shape batch;
  int64_t taps = 1, groups = 1;
  /// Whether the rows are simply those of the left operand.
  bool isExplicit = false;
  /// Whether each group is one channel.
  bool isDepthwise = false;
  bool isTransposed = false;
  /// False if the phases of a transposed convolution don't know their taps.
  bool isRegular = true;

  Dim count() const { return product(productAxes); }
  Dim rows() const { return product(rowAxes); }
  Dim depth() const { return product(depthAxes); }
  Dim channels() const { return depthAxes.back(); }
  /// The products, and the tiles down and across each.
  Shape tiles(int64_t height, int64_t width) const {
    return {count(), ceilDiv(rows(), height), ceilDiv(columns, width)};
  }
};

/// What tells a kernel's candidate schedules apart in a tuning file.
struct Knobs {
  StringRef name;
  int64_t rows = 1, columns = 1, band = 1;
};

struct Cpu;
struct Gpu;
class GatherOp;
class MapOp;
class ScheduleAttr;

/// Whether `op` is a map of `anchor`'s shape, which that can feed.
bool isEpilogue(Operation *op, Operation *anchor);
LogicalResult verifyProductTypes(Operation *op);
template <typename Product> Value zeroPointOf(Product op) {
  if constexpr (requires { op.getZero(); })
    return op.getZero();
  return {};
}

} // namespace fusec

#include "fusec/Graph/Dialect.h.inc"
#include "fusec/Graph/Enums.h.inc"
#include "fusec/Graph/Schedules.h.inc"
#define GET_ATTRDEF_CLASSES
#include "fusec/Graph/Attributes.h.inc"

#include "fusec/Graph/Interfaces.h.inc"
#define GET_OP_CLASSES
#include "fusec/Graph/Ops.h.inc"

namespace fusec {

/// The function of a module that is the model, and calls the others.
constexpr llvm::StringLiteral ModelName = "main";
/// On a model's arguments and results: the name that its user knows.
constexpr llvm::StringLiteral NameAttrName = "fc.name";
/// On the last of both: each run passes these results on to those arguments.
constexpr llvm::StringLiteral StateAttrName = "fc.state";
/// On an op that computes: the numbers of the results that may be rounded.
constexpr llvm::StringLiteral RoundableAttrName = "fc.roundable";

/// On a product of quantized values: why it is computed in floats.
constexpr llvm::StringLiteral NotIntegerAttrName = "fc.not_integer";

RankedTensorType tensorType(ArrayRef<Dim> shape, Type element);
Shape shapeOf(Type tensor);
inline Shape shapeOf(Value tensor) { return shapeOf(tensor.getType()); }
inline int64_t rankOf(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}
inline Type elementOf(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getElementType();
}
/// The signless type that a map's body sees for `element`.
Type scalarType(Type element);
/// The type in which values of `element` are computed on and summed, unless an
/// op says otherwise: `f32` for half precision.
Type widen(Type element);
/// Null for a number that is none of them.
Type elementType(MLIRContext *context, FusecType type);
FusecType abiType(Type element);
inline int64_t byteWidth(Type element) {
  return (element.getIntOrFloatBitWidth() + 7) / 8;
}
inline Dim byteSize(Value tensor) {
  return product(shapeOf(tensor)) * byteWidth(elementOf(tensor));
}

/// Whether `--precision` may round the elements of `tensor`. It may round what
/// the model names, but not a step within an operator, such as a square or a
/// pixel's position. Views, reshapes and copies follow their source.
bool mayBeRounded(Value tensor);
void allowRounding(Value tensor);
/// For a pass that computes the elements of `old` as `fresh` instead.
inline void inheritRounding(Value fresh, Value old) {
  if (mayBeRounded(old))
    allowRounding(fresh);
}

/// The symbols of a model's inputs, in order of appearance.
SmallVector<StringRef> symbolsOf(func::FuncOp model);
/// Its operands, then its results.
inline SmallVector<Value> tensorsOf(Operation *op) {
  return llvm::to_vector(
      llvm::concat<Value>(op->getOperands(), op->getResults()));
}
/// For a gather from `from` positions to `to`, whose index at `i` is within
/// `drift` of `i*from/to`, counted in the longer of the two kinds of step. Null
/// unless that ratio stays near a simple fraction.
ReachAttr reachOfResampling(MLIRContext *context, Dim from, Dim to,
                            int64_t drift);
/// Whether `op`, which may be null, needs a kernel for its result, rather than
/// naming elements that exist.
inline bool isComputation(Operation *op) {
  return isa_and_present<AnchorOp, MapOp, GatherOp>(op);
}
/// Whether `op`, which may be null, is a pool or a depthwise convolution.
bool keepsChannelsApart(Operation *op);
/// Whether `op`, which may be null, is a sort of booleans.
bool sortsFlags(Operation *op);
/// The depthwise convolution or pool in front of `kernel`'s product, or null.
Operation *innerAnchorOf(FusedOp kernel);
/// Whether the generic lowering can compute `kernel`, `lanes` at a time.
bool runsAsLoops(FusedOp kernel, int64_t lanes);
/// Whether no work may move across `op`: control flow, and a function's end.
bool isBarrier(Operation *op);
/// The tensor whose memory `value` shares, through any reshapes.
Value storageOf(Value value);
/// The same, with the first input of a merge standing for all of it.
Value bufferOf(Value value);
/// What `value` rearranges, through any views and reshapes.
Value originOf(Value value);
/// The argument behind `value`, which a kernel's body reads.
BlockArgument argumentOf(Value value);
/// The input of `kernel` behind operand `number` of its anchor.
inline Value anchorInput(FusedOp kernel, unsigned number) {
  return kernel.getOperand(
      argumentOf(kernel.getAnchor()->getOperand(number)).getArgNumber());
}

/// A node of the user's model.
struct SourceNode {
  /// Its operator, and its name if it has one.
  std::string type, name;

  Location locate(MLIRContext *context) const;
  /// For example `Conv 'stem'`.
  std::string str() const;
  friend auto operator<=>(const SourceNode &, const SourceNode &) = default;
};
/// Those that `location` carries, without repeats.
std::vector<SourceNode> nodesOf(Location location);
/// The same, as a list for a message.
std::string describeNodes(Location location);

} // namespace fusec
