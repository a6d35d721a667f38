#ifndef FUSEC_GRAPH_ATTRIBUTES_TD
#define FUSEC_GRAPH_ATTRIBUTES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

def Fc_Dialect : Dialect {
  let name = "fc";
  let cppNamespace = "::fusec";
  let summary = "A few tensor primitives with symbolic shapes";
  let description = [{
    A model is one `func.func` whose arguments and results carry an `fc.name`.
    Its values are ranked tensors. The encoding of a tensor type gives an
    expression for each `?`: `tensor<?x?x8xf32, #fc.dims<N, H - 2>>`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Fc_DimsAttr : AttrDef<Fc_Dialect, "Dims"> {
  let mnemonic = "dims";
  let summary = "A list of symbolic extents";
  let parameters = (ins ArrayRefParameter<"::fusec::Dim">:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::llvm::ArrayRef<::fusec::Dim>";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::fusec::DimsAttr::get($_builder.getContext(), $0)";
}

def Fc_Combiner : I32EnumAttr<"Combiner", "How elements are combined", [
    I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Mul", 1, "mul">,
    I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">]> {
  let cppNamespace = "::fusec";
}

def Fc_Count : AttrOrTypeParameter<"int64_t", "a positive count">,
               Constraint<CPred<"$_self > 0">, "a positive count">;
class Fc_CountOr<int default> : DefaultValuedParameter<"int64_t", "" # default>,
                                Constraint<CPred<"$_self >= " # default>,
                                           "at least " # default>;
def Fc_Flag : DefaultValuedParameter<"bool", "false">;

class Fc_Struct<string name, string keyword, list<Trait> traits = []>
    : AttrDef<Fc_Dialect, name, traits> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Fc_PackingAttr : Fc_Struct<"Packing", "packing"> {
  let summary = "The order in which a kernel reads a product's weights";
  let description = [{
    They become [batch..., groups, blocks, depth, width], padded with zeros. A
    block is `width` output channels. The depth runs over the taps, and for each
    over the input channels, padded to a multiple of `channel_unit`. As a whole
    it is padded to a multiple of `depth_unit`. Each `joined` neighbouring taps
    count as one with all their channels, which are then padded only once.

    With a `step`, each run of that many rows is stored transposed, so that the
    weights which one instruction adds up are neighbours.

    With `nibbles`, each pair of rows shares one, the first in the low four bits.

    With `tf32`, they are rounded to the 10-bit mantissa that tensor cores take.

    With `winograd`, the taps are replaced by the points of that size of
    Winograd's algorithm, in `f32`.
  }];
  let parameters = (ins Fc_Count:$width, Fc_CountOr<1>:$step,
                        Fc_CountOr<1>:$channel_unit, Fc_CountOr<1>:$depth_unit,
                        Fc_CountOr<0>:$winograd, Fc_CountOr<1>:$joined,
                        Fc_Flag:$nibbles, Fc_Flag:$tf32);
  let extraClassDeclaration = [{
    int64_t tapsFor(const ::fusec::Matrices &matrices) const;
    /// Of one of those taps, with their padding.
    ::fusec::Dim channelsFor(const ::fusec::Matrices &matrices) const;
    ::fusec::Shape shapeFor(const ::fusec::Matrices &matrices) const;
  }];
}

def Fc_PixelsAttr : Fc_Struct<"Pixels", "pixels"> {
  let summary = "How an image, `ui8` [N, H, W, bytes], stands for a tensor of floats";
  let description = [{
    Those are [N, H, W, C], or if `planar` [N, C, H, W], with one of `means` and
    of `deviations` for each channel. A byte stands for `(byte - mean) / deviation`.

    The `format` names a pixel's bytes. The channels are its colours in that
    order, or `reversed`. A lone channel stands for all colours, and `gray` for
    all channels. In memory, the rows start the one extent in `pitch` apart.
  }];
  let parameters = (ins StringRefParameter<>:$format, Fc_Flag:$reversed, Fc_Flag:$planar,
                        "::mlir::DenseF32ArrayAttr":$means,
                        "::mlir::DenseF32ArrayAttr":$deviations,
                        "::fusec::DimsAttr":$pitch);
}

def Fc_SharingAttr : Fc_Struct<"Sharing", "sharing"> {
  let summary = "Into how many parts a CPU's threads cut a kernel";
  let description = [{
    The first of `parts` is the most that are worth a thread, and 0 if the
    result is empty. Each thread gets one, or else up to `per_thread` as long as
    that makes no more than the second in all. The third is how many pieces of a
    few milliseconds it has. If each thread has several, they all go through
    them in rounds, between which the run may stop.

    `work` is roughly its vector instructions.
  }];
  let parameters = (ins "::fusec::DimsAttr":$parts, Fc_Count:$per_thread,
                        "::fusec::DimsAttr":$work);
}

def Fc_ReachAttr : Fc_Struct<"Reach", "reach"> {
  let summary = "The positions along an axis of a source that a result needs";
  let description = [{
    Position `i` needs those from `(i*stride + low) / spread` to
    `(i*stride + high) / spread`, rounded down, as far as they exist.
  }];
  let parameters = (ins Fc_CountOr<1>:$stride, Fc_CountOr<1>:$spread,
                        "int64_t":$low, "int64_t":$high);
  let builders = [AttrBuilder<(ins), "return $_get($_ctxt, 1, 1, 0, 0);">];
}

def Fc_PaceAttr : Fc_Struct<"Pace", "pace"> {
  let summary = "How a kernel of a group advances";
  let description = [{
    A line is one position along `axis` of its domain. After step `s`, which may
    be negative, it has computed an image's first `rate * s + lead` lines.
  }];
  let parameters = (ins Fc_Count:$axis, Fc_Count:$rate, "int64_t":$lead);
}

#endif // FUSEC_GRAPH_ATTRIBUTES_TD
