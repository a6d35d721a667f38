// Reads the headers of an ELF, PE or Mach-O library, on any system.
#ifndef FUSEC_RUNTIME_OBJECTFILE_H
#define FUSEC_RUNTIME_OBJECTFILE_H

#include "system/Cpu.h"
#include "system/System.h"

namespace fusec {

struct ObjectFile {
  os::Format format;
  cpu::Architecture architecture;
  /// It ends before something that its headers place in it.
  bool isTruncated;
  /// It is a 64-bit library with the note that abi.h describes.
  bool hasNote;
  struct {
    uint32_t formatVersion;
    char symbol[512];
  } note;

  /// Whether it is something else altogether, rather than an artifact that may
  /// be damaged or unusable here.
  bool isForeign() const { return !hasNote && !isTruncated; }
};

ObjectFile readObjectFile(const os::File &file);

} // namespace fusec

#endif // FUSEC_RUNTIME_OBJECTFILE_H
