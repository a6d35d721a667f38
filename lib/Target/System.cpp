#include "fusec/Target/System.h"

#include "llvm/ADT/STLExtras.h"

using llvm::Triple;

namespace fusec {

llvm::ArrayRef<System> System::all() {
  constexpr Files Elf{"lib*.so", "lib*.a"}, Apple{"lib*.dylib", "lib*.a"},
      Msvc{"*.dll", "*.lib", "*.lib"}, MinGw{"*.dll", "lib*.a", "lib*.dll.a"},
      Web{"*.mjs"};
  // MinGW's code suits Microsoft's linker too, and asks nothing of a C library.
  static constexpr System Systems[] = {
      {"x86_64-linux-gnu", "x86_64-unknown-linux-gnu", Elf},
      {"aarch64-linux-gnu", "aarch64-unknown-linux-gnu", Elf},
      {"x86_64-linux-musl", "x86_64-unknown-linux-musl", Elf},
      {"aarch64-linux-musl", "aarch64-unknown-linux-musl", Elf},
      {"x86_64-linux-android", "x86_64-unknown-linux-android", Elf},
      {"aarch64-linux-android", "aarch64-unknown-linux-android", Elf},
      {"x86_64-windows-msvc", "x86_64-pc-windows-gnu", Msvc},
      {"aarch64-windows-msvc", "aarch64-pc-windows-gnu", Msvc},
      {"x86_64-windows-gnu", "x86_64-pc-windows-gnu", MinGw},
      {"arm64-apple-macos", "arm64-apple-macos11.0", Apple},
      {"x86_64-apple-macos", "x86_64-apple-macos11.0", Apple},
      {"arm64-apple-ios", "arm64-apple-ios14.0", Apple},
      {"wasm32", "wasm32-unknown-unknown", Web},
  };
  return Systems;
}

bool System::hasCuda() const {
  return triple().isOSWindows() ||
         (triple().isOSLinux() && !triple().isAndroid());
}

/// What all spellings of a triple share. Vendors and versions don't matter.
static auto identify(llvm::StringRef spelling) {
  Triple triple(Triple::normalize(spelling));
  // LLVM takes a word that it doesn't know for one that was left out.
  auto isMisspelled = [](bool isKnown, llvm::StringRef word) {
    return !isKnown && !word.empty() && word != "unknown";
  };
  bool hasEnvironment = triple.getEnvironment() != Triple::UnknownEnvironment;
  bool isUnknown = isMisspelled(!triple.isOSUnknown(), triple.getOSName()) ||
                   isMisspelled(hasEnvironment, triple.getEnvironmentName()) ||
                   (triple.isOSUnknown() &&
                    isMisspelled(/*isKnown=*/false, triple.getVendorName()));
  return std::tuple(isUnknown, triple.getArch(), triple.getSubArch(),
                    triple.isMacOSX() ? Triple::MacOSX : triple.getOS(),
                    triple.isOSLinux() && !hasEnvironment
                        ? Triple::GNU
                        : triple.getEnvironment());
}

const System *System::named(llvm::StringRef triple) {
  for (const System &system : all())
    if (identify(system.name) == identify(triple))
      return &system;
  return nullptr;
}

const System &System::usualFor(Triple::ArchType architecture) {
  return *llvm::find_if(all(), [&](const System &system) {
    return system.triple().getArch() == architecture;
  });
}

} // namespace fusec
