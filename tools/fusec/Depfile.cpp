#include "Depfile.h"

#include "fusec/Driver/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec {

Error checkDepfile(StringRef path) {
  if (!sys::fs::exists(path))
    return Error::success();
  if (!sys::fs::is_regular_file(path))
    return createStringError("--depfile: " + path + " is not a regular file");
  if (auto file = MemoryBuffer::getFile(path, false, false)) {
    StringRef line = (*file)->getBuffer().split('\n').first;
    if ((*file)->getBufferSize() == 0 ||
        Regex(R"(^/.*[[:alnum:]_]+\.(so|a|dll|lib|dylib|mjs): \\$)")
            .match(line))
      return Error::success();
  }
  return createStringError(path + " exists and was not written by fusec\n"
                                  "  help: move it, or choose another "
                                  "--depfile");
}

static std::string escape(StringRef file) {
  SmallString<128> path(file);
  std::ignore = sys::fs::make_absolute(path);
  sys::path::remove_dots(path);
  std::string text;
  for (char c : path) {
    text += c == '$' ? "$" : c == ' ' || c == '#' ? "\\" : "";
    text += c;
  }
  return text;
}

Error writeDepfile(StringRef path, StringRef library,
                   ArrayRef<StringRef> sources) {
  std::string rule = escape(library) + ":";
  for (StringRef source : sources) {
    if (source.contains('\n'))
      return createStringError("--depfile: Make's syntax can't name a file "
                               "whose path has a line break");
    rule += " \\\n  " + escape(source);
  }
  return replaceFile(path, rule + "\n");
}

} // namespace fusec
