#include "Failure.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace fusec::importer {

std::string printable(StringRef name) {
  constexpr size_t Longest = 120;
  std::string text;
  for (unsigned char c : name.take_front(Longest))
    text += c < ' ' || c == 0x7f ? "\\x" + llvm::utohexstr(c, true, 2)
                                 : std::string(1, char(c));
  if (!llvm::json::isUTF8(text))
    text = llvm::json::fixUTF8(text);
  return name.size() > Longest ? text + "..." : text;
}

std::string show(ArrayRef<int64_t> values) { return toString(Shape(values)); }

std::string show(Type element) {
  if (element.isInteger(1))
    return "bool";
  StringRef family = element.isBF16()              ? "bfloat"
                     : element.isFloat()           ? "float"
                     : element.isUnsignedInteger() ? "uint"
                                                   : "int";
  return phrase("{}{}", family, element.getIntOrFloatBitWidth());
}

std::string substitute(StringRef pattern, ArrayRef<std::string> arguments) {
  std::string text;
  for (const std::string &argument : arguments) {
    auto [before, after] = pattern.split("{}");
    text += before;
    text += argument;
    pattern = after;
  }
  return text += pattern;
}

void failUnbound(StringRef problem, StringRef input) {
  Failure failure(
      phrase("{}\n  help: give the input's value with --const {}=FILE.npy",
             problem, printable(input)));
  failure.unboundInput = input.str();
  throw std::move(failure);
}

} // namespace fusec::importer
