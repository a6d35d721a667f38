#ifndef FUSEC_RUNTIME_DEVICE_NAME_H
#define FUSEC_RUNTIME_DEVICE_NAME_H

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fusec {

/// "auto", "cpu", "cuda" or "cuda:N". Inline, since the runtime exports only
/// its C API.
struct DeviceName {
  enum Kind : uint8_t { Auto, Cpu, Cuda } kind;
  /// The card to try, unless this is the CPU.
  int64_t card = 0;

  static std::optional<DeviceName> parse(std::string_view text) {
    if (text == "auto" || text == "cpu" || text == "cuda")
      return DeviceName{text == "auto" ? Auto : text == "cpu" ? Cpu : Cuda};
    if (text.rfind("cuda:", 0) != 0 || text.find('-') != std::string_view::npos)
      return std::nullopt;
    DeviceName name{Cuda};
    const char *end = text.data() + text.size();
    auto [stop, code] = std::from_chars(text.data() + 5, end, name.card);
    return code == std::errc() && stop == end ? std::optional(name)
                                              : std::nullopt;
  }
};

} // namespace fusec

#endif // FUSEC_RUNTIME_DEVICE_NAME_H
