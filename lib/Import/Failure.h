// How the importer words and raises a fault of the model.
#pragma once

#include "fusec/Graph/Ops.h"

#include <stdexcept>

namespace fusec::importer {

/// Caught by importModel. LLVM's libraries can't be unwound, so nothing may
/// throw from a callback that one of them calls, such as a walk's.
struct Failure : std::runtime_error {
  using runtime_error::runtime_error;
  /// The input that `--const` would have to bind, if that is the remedy.
  std::optional<std::string> unboundInput;
  /// Whether shapes don't fit, which in a branch matters only if that runs.
  bool isMisfit = false;
};

/// A name from the model, cut short and on one line.
std::string printable(StringRef name);
inline std::string quote(StringRef name) { return "'" + printable(name) + "'"; }

/// How messages show things. A tensor shows as its shape.
inline std::string show(StringRef text) { return text.str(); }
inline std::string show(Dim dim) { return dim.str(); }
inline std::string show(ArrayRef<Dim> shape) { return toString(shape); }
inline std::string show(Value tensor) { return toString(shapeOf(tensor)); }
std::string show(ArrayRef<int64_t> values);
std::string show(Type element);
template <std::integral T> std::string show(T value) {
  return std::to_string(value);
}

std::string substitute(StringRef pattern, ArrayRef<std::string> arguments);

/// Replaces each `{}` with the next argument.
template <typename... Arguments>
std::string phrase(StringRef pattern, const Arguments &...arguments) {
  return substitute(pattern, {show(arguments)...});
}

template <typename... Arguments>
[[noreturn]] void fail(StringRef pattern, const Arguments &...arguments) {
  throw Failure(phrase(pattern, arguments...));
}

template <typename... Arguments>
[[noreturn]] void failToFit(StringRef pattern, const Arguments &...arguments) {
  Failure failure(phrase(pattern, arguments...));
  failure.isMisfit = true;
  throw std::move(failure);
}

/// Runs `action`, and starts the message of any failure with `subject: `.
template <typename Action> auto about(StringRef subject, Action action) {
  try {
    return action();
  } catch (const Failure &failure) {
    Failure named(phrase("{}: {}", subject, failure.what()));
    named.unboundInput = failure.unboundInput;
    named.isMisfit = failure.isMisfit;
    throw std::move(named);
  }
}

/// For a `problem` that knowing the values of the model's `input` would solve.
[[noreturn]] void failUnbound(StringRef problem, StringRef input);

} // namespace fusec::importer
