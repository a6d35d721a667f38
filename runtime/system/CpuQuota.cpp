// The limit that `docker run --cpus` and Kubernetes put on a process.
#ifdef __linux__
#include "Posix.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <string_view>
#include <unistd.h>

namespace fusec::os {
namespace {

/// The start of a file, or nothing.
std::string_view readText(const char *path, std::span<char> buffer) {
  File file;
  ssize_t count = file.open(path)
                      ? 0
                      : ::read(file.descriptor, buffer.data(), buffer.size());
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

/// Removes the text up to `separator`, and returns it.
std::string_view take(std::string_view &text, char separator) {
  std::string_view first = text;
  first.remove_suffix(text.size() -
                      std::min(text.find(separator), text.size()));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return first;
}

/// Zero for what is no number, such as "max".
int64_t toNumber(std::string_view text) {
  int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

/// The quota of one group, apart from its ancestors'.
int64_t quotaOf(const char *mount, std::string_view group, bool isVersion2) {
  char path[MaxPath], buffer[64];
  auto contents = [&](const char *name) {
    std::snprintf(path, MaxPath, "%s%s%.*s/%s", mount, isVersion2 ? "" : "/cpu",
                  static_cast<int>(group.size()), group.data(), name);
    return readText(path, buffer);
  };
  std::string_view text = contents(isVersion2 ? "cpu.max" : "cpu.cfs_quota_us");
  int64_t quota = toNumber(take(text, ' '));
  if (quota <= 0)
    return INT64_MAX;
  int64_t period = toNumber(isVersion2 ? text : contents("cpu.cfs_period_us"));
  return period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

bool controlsCpu(std::string_view controllers) {
  while (!controllers.empty())
    if (take(controllers, ',') == "cpu")
      return true;
  return false;
}

} // namespace

int64_t cpuQuota(const char *membership, const char *mount) {
  char buffer[2 * MaxPath];
  int64_t least = INT64_MAX;
  for (std::string_view lines = readText(membership, buffer); !lines.empty();) {
    // ID:CONTROLLERS:GROUP, with no controllers in version 2.
    std::string_view group = take(lines, '\n');
    take(group, ':');
    std::string_view controllers = take(group, ':');
    if (!controllers.empty() && !controlsCpu(controllers))
      continue;
    // A container may see its own group at the root, and none of this path.
    for (size_t end = group.size(); end != group.npos; end = group.rfind('/')) {
      group.remove_suffix(group.size() - end);
      least = std::min(least, quotaOf(mount, group, controllers.empty()));
    }
  }
  return least;
}

} // namespace fusec::os
#endif
