#include "fusec/Import/Import.h"

namespace fusec {

HostTensor toTensor(MLIRContext &context, const HostArray &array) {
  HostTensor tensor(array.shape, elementType(&context, array.type));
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
