#include "fusec/Target/Cpu.h"

#include "llvm/ADT/STLExtras.h"

namespace fusec {

constexpr auto X86 = llvm::Triple::x86_64, Arm = llvm::Triple::aarch64,
               Wasm = llvm::Triple::wasm32;

llvm::ArrayRef<Cpu> Cpu::all() {
  using Features = decltype(Cpu::features);
  constexpr Features V4{"sse2", "sse4.1", "f16c", "avx512f"},
      V3{"sse2", "sse4.1", "f16c"}, V2{"sse2", "sse4.1"}, V1{"sse2"};
  // Every system but GNU/Linux keeps x18 for itself.
  constexpr Features V8{"neon", "reserve-x18"};
  constexpr Features Simd{"simd128"}, Relaxed{"simd128", "relaxed-simd"};
  constexpr bool Common = true;
  static constexpr Cpu Cpus[] = {
      {"x86-64-v4+avx512vnni", X86, "x86-64-v4", V4, 64, 32, 1024 << 10,
       Common},
      {"x86-64-v4", X86, "x86-64-v4", V4, 64, 32, 1024 << 10},
      {"x86-64-v3+avxvnni", X86, "x86-64-v3", V3, 32, 16, 512 << 10, Common},
      {"x86-64-v3", X86, "x86-64-v3", V3, 32, 16, 512 << 10, Common},
      {"x86-64-v2", X86, "x86-64-v2", V2, 16, 16, 256 << 10},
      {"x86-64", X86, "x86-64", V1, 16, 16, 256 << 10, Common},
      {"armv8-a+dotprod+i8mm", Arm, "generic", V8, 16, 32, 512 << 10},
      {"armv8-a+dotprod", Arm, "generic", V8, 16, 32, 512 << 10, Common},
      {"armv8-a", Arm, "generic", V8, 16, 32, 512 << 10, Common},
      // The registers are those of x86-64 that an engine leaves to the code.
      {"relaxed-simd", Wasm, "generic", Relaxed, 16, 13, 512 << 10, Common},
      {"simd128", Wasm, "generic", Simd, 16, 12, 512 << 10, Common},
  };
  return Cpus;
}

llvm::SmallVector<llvm::StringRef> Cpu::extensions() const {
  llvm::SmallVector<llvm::StringRef> parts;
  name.split(parts, '+');
  parts.erase(parts.begin());
  return parts;
}

bool Cpu::has(llvm::StringRef feature) const {
  return feature == "cpu" || llvm::is_contained(extensions(), feature) ||
         (!feature.empty() && llvm::is_contained(features, feature));
}

const Cpu *Cpu::named(llvm::StringRef name) {
  const Cpu *cpu =
      llvm::find_if(all(), [&](const Cpu &cpu) { return cpu.name == name; });
  return cpu == all().end() ? nullptr : cpu;
}

const Cpu &Cpu::baselineOf(const System &system) {
  return *llvm::find_if(llvm::reverse(all()), [&](const Cpu &cpu) {
    return cpu.architecture == system.triple().getArch();
  });
}

} // namespace fusec
