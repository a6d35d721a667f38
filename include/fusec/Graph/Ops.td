#ifndef FUSEC_GRAPH_OPS_TD
#define FUSEC_GRAPH_OPS_TD

include "fusec/Graph/Interfaces.td"
include "fusec/Graph/Schedules.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Fc_Op<string mnemonic, list<Trait> traits = []>
    : Op<Fc_Dialect, mnemonic, traits>;

class Fc_TensorOp<string mnemonic, list<Trait> traits = [], string prefix = "">
    : Fc_Op<mnemonic, !listconcat([Pure], traits)> {
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
      prefix # " operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

// `answers` are the questions of Fc_AnchorOp that it answers in its own way.
class Fc_Anchor<list<string> answers = []>
    : DeclareOpInterfaceMethods<Fc_AnchorOp, answers>;
defvar Fc_Product = DeclareOpInterfaceMethods<Fc_ProductOp>;
defvar Fc_ZeroPoint = 0DTensorOf<[I8, UI8]>;
defvar Fc_LocalMethods = [{
  ::fusec::Window getWindow();
  bool padsWith(::mlir::TypedAttr fill);
}];

class Fc_RegionOp<string mnemonic, list<Trait> traits = []>
    : Fc_Op<mnemonic, !listconcat([Pure, IsolatedFromAbove], traits)> {
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "`(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs) $region";
  let hasRegionVerifier = 1;
  code declarations = "";
  let extraClassDeclaration = declarations # [{
    ::mlir::Block &getBody() { return getRegion().front(); }
    ::mlir::OperandRange getYielded() { return getBody().back().getOperands(); }
  }];
}

//===----------------------------------------------------------------------===//
// Primitives
//===----------------------------------------------------------------------===//

