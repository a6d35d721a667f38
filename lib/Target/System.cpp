#include "fusec/Target/System.h"

#include "llvm/TargetParser/Host.h"

namespace fusec {

llvm::ArrayRef<System> System::all() {
  static constexpr System Systems[] = {
      {"x86_64-linux-gnu", "libm.so.6"},
      {"aarch64-linux-gnu", "libm.so.6"},
  };
  return Systems;
}

const System *System::named(llvm::StringRef triple) {
  llvm::Triple wanted(llvm::Triple::normalize(triple));
  for (const System &system : all())
    if (llvm::Triple known = system.triple();
        known.getArch() == wanted.getArch() && known.getOS() == wanted.getOS())
      return &system;
  return nullptr;
}

const System *System::native(llvm::Triple::ArchType architecture) {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  triple.setArch(architecture);
  return named(triple.str());
}

} // namespace fusec
