// Tells a build system which files a library was made from.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace fusec {

/// Fails if there is a file at `path` that is not a depfile of fusec's.
llvm::Error checkDepfile(llvm::StringRef path);

/// Writes one Make rule, with absolute paths. It appears whole or not at all.
llvm::Error writeDepfile(llvm::StringRef path, llvm::StringRef library,
                         llvm::ArrayRef<llvm::StringRef> sources);

} // namespace fusec