def Fc_ConstantOp : Fc_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor known at compile time";
  let description = [{
    All but the smallest live in resource blobs, which can be freed.
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "attr-dict $value";
}

def Fc_GuardOp : Fc_Op<"guard"> {
  let summary = "Refuses sizes at which one of `margins` is negative";
  let arguments = (ins Fc_DimsAttr:$margins, StrAttr:$message);
  let assemblyFormat = "$margins $message attr-dict";
}

def Fc_DeriveOp : Fc_Op<"derive", [IsolatedFromAbove]> {
  let summary = "Gives a symbol a value that follows from the inputs' shapes";
  let description = [{
    It is for arithmetic that no formula expresses, such as a square root. The
    body is one map without inputs, which yields an `i64` scalar that is not
    negative. It stands at the start of the model, and is computed before a run.
  }];
  let arguments = (ins StrAttr:$symbol);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$symbol attr-dict-with-keyword $region";
  let extraClassDeclaration = "::fusec::MapOp getMap();";
  let hasRegionVerifier = 1;
}

def Fc_MapOp : Fc_RegionOp<"map"> {
  let summary = "Applies a scalar function at every position";
  let description = [{
    All results have one shape. Each input has that rank, and on each axis that
    extent or 1, which broadcasts. The body holds `arith`, `math` and this
    dialect's scalar ops, on signless types.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs);
}

def Fc_ViewOp : Fc_TensorOp<"view"> {
  let summary = "Transposes, slices, broadcasts and pads";
  let description = [{
    Position `i` of result axis `a` is position `starts[a] + steps[a] * i` of
    source axis `axes[a]`. Positions outside the source read as `fill`, and
    occur only where there is one.
  }];
  let arguments = (ins AnyRankedTensor:$source, DenseI64ArrayAttr:$axes,
                       Fc_DimsAttr:$starts, DenseI64ArrayAttr:$steps,
                       OptionalAttr<TypedAttrInterface>:$fill);
  let extraClassDeclaration = [{
    /// Whether it takes all of the source axis behind `axis`, in order.
    bool keepsAxis(int64_t axis);
    /// Whether it does nothing but reorder axes.
    bool isTranspose();
    /// Whether neighbours along its last axis are neighbours in the source.
    bool hasContiguousLastAxis();
  }];
}

def Fc_ReshapeOp : Fc_TensorOp<"reshape"> {
  let summary = "The same elements in row-major order, with another shape";
  let arguments = (ins AnyRankedTensor:$source);
}

def Fc_ConcatOp : Fc_TensorOp<"concat", [Fc_Anchor<["getReach"]>]> {
  let summary = "Joins tensors along an axis";
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$axis);
}

def Fc_GatherOp : Fc_TensorOp<"gather"> {
  let summary = "Reads each element at coordinates that other tensors give";
  let description = [{
    Source axis `a` goes along with result axis `axes[a]`. Where that is -1, the
    next of `indices` gives the coordinate. Those broadcast to the result. With
    axes [-1, 1], for example, result[i, j] = source[indices[i, j], j].

    A negative index counts from the end, and one that is out of range fails the
    run. With `in_range`, there are neither.

    With `near`, it only resamples or pads one axis: the index at position `i`
    lies within that reach of `i`.
  }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<RankedTensorOf<[I64]>>:$indices,
                       DenseI64ArrayAttr:$axes, UnitAttr:$in_range,
                       OptionalAttr<Fc_ReachAttr>:$near);
  let extraClassDeclaration = [{
    static constexpr int64_t Indexed = -1;
    /// The first source axis that takes an index.
    int64_t getFirstIndexed();
    /// The indices' shape without the axes that go along, if it is as ONNX's
    /// Gather: result[a..., i..., b...] = source[a..., indices[i...], b...].
    std::optional<::fusec::Shape> getPlainIndexShape();
    /// As for an anchor's source.
    ::fusec::ReachAttr getReach(size_t axis);
  }];
}

def Fc_ScatterOp : Fc_TensorOp<"scatter",
    [Fc_Anchor<["takesLanes", "getIndexedAxis"]>, Fc_SerialOp], "($combiner^)?"> {
  let summary = "The source, with result[a..., indices[a..., i, b...], b...] = updates[a..., i, b...]";
  let description = [{
    `updates` has the source's shape off `axis`, and `indices`, which count as
    in `fc.gather`, broadcast to it. Updates land in the order of `i`, and
    replace an element unless there is a `combiner`.
  }];
  let arguments = (ins OptionalAttr<Fc_Combiner>:$combiner, AnyRankedTensor:$source,
                       RankedTensorOf<[I64]>:$indices, AnyRankedTensor:$updates,
                       I64Attr:$axis);
}

def Fc_ScanOp : Fc_TensorOp<"scan", [Fc_Anchor<>, Fc_SerialOp], "$combiner"> {
  let summary = "Combines each element with all those before it along `axis`";
  let arguments = (ins Fc_Combiner:$combiner, AnyRankedTensor:$source, I64Attr:$axis);
}

def Fc_SortOp : Fc_TensorOp<"sort",
    [Fc_Anchor<["getTerms", "takesLanes"]>, Fc_SerialOp]> {
  let summary = "The `i64` positions along `axis` of the elements, in sorted order";
  let description = [{
    The result may be shorter than the source along `axis`, and then holds the
    first positions. Equal elements keep their order. NaN is the greatest.
  }];
  let arguments = (ins AnyRankedTensor:$source, I64Attr:$axis, UnitAttr:$descending);
}

def Fc_FourierOp : Fc_TensorOp<"fourier",
    [Fc_Anchor<["getTerms", "takesLanes", "takesPrologue"]>]> {
  let summary = "result[..., k] = the sum of source[..., j] * exp(-2 pi i j k / length)";
  let description = [{
    Both are [..., length, parts], where the parts are a real one and perhaps an
    imaginary one. The result may be shorter, and then holds the first
    frequencies. An `inverse` drops the minus sign, but divides by nothing.

    If it `tilts`, the imaginary part of frequencies 0 and length/2, which for a
    real source is 0, is `Tilt` times their real part instead.
  }];
  let arguments = (ins RankedTensorOf<[F32, F64]>:$source, UnitAttr:$inverse,
                       UnitAttr:$tilts);
  let extraClassDeclaration = [{
    static constexpr double Tilt = -0x1p-52;
    ::fusec::Dim getLength();
  }];
}

def Fc_ReduceOp : Fc_TensorOp<"reduce",
    [Fc_Anchor<["getTerms", "admits", "takesPrologue", "getReach"]>], "$combiner"> {
  let summary = "Combines all elements along `axes`, which keep an extent of 1";
  let description = [{
    `max` and `min` propagate NaN. With a `block`, the first of the axes instead
    keeps one position for each run of that many. With an `accumulator`, the
    terms are converted to that type, and only the total is converted back.

    There may be `lengths` for the axes, which broadcast to the result. They
    promise that the terms beyond them change nothing, so a kernel may skip those.

    Its kernel admits reductions of the same shape along the same axes, and maps
    of that shape or of the reduced one.
  }];
  let arguments = (ins Fc_Combiner:$combiner, AnyRankedTensor:$source,
                       Variadic<RankedTensorOf<[I64]>>:$lengths,
                       DenseI64ArrayAttr:$axes, OptionalAttr<I64Attr>:$block,
                       OptionalAttr<TypeAttrOf<F64>>:$accumulator);
  let extraClassDeclaration = [{
    /// The extents, along `axes`, of what each result combines at most.
    ::fusec::Shape getTermShape();
    /// The source's shape, with 1 for each axis that is not reduced.
    ::fusec::Shape getRowShape();
    /// The accumulator, or else the result's element type.
    ::mlir::Type getTotalType();
    /// Whether it reduces the innermost axis whose extent is not 1.
    bool reducesInnermost();
  }];
}

def Fc_WindowOp : Fc_TensorOp<"window",
    [Fc_Anchor<["getKind", "getTerms", "getReach"]>, Fc_LocalOp], "$combiner"> {
  let summary = "Pools a channels-last tensor: [N, spatial..., C]";
  let description = [{
    Tap `k` of position `o` is at `o*stride + k*dilation - before`. `pads` holds
    every axis's `before`, then every `after`; no tap reaches beyond them. Taps
    in the padding are left out, and `max` and `min` also leave out NaN.
  }];
  let arguments = (ins Fc_Combiner:$combiner, AnyRankedTensor:$source,
                       DenseI64ArrayAttr:$sizes, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, Fc_DimsAttr:$pads);
  let extraClassDeclaration = Fc_LocalMethods;
}

def Fc_ConvOp : Fc_TensorOp<"conv",
    [Fc_Anchor<["getTerms", "takesLanes", "admits", "getReach"]>, Fc_Product,
     Fc_LocalOp]> {
  let summary = "Convolves [N, spatial..., C] with [taps..., C/groups, M]";
  let description = [{
    Taps lie as in `fc.window`, over a source whose neighbouring elements have
    been moved `spreads` apart, with zeros between them and in the padding. A
    spread makes a transposed convolution. Pads may be negative. The extents of
    the weights are static.

    A `zero` is taken from each element of the source, but not from the padding.
    Integer sums are exact, unless they are marked `approximate`: then a kernel
    may compute them in floats.

    The kernel of a 1x1 convolution admits a depthwise one or a pool, and its
    epilogue, from which the source is computed.
  }];
  let arguments = (ins AnyRankedTensor:$source, AnyStaticShapeTensor:$weights,
                       Optional<Fc_ZeroPoint>:$zero,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       DenseI64ArrayAttr:$spreads, Fc_DimsAttr:$pads,
                       I64Attr:$groups, UnitAttr:$approximate);
  let extraClassDeclaration = Fc_LocalMethods;
}

def Fc_CorrelateOp : Fc_TensorOp<"correlate",
    [Fc_Anchor<["getTerms", "takesLanes"]>, Fc_Product]> {
  let summary = "The gradient of a convolution's weights: [taps..., C/groups, M]";
  let description = [{
    Sums, over the batch and the pixels of `factors`, which is
    [N, spatial..., M], each factor times what an `fc.conv` with this window and
    no spreads would read there of `source`. The result's extents are static.
  }];
  let arguments = (ins AnyRankedTensor:$source, AnyRankedTensor:$factors,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       Fc_DimsAttr:$pads, I64Attr:$groups);
  let results = (outs AnyStaticShapeTensor:$result);
  let extraClassDeclaration = [{ ::fusec::Window getWindow(); }];
}

def Fc_ContractOp : Fc_TensorOp<"contract",
    [Fc_Anchor<["getKind", "getTerms", "getReach"]>, Fc_Product]> {
  let summary = "Multiplies matrices: [batch..., M, K] by [batch..., K, N]";
  let description = [{
    The ranks are equal. A batch extent of 1 broadcasts. A `zero` is taken from
    each element of `lhs`.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       Optional<Fc_ZeroPoint>:$zero);
}

def Fc_ScaledContractOp : Fc_TensorOp<"scaled_contract",
    [Fc_Anchor<["getKind", "getTerms", "getReach"]>, Fc_Product]> {
  let summary = "Multiplies floats, [batch..., M, K], by quantized weights, [K, N]";
  let description = [{
    Weight `[k, n]` stands for `(weights[k, n] - zeros[b, n]) * scales[b, n]`,
    where `b` is `k / block`. In those two, an extent of 1 broadcasts.
  }];
  let arguments = (ins RankedTensorOf<[AnyFloat]>:$lhs, 2DTensorOf<[I8, UI8]>:$weights,
                       2DTensorOf<[AnyFloat]>:$scales, 2DTensorOf<[I8, UI8]>:$zeros,
                       I64Attr:$block);
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

def Fc_FusedOp : Fc_RegionOp<"fused", [Fc_WriterOp]> {
  let summary = "A small graph that runs as one kernel";
  let description = [{
    The body computes maps and gathers, or else an anchor and what that admits.
    Before some anchors there may be maps and gathers too: a prologue. Each
    element of those is computed where it is needed, perhaps through a
    transpose, and is not stored. A gather's source lies in memory.

    Its other ops cost no pass over memory. An argument may be read through a
    `convert` and then a `view`, or through an `unpack`. A result may be written
    through a `convert` and then a `view`, which transposes, or pads for a
    `merge`. Only maps read padding. An image is read through a `decode` and then
    a `view`, and written through a `view` and then an `encode`.

    With `updates`, the first result takes the memory of that input.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs,
                       OptionalAttr<Fc_ScheduleAttr>:$schedule,
                       OptionalAttr<Fc_SharingAttr>:$sharing,
                       OptionalAttr<Fc_DimsAttr>:$offsets,
                       OptionalAttr<I64Attr>:$updates,
                       OptionalAttr<Fc_PaceAttr>:$pace);
  let declarations = [{
    /// The one that admits any others. Null if there is none.
    ::fusec::AnchorOp getAnchor();
    /// The first of each, or null.
    ::fusec::MapOp getMap();
    ::fusec::GatherOp getGather();
    /// Null unless the anchor is of that op or interface.
    template <typename Kind> Kind getAnchorAs() {
      return ::llvm::dyn_cast_if_present<Kind>(getAnchor().getOperation());
    }
    /// The shape of the anchor's result, or else of the last map's or gather's.
    ::fusec::Shape getDomain();
    /// That of the anchor's weights, or null.
    ::fusec::PackingAttr getPacking();
    /// In all its maps, with one for each gather.
    int64_t countScalarOps();
    /// For one element, with `perTerm` to combine each of the anchor's terms.
    ::fusec::Dim countOperations(int64_t perTerm);
  }];
}

def Fc_AttendOp : Fc_TensorOp<"attend",
    [Fc_Anchor<["getKind", "getTerms", "admits", "takesPrologue"]>]> {
  let summary = "Multiplies the softmax of `scores`, along their last axis, by `values`";
  let description = [{
    The shapes are those of `fc.contract`. A row's weights are NaN if one of its
    scores is NaN or infinite, or if all are minus infinity. `clears_nan` turns
    those weights into zeros, and `clears_hidden` does so only in the last case.

    Its kernel admits an `f32` product from which the scores are computed.
  }];
  let arguments = (ins RankedTensorOf<[F32]>:$scores, RankedTensorOf<[AnyFloat]>:$values,
                       UnitAttr:$clears_hidden, UnitAttr:$clears_nan);
}

def Fc_GroupOp : Fc_Op<"group"> {
  let summary = "Has the kernels that follow it advance together, in turns";
  let description = [{
    Those are the kernels that have a `pace`, up to the next group or the first
    kernel that has none. A turn is as many steps as the one extent in `turn`
    says, and in it each kernel computes the lines that its pace gives. A tensor
    that only they use holds just the lines that are still needed.

    If an image has no more steps than a turn, a turn is some whole images.

    The planner gives each such tensor an entry in `rooms` and in `keeps`. The
    first is the number of the tensor whose room it uses, often its own. Between
    turns, the room's lines lie at the distance in the second.
  }];
  let arguments = (ins Fc_DimsAttr:$turn, OptionalAttr<DenseI64ArrayAttr>:$rooms,
                       OptionalAttr<Fc_DimsAttr>:$keeps);
  let assemblyFormat = "$turn attr-dict";
}

def Fc_ConvertOp : Fc_TensorOp<"convert"> {
  let summary = "Rounds or widens the floats that a kernel writes or reads";
  let arguments = (ins RankedTensorOf<[AnyFloat]>:$source);
}

def Fc_DecodeOp : Fc_TensorOp<"decode"> {
  let summary = "The floats that an image stands for";
  let description = [{
    They may be reshaped in any way that joins no two of their axes. The
    arithmetic is that of `f32`.
  }];
  let arguments = (ins 4DTensorOf<[UI8]>:$source, Fc_PixelsAttr:$pixels);
  let results = (outs RankedTensorOf<[AnyFloat]>:$result);
}

def Fc_EncodeOp : Fc_TensorOp<"encode"> {
  let summary = "The inverse of `fc.decode`, rounded to even and saturated";
  let description = [{
    NaN gives 0, and alpha is 255. Outside a kernel, it is part of the model's
    end: only others of its kind follow it.
  }];
  let arguments = (ins RankedTensorOf<[AnyFloat]>:$source, Fc_PixelsAttr:$pixels);
  let results = (outs 4DTensorOf<[UI8]>:$result);
}

def Fc_MergeOp : Fc_TensorOp<"merge"> {
  let summary = "The sum of kernels' results that are padded to be disjoint";
  let description = [{
    They all share its memory, and each kernel leaves its padding unwritten, so
    this computes nothing. Nothing else reads its inputs.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs);
}

def Fc_UnpackOp : Fc_TensorOp<"unpack"> {
  let summary = "Names the weights that a packed kernel argument stands for";
  let description = [{
    They are a product's, or the table of a gather, whose rows are their output
    channels.

    `totals` are the sums of each output channel's weights, as [batch..., 1,
    columns], or one row for each tap of a transposed convolution. A kernel that
    multiplies bytes as they are needs them to take off the zero point.
  }];
  let arguments = (ins AnyRankedTensor:$source, Optional<RankedTensorOf<[I32]>>:$totals,
                       Fc_PackingAttr:$packing);
}

def Fc_YieldOp : Fc_Op<"yield",
    [Pure, Terminator, ParentOneOf<["DeriveOp", "MapOp", "FusedOp"]>]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

//===----------------------------------------------------------------------===//
// Scalars, inside a map
//===----------------------------------------------------------------------===//

def Fc_PReluOp : Fc_Op<"prelu", [Pure, SameOperandsAndResultType]> {
  let summary = "x < 0 ? slope * x : x";
  let arguments = (ins AnyFloat:$x, AnyFloat:$slope);
  let results = (outs AnyFloat:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Fc_QuantizeOp : Fc_Op<"quantize", [Pure, AllTypesMatch<["zero", "result"]>]> {
  let summary = "x / scale, rounded to even, plus zero, saturated; NaN is the least";
  let arguments = (ins F32:$x, F32:$scale, AnyTypeOf<[I8, I16]>:$zero,
                       UnitAttr:$is_unsigned);
  let results = (outs AnyTypeOf<[I8, I16]>:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Fc_DequantizeOp : Fc_Op<"dequantize", [Pure, AllTypesMatch<["x", "zero"]>]> {
  let summary = "(x - zero) * scale";
  let arguments = (ins AnySignlessInteger:$x, F32:$scale, AnySignlessInteger:$zero,
                       UnitAttr:$is_unsigned);
  let results = (outs F32:$result);
  let assemblyFormat = "operands attr-dict `:` type($x)";
}

def Fc_LookupOp : Fc_Op<"lookup", [Pure]> {
  let summary = "The entry of `table` at the unsigned value of `x`";
  let arguments = (ins I8:$x, ConfinedAttr<DenseI8ArrayAttr, [DenseArrayCount<256>]>:$table);
  let results = (outs I8:$result);
  let assemblyFormat = "$x $table attr-dict";
}

def Fc_IndexOp : Fc_Op<"index", [Pure, HasParent<"MapOp">]> {
  let summary = "The map's current position along `axis`";
  let arguments = (ins I64Attr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Fc_DimOp : Fc_Op<"dim", [Pure]> {
  let summary = "The value of the one symbolic extent in `dims`";
  let arguments = (ins Fc_DimsAttr:$dims);
  let results = (outs I64:$result);
  let assemblyFormat = "$dims attr-dict";
  let hasVerifier = 1;
}

#endif // FUSEC_GRAPH_OPS_TD
