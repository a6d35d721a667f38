// Names from a model may hold any bytes.
#pragma once

#include "tools/Terminal.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace fusec {

inline std::string toUtf8(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

inline std::string toLine(llvm::StringRef text) {
  return printable(toUtf8(text));
}

} // namespace fusec
