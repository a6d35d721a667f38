#ifndef FUSEC_RUNTIME_LIBRARY_H
#define FUSEC_RUNTIME_LIBRARY_H

#include "system/System.h"

namespace fusec {

/// An artifact's shared library, loaded for as long as this object lives.
class Library {
public:
  Library() = default;
  Library(const Library &) = delete;
  Library &operator=(const Library &) = delete;
  ~Library();

  /// `path` names the library, or a folder with exactly one artifact.
  FusecStatus open(const char *path, FusecError *error);

  const FusecArtifact *artifact() const { return descriptor; }

private:
  FusecStatus openFile(const char *path, FusecError *error);

  os::File file;
  void *handle = nullptr;
  const FusecArtifact *descriptor = nullptr;
};

/// Refuses a format version that this runtime can't read.
FusecStatus checkFormatVersion(const char *origin, int64_t version,
                               FusecError *error);

} // namespace fusec

#endif // FUSEC_RUNTIME_LIBRARY_H
