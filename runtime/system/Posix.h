// What Linux.cpp and Apple.cpp each give to the rest of this folder.
#ifndef FUSEC_RUNTIME_SYSTEM_POSIX_H
#define FUSEC_RUNTIME_SYSTEM_POSIX_H

#include "System.h"

#include <sys/stat.h>

namespace fusec::os {

/// As fstat.
int describeFile(int descriptor, struct stat &status);

/// A path to `file` that dlopen takes literally: `path`, or one that this
/// writes to `buffer`. Otherwise returns null, and says why.
const char *literalPath(const char *path, const File &file,
                        char (&buffer)[MaxPath], FusecError *why);

void nameThread(const char *name);

#ifdef __APPLE__
/// Whether sysctl knows that integer, and it is not zero.
bool kernelFlag(const char *name);
#else
/// The CPUs' worth of time that the process's control groups allow it, rounded
/// up, or INT64_MAX. The arguments are /proc/self/cgroup and /sys/fs/cgroup.
int64_t cpuQuota(const char *membership, const char *mount);
#endif

} // namespace fusec::os

#endif // FUSEC_RUNTIME_SYSTEM_POSIX_H
