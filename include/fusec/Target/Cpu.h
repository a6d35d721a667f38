// What a processor offers.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace fusec {

/// An architecture level rather than a model of processor, so that an artifact
/// runs on every machine of its class and any of them builds the same bytes.
struct Cpu {
  /// As in FusecVariant::processor.
  llvm::StringLiteral name;
  llvm::StringLiteral triple;
  llvm::StringLiteral llvmName;
  int64_t vectorBytes;
  int64_t vectorRegisters;
  /// The second-level cache that one core can count on.
  int64_t cacheBytes;
  /// Whether a masked store costs no more than a whole one.
  bool fastMaskedStores;
  /// Whether it has instructions that convert between `f16` and `f32`.
  bool convertsHalves;

  /// The least processor of the same architecture.
  const Cpu &baseline() const { return *baselineOf(triple); }
  /// Null unless `triple` is Linux on an architecture that we support.
  static const Cpu *baselineOf(llvm::StringRef triple);

  /// Within an architecture, the best first.
  static llvm::ArrayRef<Cpu> all();
  /// Null if there is none of that name.
  static const Cpu *named(llvm::StringRef name);
  /// The highest level that this machine runs; null on other architectures.
  static const Cpu *host();
};

} // namespace fusec
