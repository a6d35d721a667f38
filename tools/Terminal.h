// Reports fit this many columns. They count bytes, which are never fewer.
#pragma once

#include <algorithm>
#include <string>

namespace fusec {

constexpr size_t Columns = 100;

/// With `?` for each character that would drive a terminal or end the line.
inline std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

/// At most `width` bytes of UTF-8, which end with `mark` if some are left out.
inline std::string clip(std::string_view text, size_t width,
                        std::string_view mark = "...") {
  if (text.size() <= width)
    return std::string(text);
  size_t end = width - std::min(width, mark.size());
  while (end > 0 && (text[end] & 0xc0) == 0x80)
    --end;
  return std::string(text.substr(0, end)).append(mark.substr(0, width));
}

} // namespace fusec
