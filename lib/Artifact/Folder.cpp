// Puts an artifact's files in place without ever damaging what is there.
#include "Parts.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec {

static Error failure(const Twine &what, std::error_code code) {
  return createStringError(what + ": " + code.message());
}

Error artifact::writeFile(const Twine &path,
                          function_ref<void(raw_ostream &)> write) {
  std::error_code code;
  raw_fd_ostream out(path.str(), code);
  if (!code) {
    write(out);
    out.close();
    code = out.error();
    out.clear_error();
  }
  return code ? failure("can't write " + path, code) : Error::success();
}

/// fusec's own files have `mark` near their start, even when cut short.
static Error checkReplaceable(const std::string &path, StringRef mark) {
  constexpr size_t Start = 4096;
  sys::fs::file_status status;
  if (sys::fs::status(path, status, /*follow=*/false))
    return Error::success();
  if (sys::fs::is_regular_file(status))
    if (auto file = MemoryBuffer::getFile(path, false, false);
        file && (*file)->getBuffer().take_front(Start).contains(mark))
      return Error::success();
  return createStringError(path +
                           " exists and was not written by fusec\n"
                           "  help: move it, or choose another -o or --name");
}

namespace {

/// A folder for files in the making, locked for as long as it is in use. One
/// that a killed compile left has no lock, so the next compile clears it away.
class Scratch {
public:
  Scratch() = default;
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() {
    if (descriptor < 0)
      return;
    std::ignore = sys::fs::remove_directories(path);
    close(descriptor);
  }

  std::error_code create(StringRef parent) {
    for (unsigned attempt = 0; descriptor < 0; ++attempt) {
      path = (parent + "/.fusec-scratch-" + Twine(attempt)).str();
      bool isNew = mkdir(path.c_str(), S_IRWXU) == 0;
      if (!isNew && errno != EEXIST)
        return errnoAsErrorCode();
      descriptor =
          open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
      if (descriptor < 0 && isNew && errno != ENOENT)
        return errnoAsErrorCode();
      if (descriptor >= 0 && !claim(isNew))
        close(std::exchange(descriptor, -1));
    }
    return {};
  }

  /// lld names a temporary file after its output, with a random digit in place
  /// of each % of the whole path. It has no way to escape one.
  std::string pathForLinker() const {
    return StringRef(path).contains('%')
               ? "/proc/self/fd/" + std::to_string(descriptor)
               : path;
  }

  std::string path;

private:
  bool claim(bool isNew) const {
    // Some file systems have no locks.
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0)
      return isNew && errno != EWOULDBLOCK;
    // Its last holder may have removed it since it was opened.
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && stat(path.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino && (isNew || held.st_uid == geteuid());
  }

  int descriptor = -1;
};

} // namespace

static Error writeInto(StringRef folder, const System &system,
                       const Signature &signature,
                       ArrayRef<SmallString<0>> objects,
                       ArrayRef<WeightBytes> weights) {
  // Beside the results, since a rename can't cross file systems. Absolute, so
  // that the linker takes no name for an option.
  SmallString<128> base(folder);
  Scratch owner;
  std::error_code code = sys::fs::make_absolute(base);
  if (!code)
    code = owner.create(base);
  if (code)
    return failure("can't write in " + folder, code);
  const std::string &scratch = owner.path;

  if (Error error =
          artifact::link(scratch + "/library", system, signature.isStatic,
                         owner.pathForLinker(), objects, weights))
    return error;
  if (Error error =
          artifact::writeFile(scratch + "/header", [&](raw_ostream &out) {
            artifact::writeHeader(out, signature);
          }))
    return error;
  for (const auto &[from, to] : {std::pair("/library", signature.libraryFile()),
                                 {"/header", signature.headerFile()}})
    if (std::error_code refusal =
            sys::fs::rename(scratch + from, base + "/" + to))
      return failure("can't write " + folder + "/" + to, refusal);
  return Error::success();
}

Error writeArtifact(StringRef folder, const System &system,
                    const Signature &signature,
                    ArrayRef<SmallString<0>> objects,
                    ArrayRef<WeightBytes> weights) {
  std::string note{FUSEC_NOTE_TYPE, 0, 0, 0};
  note.append(FUSEC_NOTE_OWNER, sizeof FUSEC_NOTE_OWNER);
  // An archive starts with the list of its symbols.
  if (Error error = checkReplaceable(
          (folder + "/" + signature.libraryFile()).str(),
          signature.isStatic ? signature.querySymbol() + '\0' : note))
    return error;
  if (Error error = checkReplaceable(
          (folder + "/" + signature.headerFile()).str(), artifact::HeaderMark))
    return error;

  SmallVector<StringRef> missing;
  for (StringRef path = folder; !path.empty() && !sys::fs::exists(path);
       path = sys::path::parent_path(path))
    missing.push_back(path);
  std::error_code code =
      sys::fs::create_directories(folder, true, sys::fs::all_all);
  Error error = code ? failure("can't create " + folder, code)
                     : writeInto(folder, system, signature, objects, weights);
  if (error)
    for (StringRef path : missing)
      std::ignore = sys::fs::remove(path);
  return error;
}

} // namespace fusec
