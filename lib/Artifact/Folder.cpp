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

Error artifact::writeFile(const Twine &path, Writer write) {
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

struct File {
  std::string name;
  /// What checkReplaceable looks for.
  std::string mark;
  /// Writes it in a folder. Empty for one that comes with another.
  std::function<Error(StringRef folder, StringRef name)> write;
};

File textFile(std::string name, std::function<void(raw_ostream &)> write) {
  return {std::move(name), artifact::TextMark.str(),
          [write = std::move(write)](StringRef folder, StringRef name) {
            return artifact::writeFile(folder + "/" + name, write);
          }};
}

std::string libraryMark(const Artifact &whole) {
  using namespace std::string_literals;
  Triple triple = whole.system->triple();
  // An archive starts with the list of its symbols.
  return whole.isStatic         ? whole.signature.querySymbol() + '\0'
         : triple.isWasm()      ? artifact::WasmMark.str()
         : triple.isOSWindows() ? FUSEC_NOTE_PE_SECTION "\0"s
         : triple.isOSDarwin()
             ? FUSEC_NOTE_MACHO_SECTION "\0"s
             : std::string{FUSEC_NOTE_TYPE, 0, 0, 0} + FUSEC_NOTE_OWNER + '\0';
}

std::vector<File> filesOf(const Artifact &whole) {
  const Signature &signature = whole.signature;
  auto named = [&](StringRef pattern) {
    auto [before, after] = pattern.split('*');
    return pattern.empty() ? "" : (before + signature.name + after).str();
  };
  const System::Files &patterns = whole.system->files;
  std::string main = named(whole.isStatic ? patterns.archive : patterns.loaded);
  std::string imports = named(whole.isStatic ? "" : patterns.importLibrary);
  auto linked = [&](std::string name, const Library &library) {
    return File{std::move(name), libraryMark(whole),
                [&whole, &library, imports](StringRef folder, StringRef name) {
                  return artifact::link(whole, library, folder, name, imports);
                }};
  };

  if (whole.system->isWeb()) {
    std::vector files{
        textFile(main, [&](auto &out) { artifact::writeScript(out, whole); }),
        textFile(named("*.d.mts"), [&](auto &out) {
          artifact::writeScriptTypes(out, signature);
        })};
    for (const Library &library : whole.libraries)
      files.push_back(linked(artifact::wasmFile(signature, library), library));
    return files;
  }
  std::vector files{linked(main, whole.libraries.front()),
                    textFile(named("*.h"), [&signature, main](auto &out) {
                      artifact::writeHeader(out, signature, main);
                    })};
  if (!imports.empty())
    files.push_back({imports, signature.querySymbol() + '\0'});
  return files;
}

} // namespace

static Error writeInto(StringRef folder, ArrayRef<File> files) {
  // Beside the results, since a rename can't cross file systems. Absolute, so
  // that the linker takes no name for an option.
  SmallString<128> base(folder);
  Scratch owner;
  std::error_code code = sys::fs::make_absolute(base);
  if (!code)
    code = owner.create(base);
  if (code)
    return failure("can't write in " + folder, code);

  for (const File &file : files)
    if (file.write)
      if (Error error = file.write(owner.pathForLinker(), file.name))
        return error;
  for (const File &file : files)
    if (std::error_code refusal = sys::fs::rename(owner.path + "/" + file.name,
                                                  base + "/" + file.name))
      return failure("can't write " + folder + "/" + file.name, refusal);
  return Error::success();
}

Expected<std::vector<std::string>> writeArtifact(StringRef folder,
                                                 const Artifact &artifact) {
  std::vector<File> files = filesOf(artifact);
  std::vector<std::string> names;
  for (const File &file : files) {
    if (Error error =
            checkReplaceable((folder + "/" + file.name).str(), file.mark))
      return error;
    names.push_back(file.name);
  }

  SmallVector<StringRef> missing;
  for (StringRef path = folder; !path.empty() && !sys::fs::exists(path);
       path = sys::path::parent_path(path))
    missing.push_back(path);
  std::error_code code =
      sys::fs::create_directories(folder, true, sys::fs::all_all);
  Error error =
      code ? failure("can't create " + folder, code) : writeInto(folder, files);
  if (!error)
    return names;
  for (StringRef path : missing)
    std::ignore = sys::fs::remove(path);
  return error;
}

} // namespace fusec
