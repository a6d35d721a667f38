#include "Tensors.h"

#include "fusec/Import/Import.h"

namespace fusec {

FusecType abiType(Type element) {
  if (isa<FloatType>(element))
    return element.isF32()   ? FUSEC_FLOAT32
           : element.isF64() ? FUSEC_FLOAT64
           : element.isF16() ? FUSEC_FLOAT16
                             : FUSEC_BFLOAT16;
  if (element.isInteger(1))
    return FUSEC_BOOL;
  constexpr FusecType Integers[2][4] = {
      {FUSEC_INT8, FUSEC_INT16, FUSEC_INT32, FUSEC_INT64},
      {FUSEC_UINT8, FUSEC_UINT16, FUSEC_UINT32, FUSEC_UINT64}};
  return Integers[element.isUnsignedInteger()]
                 [llvm::Log2_64(byteWidth(element))];
}

HostTensor toTensor(MLIRContext &context, const HostArray &array) {
  HostTensor tensor(array.shape, importer::elementType(&context, array.type));
  llvm::copy(array.data, reinterpret_cast<std::byte *>(tensor.bytes().data()));
  return tensor;
}

HostArray toArray(const HostTensor &tensor) {
  const auto *data = reinterpret_cast<const std::byte *>(tensor.bytes().data());
  return {abiType(tensor.element()),
          tensor.shape().vec(),
          {data, data + tensor.bytes().size()}};
}

} // namespace fusec
