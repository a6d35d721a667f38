// Registers the dialect, and reads and writes symbolic extents.
#include "fusec/Graph/Control.h"
#include "fusec/Graph/Real.h"
#include "fusec/Target/Instruction.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include "fusec/Graph/Dialect.cpp.inc"
#include "fusec/Graph/Enums.cpp.inc"
#include "fusec/Graph/Interfaces.cpp.inc"
#include "fusec/Graph/Schedules.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "fusec/Graph/Attributes.cpp.inc"
#define GET_OP_CLASSES
#include "fusec/Graph/Ops.cpp.inc"
#define GET_OP_CLASSES
#include "fusec/Graph/Control.cpp.inc"

namespace fusec {
namespace {

/// Parses what Dim::str prints.
class DimParser {
public:
  explicit DimParser(AsmParser &parser) : parser(parser) {}

  ParseResult sum(Dim &result) {
    result = 0;
    bool negate = succeeded(parser.parseOptionalMinus());
    do {
      Dim next;
      if (term(next))
        return failure();
      result = negate ? result - next : result + next;
      negate = succeeded(parser.parseOptionalMinus());
    } while (negate || succeeded(parser.parseOptionalPlus()));
    return success();
  }

private:
  ParseResult term(Dim &result) {
    if (factor(result))
      return failure();
    while (true) {
      bool multiply = succeeded(parser.parseOptionalStar());
      if (!multiply && failed(parser.parseOptionalSlash()))
        return success();
      Dim next;
      if (factor(next))
        return failure();
      result = multiply ? result * next : floorDiv(result, next);
    }
  }

  ParseResult factor(Dim &result) {
    if (succeeded(parser.parseOptionalLParen()))
      return failure(sum(result) || parser.parseRParen());
    std::string name;
    if (failed(parser.parseOptionalKeywordOrString(&name))) {
      int64_t value = 0;
      ParseResult status = parser.parseInteger(value);
      result = value;
      return status;
    }
    if ((name == "floor" || name == "trunc") &&
        succeeded(parser.parseOptionalLParen())) {
      Real value;
      if (real(value) || parser.parseRParen())
        return failure();
      result = name == "floor" ? floor(value) : trunc(value);
      return success();
    }
    if (!llvm::is_contained({"min", "max", "broadcast"}, name) ||
        parser.parseOptionalLParen()) {
      result = Dim::symbol(name);
      return success();
    }
    Dim a, b;
    if (sum(a) || parser.parseComma() || sum(b) || parser.parseRParen())
      return failure();
    result = name == "min"   ? min(a, b)
             : name == "max" ? max(a, b)
                             : broadcastOf(a, b);
    return success();
  }

  ParseResult real(Real &result) {
    for (bool isSingle : {true, false}) {
      if (succeeded(parser.parseOptionalKeyword(isSingle ? "f32" : "f64"))) {
        double value = 0;
        if (parser.parseLParen() || parser.parseFloat(value))
          return failure();
        result = Real::literal(isSingle ? float(value) : value);
        return parser.parseRParen();
      }
      for (auto kind : {Real::Add, Real::Mul, Real::Div, Real::Min, Real::Max})
        if (!parser.parseOptionalKeyword(Real::nameOf(kind, isSingle))) {
          result = {kind, {}, {}, isSingle};
          return failure(parser.parseLParen() || real(result.operands[0]) ||
                         parser.parseComma() || real(result.operands[1]) ||
                         parser.parseRParen());
        }
    }
    return sum(result.whole);
  }

  AsmParser &parser;
};

} // namespace

void FcDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "fusec/Graph/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "fusec/Graph/Ops.cpp.inc"
      >();
  addOperations<BindOp, IfOp, LoopOp>();
}

Attribute DimsAttr::parse(AsmParser &parser, Type) {
  Shape dims;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, [&] {
        return DimParser(parser).sum(dims.emplace_back());
      }))
    return {};
  return get(parser.getContext(), dims);
}

void DimsAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getValue(), printer,
                        [&](Dim dim) { printer << dim.str(); });
  printer << '>';
}

} // namespace fusec
