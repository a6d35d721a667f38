// What an NVIDIA GPU offers.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace fusec {

/// An architecture. Its PTX also runs on every later one.
struct Gpu {
  static constexpr int64_t WarpSize = 32;
  /// The widest access of one thread.
  static constexpr int64_t VectorBytes = 16;
  /// How much of each row a matrix product brings into shared memory at once:
  /// two sectors, and half of a line of banks.
  static constexpr int64_t SliceBytes = 64;

  /// As in FusecVariant::processor.
  llvm::StringLiteral name;
  /// The compute capability, such as 80.
  int64_t capability;
  /// The lowest that has what we emit, so that old drivers load it.
  llvm::StringLiteral ptxFeature;
  /// Of a large card of this generation.
  int64_t multiprocessors;

  /// A feature is the name of the first architecture that has it.
  bool has(llvm::StringRef feature) const {
    return named(feature) && named(feature)->capability <= capability;
  }
  /// Whether it has `cp.async`.
  bool copiesAsynchronously() const { return has("sm_80"); }

  /// The newest first.
  static llvm::ArrayRef<Gpu> all();
  /// Null if there is none of that name.
  static const Gpu *named(llvm::StringRef name);
};

} // namespace fusec
