// Reads a command line by a table of options. fusec-run has no LLVM.
#pragma once

#include <charconv>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace fusec {

/// A flag, or an option that is written `NAME VALUE` or `NAME=VALUE`. A name
/// that has a row of each kind takes its value only after `=`.
struct Option {
  using Take = std::function<bool(std::string_view value)>;

  Option(const char *name, std::string expected, Take take)
      : name(name), expected(std::move(expected)), take(std::move(take)) {}
  Option(const char *name, const char *expected, std::string &text)
      : Option(name, expected,
               [&text](auto value) { return text = value, true; }) {}
  template <typename Value = bool>
  Option(const char *name, Value &flag, const Value &set = true)
      : Option(name, "", [&flag, set](auto) { return flag = set, true; }) {}

  std::string_view name;
  /// For messages, as in "a folder". Empty for a flag.
  std::string expected;
  /// Returns whether the value is valid. An empty one never is.
  Take take;
};

/// The word at which reading stopped. Each tool has its own wording for it.
struct Mistake {
  enum Kind : uint8_t { SecondOperand, Unknown, FlagWithValue, BadValue } kind;
  std::string name, value, expected;
};

/// Unless `isGreedy`, a word that starts with `--` is never taken as a value.
inline std::optional<Mistake> readOptions(std::span<const char *const> words,
                                          std::span<const Option> table,
                                          std::string &operand, bool isGreedy) {
  for (auto next = words.begin(); next != words.end();) {
    std::string word = *next++, name = word.substr(0, word.find('=')), value;
    if (!word.starts_with('-')) {
      if (!operand.empty())
        return Mistake{Mistake::SecondOperand, word};
      operand = word;
      continue;
    }
    const Option *found = nullptr;
    for (const Option &row : table)
      if (row.name == name &&
          (!found || row.expected.empty() == (name == word)))
        found = &row;
    if (!found)
      return Mistake{Mistake::Unknown, name};
    bool isFlag = found->expected.empty();
    if (isFlag && name != word)
      return Mistake{Mistake::FlagWithValue, name};
    if (name != word)
      value = word.substr(name.size() + 1);
    else if (!isFlag && next != words.end() &&
             (isGreedy || !std::string_view(*next).starts_with("--")))
      value = *next++;
    if ((!isFlag && value.empty()) || !found->take(value))
      return Mistake{Mistake::BadValue, name, value, found->expected};
  }
  return std::nullopt;
}

template <typename Integer>
bool parseNatural(std::string_view text, Integer &value) {
  const char *end = std::to_address(text.end());
  auto [stop, code] =
      std::from_chars(std::to_address(text.begin()), end, value);
  return code == std::errc() && stop == end && std::cmp_greater_equal(value, 0);
}

/// `INPUT=1x3x8`. A name may hold any character, so this splits at the last
/// `=`.
inline bool parseShape(std::string_view text,
                       std::map<std::string, std::vector<int64_t>> &shapes) {
  size_t at = text.rfind('=');
  std::vector<int64_t> &shape = shapes[std::string(text.substr(0, at))] = {};
  while (at != text.npos && !text.ends_with('=')) {
    size_t start = at + 1;
    at = text.find('x', start);
    if (!parseNatural(text.substr(start, at - start), shape.emplace_back()))
      return false;
  }
  return text.rfind('=') != text.npos;
}

} // namespace fusec
