#ifndef FUSEC_GRAPH_INTERFACES_TD
#define FUSEC_GRAPH_INTERFACES_TD

include "mlir/IR/OpBase.td"

// What passes and emitters ask of an op, so that none keeps a list of ops.

class Fc_Interface<string name, list<Interface> bases = []>
    : OpInterface<name, bases> {
  let cppNamespace = "::fusec";
}

class Fc_Question<string summary, string type, string name, code answer>
    : InterfaceMethod<summary, type, name, (ins), "", "return " # answer # ";">;

def Fc_AnchorOp : Fc_Interface<"AnchorOp"> {
  let description = [{
    An op that a kernel is built around: one that can't simply be asked for an
    element, as a map or a gather can.
  }];
  let methods = [
    Fc_Question<"What reports call its kernel", "::llvm::StringRef", "getKind",
                "$_op->getName().stripDialect()">,
    Fc_Question<"About how many terms each element combines, at most",
                "::fusec::Dim", "getTerms", "0">,
    Fc_Question<"Whether plain loops can take its last axis a vector at a time",
                "bool", "takesLanes", "true">,
    Fc_Question<"Whether its kernel may compute its first operand as it goes",
                "bool", "takesPrologue", "false">,
    Fc_Question<"The axis of its source on which a bad index fails the run",
                "std::optional<int64_t>", "getIndexedAxis", "std::nullopt">,
    InterfaceMethod<[{
      What a position along `axis` needs along the same axis of an operand. Null
      if it may need any of that.
    }], "::fusec::ReachAttr", "getReach",
        (ins "unsigned":$operand, "size_t":$axis), "", "return {};">,
    InterfaceMethod<[{
      Whether `other` may be computed in its kernel. Usually that is a map of
      its own shape, the epilogue.
    }], "bool", "admits", (ins "::mlir::Operation *":$other), "",
        "return ::fusec::isEpilogue(other, $_op);">];
}

def Fc_ProductOp : Fc_Interface<"ProductOp"> {
  let description = [{
    An anchor that sums products of its two operands. Each operand has a type of
    its own. Both are widened to the result's, the accumulator, which is never
    half precision.
  }];
  let methods = [
    InterfaceMethod<"Its shape as matrix products", "::fusec::Matrices", "getMatrices">,
    Fc_Question<"What is taken from each left factor, or null", "::mlir::Value",
                "getZeroPoint", "::fusec::zeroPointOf($_op)">];
  let verify = "return ::fusec::verifyProductTypes($_op);";
}

def Fc_LocalOp : Fc_Interface<"LocalOp"> {
  let description = [{
    An anchor that needs only a box of its first operand for a box of its result.
  }];
  let methods = [
    InterfaceMethod<"What gives that box, for each spatial axis",
                    "::fusec::Window", "getWindow">,
    InterfaceMethod<"Whether its own padding acts as `fill` would", "bool",
                    "padsWith", (ins "::mlir::TypedAttr":$fill)>,
    InterfaceMethod<"Sets each axis's `before`, then each `after`", "void",
                    "setPads", (ins "::llvm::ArrayRef<::fusec::Dim>":$pads)>];
}

def Fc_SerialOp : Fc_Interface<"SerialOp"> {
  let description = [{
    An anchor that works in order along an axis, and reads back its own result.
  }];
  let methods = [InterfaceMethod<"That axis", "uint64_t", "getAxis">];
}

def Fc_WriterOp : Fc_Interface<"WriterOp"> {
  let description = [{
    An op whose results need memory. Its `offsets` place each in the arena or in
    its block (see Blocks.h), or are -1 for a function's output.
  }];
  let methods = [
    InterfaceMethod<"", "std::optional<::llvm::ArrayRef<::fusec::Dim>>", "getOffsets">,
    InterfaceMethod<"", "void", "setOffsetsAttr", (ins "::fusec::DimsAttr":$offsets)>];
}

#endif // FUSEC_GRAPH_INTERFACES_TD
