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

def Fc_Algorithm : I32Enum<"Algorithm", "Which emitter writes a kernel", [
    // One loop nest over the result. With one lane, the generic lowering.
    I32EnumCase<"Loops", 0, "loops">,
    // Outer products: `rows` pixels by `columns` vectors of output channels.
    I32EnumCase<"Tiled", 1, "tiled">,
    // Dot products, with the lanes along the input channels: `rows` pixels by
    // `columns` output channels.
    I32EnumCase<"Narrow", 2, "narrow">,
    // Pools and depthwise convolutions: `rows` neighbouring pixels, which
    // share their loads, by one vector of channels.
    I32EnumCase<"Sliding", 3, "sliding">,
    // Winograd's F(2x2, 3x3) and F(4x4, 3x3), with `tiled` products whose rows
    // and bands count patches.
    I32EnumCase<"Winograd2", 4, "winograd2">,
    I32EnumCase<"Winograd4", 5, "winograd4">,
    // Two kernels that take turns on bands of `band` pixels.
    I32EnumCase<"Chain", 6, "chain">,
    // A GPU's implicit matrix product: `rows` pixels by `columns` output
    // channels per thread block, through shared memory.
    I32EnumCase<"Shared", 7, "shared">,
    // The same on tensor cores.
    I32EnumCase<"Mma", 8, "mma">,
    // A GPU's reductions along the last axis: one warp for each row.
    I32EnumCase<"Warp", 9, "warp">]> {
  let cppNamespace = "::fusec";
}

def Fc_ScheduleAttr : AttrDef<Fc_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a kernel is to be computed";
  let description = [{
    `lanes` is the vector width, and `rows` by `columns` the tile. On a CPU, a
    band of about `band` pixels stays in cache while all weights pass over it,
    and `prefetch` says that those come from beyond it. A product with a `depth`
    takes no packed weights: it rearranges its operands itself, about that many
    steps of the reduction at a time. On a GPU, a grid of fewer than `blocks`
    thread blocks cuts each reduction into up to `splits` parts, which a second
    launch adds up.

    The `loops` of reductions take `columns` vectors of `lanes` along the
    innermost axis where that is reduced, or else `rows` results at once. With a
    `band`, they keep that many sums in memory and read the source in order.
  }];
  let parameters = (ins EnumParameter<Fc_Algorithm>:$algorithm,
                        "int64_t":$lanes,
                        DefaultValuedParameter<"int64_t", "1">:$rows,
                        DefaultValuedParameter<"int64_t", "1">:$columns,
                        DefaultValuedParameter<"int64_t", "1">:$band,
                        DefaultValuedParameter<"int64_t", "1">:$blocks,
                        DefaultValuedParameter<"int64_t", "1">:$splits,
                        DefaultValuedParameter<"bool", "false">:$prefetch,
                        DefaultValuedParameter<"int64_t", "0">:$depth);
  let assemblyFormat = [{
    `<` $algorithm `,` struct($lanes, $rows, $columns, $band, $prefetch,
                              $depth, $blocks, $splits) `>`
  }];
  let builders = [AttrBuilder<(ins "const ::fusec::Schedule &":$schedule), [{
    return $_get($_ctxt, schedule.algorithm, schedule.lanes, schedule.rows,
                 schedule.columns, schedule.band, schedule.blocks,
                 schedule.splits, schedule.prefetch, schedule.depth);
  }]>];
}

#endif // FUSEC_GRAPH_ATTRIBUTES_TD
