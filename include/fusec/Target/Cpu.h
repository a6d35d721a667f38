// What a processor offers, under any system.
#pragma once

#include "fusec/Target/System.h"

namespace fusec {

/// An architecture level and perhaps some further features, rather than a model
/// of processor. So an artifact runs on every machine of its class, and any of
/// them builds the same bytes.
struct Cpu {
  static constexpr int64_t CacheLineBytes = 64;

  /// As in FusecVariant::processor: the level, then `+` and each further
  /// feature under LLVM's name.
  llvm::StringLiteral name;
  llvm::Triple::ArchType architecture;
  /// Of the level.
  llvm::StringLiteral llvmName;
  /// Those of the level's features that fusec asks about, or that LLVM's name
  /// does not imply.
  std::array<llvm::StringRef, 4> features;
  int64_t vectorBytes;
  int64_t vectorRegisters;
  /// The second-level cache that one core can count on.
  int64_t cacheBytes;
  /// Whether it is among the few that serve every machine well enough.
  bool isCommon = false;

  /// The features beyond the level.
  llvm::SmallVector<llvm::StringRef> extensions() const;
  bool has(llvm::StringRef feature) const;
  /// Whether a masked store costs no more than a whole one.
  bool hasFastMaskedStores() const { return has("avx512f"); }
  /// Whether it has instructions that convert between `f16` and `f32`.
  bool convertsHalves() const { return has("f16c") || has("neon"); }
  /// Whether it has instructions that round to a whole number.
  bool rounds() const { return !has("sse2") || has("sse4.1"); }

  /// Within an architecture, the best first.
  static llvm::ArrayRef<Cpu> all();
  /// Null if there is none of that name.
  static const Cpu *named(llvm::StringRef name);
  /// The least that `system` may have.
  static const Cpu &baselineOf(const System &system);
};

} // namespace fusec
