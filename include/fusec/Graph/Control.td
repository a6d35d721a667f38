#ifndef FUSEC_GRAPH_CONTROL_TD
#define FUSEC_GRAPH_CONTROL_TD

include "fusec/Graph/Attributes.td"
include "fusec/Graph/Interfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"

// A branch or a loop body is a function, so passes see only straight-line code.
// None of these ops is pure, and passes move nothing across them.

class Fc_Scalar<Type element>
    : 0DTensorOf<[element]>,
      BuildableType<"::mlir::RankedTensorType::get({}, " #
                    element.builderCall # ")">;

class Fc_CallingOp<string mnemonic, string prefix>
    : Op<Fc_Dialect, mnemonic,
         [DeclareOpInterfaceMethods<SymbolUserOpInterface>, Fc_WriterOp]> {
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = prefix # [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
  }];
}

def Fc_IfOp : Fc_CallingOp<"if", "$condition `then` $on_true `else` $on_false"> {
  let summary = "Calls one of two functions";
  let description = [{
    Where their results differ in an extent, its own have a symbol. `sets` gives
    each such symbol's value after the first function, and after the second.
  }];
  let arguments = (ins Fc_Scalar<I1>:$condition,
                       FlatSymbolRefAttr:$on_true, FlatSymbolRefAttr:$on_false,
                       Variadic<AnyRankedTensor>:$inputs,
                       OptionalAttr<DictionaryAttr>:$sets,
                       OptionalAttr<Fc_DimsAttr>:$offsets);
}

def Fc_LoopOp : Fc_CallingOp<"loop", "$counter `below` $limit $body"> {
  let summary = "Calls `body` with the symbol `counter` at 0, 1, ...";
  let description = [{
    The body's first `carried` results are its first arguments in the next
    iteration, and the loop's first results after the last. Each of its other
    results is stacked along a new first axis of `limit` positions, and takes a
    multiple of `FUSEC_DEVICE_ALIGNMENT` bytes.

    A `conditional` loop also ends when the first carried value, a bool, is
    false. The rest of each stack then holds anything.

    Where a carried value changes in an extent, it has a symbol. `sets` gives
    each such symbol's value at the start, and after each iteration.

    A carried result has room for two values, which take turns, and is its input
    until an iteration has run.
  }];
  let arguments = (ins StrAttr:$counter, Fc_DimsAttr:$limit,
                       FlatSymbolRefAttr:$body,
                       Variadic<AnyRankedTensor>:$inputs, I64Attr:$carried,
                       UnitAttr:$conditional,
                       OptionalAttr<DictionaryAttr>:$sets,
                       OptionalAttr<Fc_DimsAttr>:$offsets);
}

def Fc_BindOp : Op<Fc_Dialect, "bind"> {
  let summary = "Gives a symbol the value of a scalar, for the ops after it";
  let description = [{
    The run fails with `message` if the value is negative, or above the symbol's
    entry in the function's `fc.bounds`.
  }];
  let arguments = (ins StrAttr:$symbol, Fc_Scalar<I64>:$value, StrAttr:$message);
  let assemblyFormat = "$symbol `=` $value `or` $message attr-dict";
  let hasVerifier = 1;
}

#endif // FUSEC_GRAPH_CONTROL_TD
