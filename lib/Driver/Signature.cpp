#include "fusec/Driver/Report.h"

namespace fusec {

Signature::Tensor describe(Value value, StringAttr name) {
  Signature::Tensor tensor{name ? name.str() : "", abiType(elementOf(value))};
  for (Dim dim : shapeOf(value)) {
    tensor.dims.push_back(dim.isConstant() ? dim.constant() : -1);
    tensor.dimNames.push_back(dim.isConstant()   ? ""
                              : dim.symbolName() ? dim.symbolName()->str()
                                                 : dim.str());
  }
  return tensor;
}

Signature signatureOf(func::FuncOp model, StringRef name) {
  Signature signature{name.str()};
  for (StringRef symbol : symbolsOf(model))
    signature.symbols.push_back(symbol.str());
  for (auto [index, input] : llvm::enumerate(model.getArguments()))
    signature.inputs.push_back(describe(
        input, model.getArgAttrOfType<StringAttr>(index, NameAttrName)));
  for (auto [index, output] :
       llvm::enumerate(model.front().back().getOperands()))
    signature.outputs.push_back(describe(
        output, model.getResultAttrOfType<StringAttr>(index, NameAttrName)));
  return signature;
}

} // namespace fusec
