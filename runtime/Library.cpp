#include "Library.h"

#include "Failure.h"
#include "ObjectFile.h"

#include <algorithm>
#include <cstring>

namespace fusec {
namespace {

/// By os::Format.
constexpr struct {
  const char *name, *extension;
} Systems[] = {{"Linux or Android", ".so"},
               {"Windows", ".dll"},
               {"macOS or iOS", ".dylib"}};

const auto &systemOf(os::Format format) {
  return Systems[static_cast<int>(format)];
}

const char *nameOf(cpu::Architecture architecture) {
  constexpr const char *Names[] = {"another architecture", "x86-64", "AArch64"};
  return Names[static_cast<int>(architecture)];
}

/// Finds out whether a file is an artifact for this machine without loading it:
/// a system's loader faults on a truncated library, and runs a foreign one's
/// code.
FusecStatus checkObject(const char *path, const ObjectFile &object,
                        uint64_t size, FusecError *error) {
  if (object.isTruncated)
    return Failure(error, FUSEC_BAD_ARTIFACT)
           << path << ": the file is truncated, at " << size
           << " bytes; copy or compile it again";
  if (object.isForeign())
    return Failure(error, FUSEC_BAD_ARTIFACT)
           << path
           << ": not a fusec artifact; make one with `fusec MODEL.onnx -o OUT`";
  if (object.format != os::HostFormat)
    return Failure(error, FUSEC_INCOMPATIBLE)
           << path << ": the artifact is for " << systemOf(object.format).name
           << ", but this machine runs " << systemOf(os::HostFormat).name
           << "; compile the model with this machine's --triple";
  if (object.architecture != cpu::HostArchitecture)
    return Failure(error, FUSEC_INCOMPATIBLE)
           << path << ": the artifact is for " << nameOf(object.architecture)
           << ", but this machine is " << nameOf(cpu::HostArchitecture)
           << "; compile the model for this machine";
  return checkFormatVersion(path, object.note.formatVersion, error);
}

/// Looks for a folder's one artifact. Other libraries may lie beside it. A
/// damaged artifact counts, and so does another system's if there is no other,
/// so that the user hears what is wrong with it.
struct FolderSearch {
  void consider(const char *name) {
    const char *extension = std::strrchr(name, '.');
    auto isOf = [&](const auto &system) {
      return extension && !std::strcmp(extension, system.extension);
    };
    char path[os::MaxPath];
    if (name[0] == '.' || std::ranges::none_of(Systems, isOf) ||
        !join(name, path))
      return;
    if (os::File file; !file.open(path) && readObjectFile(file).isForeign())
      return;
    bool isNative = isOf(systemOf(os::HostFormat));
    if (isNative && hasNative)
      status = Failure(error, FUSEC_BAD_ARTIFACT)
               << folder << ": the folder holds several artifacts (" << found
               << ", " << path << "); give the path of one";
    else if (!hasNative)
      std::ranges::copy(path, found);
    hasNative |= isNative;
  }

  bool join(const char *name, char (&path)[os::MaxPath]) const {
    size_t length = std::strlen(folder), size = std::strlen(name) + 1;
    if (length + 1 + size > os::MaxPath)
      return false;
    char *end = std::copy_n(folder, length, path);
    if (end[-1] != '/')
      *end++ = '/';
    std::copy_n(name, size, end);
    return true;
  }

  const char *folder;
  FusecError *error;
  FusecStatus status = FUSEC_OK;
  bool hasNative = false;
  char found[os::MaxPath] = "";
};

} // namespace

FusecStatus checkFormatVersion(const char *origin, int64_t version,
                               FusecError *error) {
  if (version >= 1 && version <= FUSEC_FORMAT_VERSION)
    return FUSEC_OK;
  return Failure(error, FUSEC_INCOMPATIBLE)
         << origin << ": the artifact has format version " << version
         << ", but this runtime reads versions up to " << FUSEC_FORMAT_VERSION
         << "; use the runtime that came with its compiler, or compile again";
}

Library::~Library() {
  if (handle)
    os::unloadLibrary(handle);
}

FusecStatus Library::open(const char *path, FusecError *error) {
  FolderSearch search = {path, error};
  auto visit = [](void *user, const char *name) {
    static_cast<FolderSearch *>(user)->consider(name);
  };
  if (!os::listFolder(path, visit, &search))
    return openFile(path, error);
  if (!*search.found)
    return Failure(error, FUSEC_BAD_ARTIFACT)
           << path
           << ": the folder holds no artifact; make one with "
              "`fusec MODEL.onnx -o OUT`, without --static";
  return search.status ? search.status : openFile(search.found, error);
}

FusecStatus Library::openFile(const char *path, FusecError *error) {
  if (int code = file.open(path))
    return Failure(error, FUSEC_BAD_ARTIFACT)
           << path << ": " << std::strerror(code);
  const ObjectFile object = readObjectFile(file);
  if (FusecStatus failed = checkObject(path, object, file.size, error))
    return failed;
  auto cannotLoad = [&] {
    return Failure(error, FUSEC_BAD_ARTIFACT)
           << path << ": cannot load the artifact: ";
  };
  FusecError why;
  handle = os::loadLibrary(path, file, &why);
  if (!handle)
    return cannotLoad() << why.message;
  void *query = os::findSymbol(handle, object.note.symbol);
  if (!query)
    return cannotLoad() << "undefined symbol: " << object.note.symbol;
  descriptor = reinterpret_cast<FusecQuery>(query)();
  return FUSEC_OK;
}

} // namespace fusec
