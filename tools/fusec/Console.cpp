#include "Console.h"

#include "llvm/Support/JSON.h"

namespace fusec {

static std::string toUtf8(StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

void Console::warn(StringRef text) {
  if (warnings.insert(text).second)
    say("warning", text);
}

void Console::fail(llvm::Error error) {
  llvm::handleAllErrors(
      std::move(error),
      [&](const UnboundInput &e) { say("error", e.text, e.input); },
      [&](const llvm::ErrorInfoBase &e) { say("error", e.message()); });
}

void Console::say(StringRef severity, StringRef text,
                  std::optional<StringRef> unboundInput) {
  if (!command.jsonMessages) {
    llvm::errs() << command.options.model << ": " << severity << ": " << text
                 << '\n';
    return;
  }
  llvm::json::Object message{{"severity", severity}, {"message", toUtf8(text)}};
  if (unboundInput)
    message["needs_const"] = toUtf8(*unboundInput);
  llvm::errs() << llvm::json::Value(std::move(message)) << '\n';
}

} // namespace fusec
