#include "fusec/Target/Gpu.h"

namespace fusec {

llvm::ArrayRef<Gpu> Gpu::all() {
  static constexpr Gpu Gpus[] = {
      {"sm_90", 90, "+ptx78", 132, 99 << 10},
      {"sm_80", 80, "+ptx70", 108, 99 << 10},
      {"sm_75", 75, "+ptx65", 40, 64 << 10},
  };
  return Gpus;
}

const Gpu *Gpu::named(llvm::StringRef name) {
  for (const Gpu &gpu : all())
    if (gpu.name == name)
      return &gpu;
  return nullptr;
}

} // namespace fusec
