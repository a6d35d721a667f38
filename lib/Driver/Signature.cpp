#include "Ends.h"

#include "fusec/Graph/Pixels.h"

#include "llvm/ADT/StringExtras.h"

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

/// `attributes`, which may be null, are those of that argument or result.
static Signature::Tensor describeEnd(Value value,
                                     const NamedAttrList &attributes) {
  Signature::Tensor tensor = describe(
      value, cast_if_present<StringAttr>(attributes.get(NameAttrName)));
  if (Attribute pixels = attributes.get(ImageAttrName))
    tensor.pixelFormat = cast<PixelsAttr>(pixels).getFormat();
  return tensor;
}

Signature signatureOf(func::FuncOp model, StringRef name) {
  Signature signature{name.str()};
  for (StringRef symbol : symbolsOf(model))
    signature.symbols.push_back(symbol.str());
  for (auto [index, input] : llvm::enumerate(model.getArguments()))
    (model.getArgAttr(index, StateAttrName) ? signature.states
                                            : signature.inputs)
        .push_back(describeEnd(input, model.getArgAttrDict(index)));
  for (auto [index, output] :
       llvm::enumerate(model.front().back().getOperands()))
    if (!model.getResultAttr(index, StateAttrName))
      signature.outputs.push_back(
          describeEnd(output, model.getResultAttrDict(index)));
  return signature;
}

std::string listNames(ArrayRef<Signature::Tensor> tensors) {
  auto quote = [](const auto &tensor) { return "'" + tensor.name + "'"; };
  return tensors.empty() ? "none"
                         : llvm::join(llvm::map_range(tensors, quote), ", ");
}

} // namespace fusec
