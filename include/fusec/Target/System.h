// What loads an artifact. A target is one of these, and processors.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/TargetParser/Triple.h"

namespace fusec {

/// An operating system on an architecture. LLVM derives the object format, the
/// pointer size and the calling convention from its triple.
struct System {
  /// As a user writes it.
  llvm::StringLiteral name;
  /// The C library's part that has the math functions.
  llvm::StringLiteral mathLibrary;

  llvm::Triple triple() const {
    return llvm::Triple(llvm::Triple::normalize(name));
  }

  static llvm::ArrayRef<System> all();
  /// Null unless we support `triple`, in any spelling.
  static const System *named(llvm::StringRef triple);
  /// This machine's operating system, on `architecture`. Null if unsupported.
  static const System *native(llvm::Triple::ArchType architecture);
};

} // namespace fusec
