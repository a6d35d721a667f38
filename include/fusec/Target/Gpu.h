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
  /// One access to each bank of shared memory, and a line of the caches.
  static constexpr int64_t LineBytes = 128;

  /// As in FusecVariant::processor.
  llvm::StringLiteral name;
  /// The compute capability, such as 80.
  int64_t capability;
  /// The lowest that has what we emit, so that old drivers load it.
  llvm::StringLiteral ptxFeature;
  /// Of a large card of this generation.
  int64_t multiprocessors;
  /// The shared memory that a block may have, on the card with the least among
  /// all that run this code.
  int64_t sharedBytes;

  /// A feature is the name of the first architecture that has it.
  bool has(llvm::StringRef feature) const {
    return named(feature) && named(feature)->capability <= capability;
  }
  /// Whether it has `cp.async`.
  bool copiesAsynchronously() const { return has("sm_80"); }
  /// Whether a kernel can start while the one ahead of it still runs.
  bool overlapsKernels() const { return has("sm_90"); }

  /// The newest first.
  static llvm::ArrayRef<Gpu> all();
  /// Null if there is none of that name.
  static const Gpu *named(llvm::StringRef name);
};

} // namespace fusec
