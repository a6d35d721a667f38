#include "fusec/Codegen/Codegen.h"
#include "fusec/abi.h"

namespace fusec {

int64_t WeightTable::offsetOf(ConstantOp constant) {
  auto [known, isNew] = offsets.try_emplace(constant.getValue());
  if (!isNew)
    return known->second;
  HostTensor value(constant);
  int64_t next = roundUp(end, FUSEC_WORKSPACE_ALIGNMENT).constant();
  auto [twin, isFirst] = offsetsByContents.try_emplace(
      StringRef(value.bytes().data(), value.bytes().size()), next);
  if (isFirst) {
    entries.push_back({next, value, constant.getValue()});
    end = next + std::ssize(value.bytes());
  }
  return known->second = twin->second;
}

} // namespace fusec
