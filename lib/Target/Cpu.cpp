#include "fusec/Target/Cpu.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace fusec {

llvm::ArrayRef<Cpu> Cpu::all() {
  constexpr llvm::StringLiteral X86 = "x86_64-unknown-linux-gnu";
  constexpr llvm::StringLiteral Arm = "aarch64-unknown-linux-gnu";
  static constexpr Cpu Cpus[] = {
      {"x86-64-v4", X86, "x86-64-v4", 64, 32, 1024 << 10, true, true},
      {"x86-64-v3", X86, "x86-64-v3", 32, 16, 512 << 10, false, true},
      {"x86-64-v2", X86, "x86-64-v2", 16, 16, 256 << 10, false, false},
      {"x86-64", X86, "x86-64", 16, 16, 256 << 10, false, false},
      {"armv8-a", Arm, "generic", 16, 32, 512 << 10, false, true},
  };
  return Cpus;
}

const Cpu *Cpu::baselineOf(llvm::StringRef triple) {
  llvm::Triple wanted(llvm::Triple::normalize(triple));
  for (const Cpu &cpu : llvm::reverse(all()))
    if (wanted.isOSLinux() &&
        llvm::Triple(cpu.triple).getArch() == wanted.getArch())
      return &cpu;
  return nullptr;
}

const Cpu *Cpu::named(llvm::StringRef name) {
  const Cpu *cpu =
      llvm::find_if(all(), [&](const Cpu &cpu) { return cpu.name == name; });
  return cpu == all().end() ? nullptr : cpu;
}

const Cpu *Cpu::host() {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  for (const Cpu &cpu : all()) {
    if (llvm::Triple(cpu.triple).getArch() != triple.getArch())
      continue;
    llvm::SmallVector<llvm::StringRef> needed;
    if (triple.isX86())
      llvm::X86::getFeaturesForCPU(cpu.llvmName, needed);
    // LLVM does not probe for what every x86-64 has, such as x87.
    if (llvm::all_of(needed, [&](llvm::StringRef feature) {
          return !features.contains(feature) || features.lookup(feature);
        }))
      return &cpu;
  }
  return nullptr;
}

} // namespace fusec
