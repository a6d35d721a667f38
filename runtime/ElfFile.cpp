#include "ElfFile.h"

#include "Failure.h"
#include "Memory.h"
#include "Processor.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>

namespace fusec {
namespace {

const char *machineName(uint16_t machine) {
  switch (machine) {
  case EM_X86_64:
    return "x86-64";
  case EM_AARCH64:
    return "AArch64";
  default:
    return "another architecture";
  }
}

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

ElfFile::~ElfFile() {
  if (descriptor >= 0)
    close(descriptor);
}

FusecStatus ElfFile::check(FusecError *error) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 || fstat(descriptor, &fileStatus) != 0)
    return Failure(error, FUSEC_BAD_ARTIFACT)
           << path << ": " << std::strerror(errno);
  if (!S_ISREG(fileStatus.st_mode))
    return foreign(error);

  Elf64_Ehdr header = {};
  size_t present = std::min<size_t>(fileStatus.st_size, sizeof header);
  if (!read(0, &header, present) ||
      std::memcmp(header.e_ident, ELFMAG, std::min<size_t>(present, SELFMAG)) !=
          0)
    return foreign(error);
  if (present < sizeof header)
    return truncated(error);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_type != ET_DYN ||
      header.e_phentsize != sizeof(Elf64_Phdr))
    return foreign(error);

  if (FusecStatus failed = checkSegments(header, error))
    return failed;
  if (!hasNote)
    return foreign(error);
  if (header.e_machine != HostMachine)
    return Failure(error, FUSEC_INCOMPATIBLE)
           << path << ": the artifact is for " << machineName(header.e_machine)
           << ", but this machine is " << machineName(HostMachine)
           << "; compile the model for this machine";
  return checkFormatVersion(path, note.formatVersion, error);
}

FusecStatus ElfFile::checkSegments(const Elf64_Ehdr &header,
                                   FusecError *error) {
  for (size_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment;
    if (!read(header.e_phoff + index * sizeof segment, &segment,
              sizeof segment) ||
        !contains(segment.p_offset, segment.p_filesz))
      return truncated(error);
    if (segment.p_type == PT_NOTE)
      findNote(segment);
  }
  // Loading does not need the section table, but it ends the file.
  if (!contains(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize))
    return truncated(error);
  return FUSEC_OK;
}

void ElfFile::findNote(const Elf64_Phdr &segment) {
  struct {
    Elf64_Nhdr header;
    char owner[sizeof FUSEC_NOTE_OWNER];
  } entry;
  size_t alignment = segment.p_align == 8 ? 8 : 4;
  for (uint64_t at = 0; !hasNote && at + sizeof entry <= segment.p_filesz &&
                        read(segment.p_offset + at, &entry, sizeof entry);) {
    const Elf64_Nhdr &header = entry.header;
    uint64_t contents =
        alignUp(at + sizeof header + header.n_namesz, alignment);
    // The last byte of Note stays zero, and ends the symbol.
    hasNote =
        header.n_type == FUSEC_NOTE_TYPE &&
        header.n_namesz == sizeof entry.owner &&
        std::memcmp(entry.owner, FUSEC_NOTE_OWNER, sizeof entry.owner) == 0 &&
        read(segment.p_offset + contents, &note,
             std::min<size_t>(header.n_descsz, sizeof note - 1));
    at = alignUp(contents + header.n_descsz, alignment);
  }
}

bool ElfFile::contains(uint64_t offset, uint64_t size) const {
  uint64_t fileSize = fileStatus.st_size;
  return size == 0 || (offset <= fileSize && size <= fileSize - offset);
}

bool ElfFile::read(uint64_t offset, void *into, size_t size) const {
  return pread(descriptor, into, size, static_cast<off_t>(offset)) ==
         static_cast<ssize_t>(size);
}

FusecStatus ElfFile::foreign(FusecError *error) {
  notAnArtifact = true;
  return Failure(error, FUSEC_BAD_ARTIFACT)
         << path
         << ": not a fusec artifact; make one with `fusec MODEL.onnx -o OUT`";
}

FusecStatus ElfFile::truncated(FusecError *error) const {
  return Failure(error, FUSEC_BAD_ARTIFACT)
         << path << ": the file is truncated, at " << fileStatus.st_size
         << " bytes; copy or compile it again";
}

} // namespace fusec
