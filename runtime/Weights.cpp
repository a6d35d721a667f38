#include "Weights.h"

#include "Model.h"
#include "Processor.h"

namespace fusec {

FusecStatus Weights::init(const FusecVariant &variant, FusecError *error) {
  view = {static_cast<const std::byte *>(variant.weights),
          reaches(variant, variant.weights_size)
              ? static_cast<size_t>(variant.weights_size)
              : 0};
  if (!reaches(variant, variant.pack_scratch_size) || !variant.pack)
    return FUSEC_OK;

  Arena scratch;
  if (!packed.reserve(variant.packed_size) ||
      !scratch.reserve(variant.pack_scratch_size))
    return Failure(error, FUSEC_NO_RESOURCES)
           << "out of memory: the weights need " << variant.packed_size
           << " bytes, and " << variant.pack_scratch_size
           << " more while they are packed";
  FloatMode mode(Subnormals::Keep);
  variant.pack(variant.weights, packed.data(), scratch.data());
  view = {packed.data(), static_cast<size_t>(variant.packed_size)};
  return FUSEC_OK;
}

} // namespace fusec
