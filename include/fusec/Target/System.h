// What loads an artifact. A target is one of these, and processors.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/TargetParser/Triple.h"

namespace fusec {

/// An operating system on an architecture.
struct System {
  /// As a user writes it.
  llvm::StringLiteral name;
  /// LLVM derives the object format, the pointer size and the calling
  /// convention from this. It has the oldest version that the code runs on.
  llvm::StringLiteral llvmName;
  /// The names of an artifact's files, with `*` for its own.
  struct Files {
    llvm::StringRef loaded, archive, importLibrary;
  } files;

  llvm::Triple triple() const { return llvm::Triple(llvmName); }
  /// Whether JavaScript runs the code, on one thread, in place of the runtime.
  bool isWeb() const { return triple().isWasm(); }
  bool hasCuda() const;

  static llvm::ArrayRef<System> all();
  /// Null unless we support `triple`, in any spelling.
  static const System *named(llvm::StringRef triple);
  /// The one that `architecture` has where the user names none. On this
  /// machine's, that is this machine's.
  static const System &usualFor(llvm::Triple::ArchType architecture);
};

} // namespace fusec
