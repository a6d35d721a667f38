// Names from a model may hold any bytes.
#pragma once

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace fusec {

inline std::string toUtf8(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

/// With `?` for each character that would drive a terminal or end the line.
inline std::string toLine(llvm::StringRef text) {
  std::string line = toUtf8(text);
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return line;
}

} // namespace fusec
