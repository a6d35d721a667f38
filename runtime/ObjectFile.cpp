#include "ObjectFile.h"

#include "Memory.h"

#include <cstring>
#include <string_view>

namespace fusec {
namespace {

using cpu::Architecture;

/// Fills in an ObjectFile. Past the file's end it reads zeros, and says so.
struct Reader {
  /// Returns whether the file holds this range, and all those before it.
  bool require(uint64_t offset, uint64_t size) {
    if (size && (offset > file.size || size > file.size - offset))
      object.isTruncated = true;
    return !object.isTruncated;
  }

  void copy(uint64_t offset, void *into, size_t size) {
    if (require(offset, size) && !file.read(offset, into, size))
      object.isTruncated = true;
  }

  template <typename Record> Record read(uint64_t offset) {
    Record record = {};
    copy(offset, &record, sizeof record);
    return record;
  }

  void readNote(uint64_t offset, uint64_t size) {
    // The note's last byte stays zero, and ends the symbol.
    copy(offset, &object.note, std::min<size_t>(size, sizeof object.note - 1));
    object.hasNote = true;
  }

  void setArchitecture(uint32_t code, uint32_t x86, uint32_t arm) {
    object.architecture = code == x86   ? Architecture::X86
                          : code == arm ? Architecture::Arm
                                        : Architecture::Other;
  }

  bool isWhole() const { return !object.isTruncated; }

  const os::File &file;
  ObjectFile object = {};
};

template <size_t Size>
bool isNamed(const char (&field)[Size], const char *name) {
  return std::strncmp(field, name, Size) == 0;
}

// --- ELF ---------------------------------------------------------------------

struct ElfSegment {
  uint32_t type, flags;
  uint64_t offset, addresses[2], size, memorySize, alignment;
};

void readElfNotes(Reader &in, const ElfSegment &segment) {
  struct Note {
    uint32_t ownerSize, size, type;
    char owner[sizeof FUSEC_NOTE_OWNER];
  };
  size_t alignment = segment.alignment == 8 ? 8 : 4;
  for (uint64_t at = 0; in.isWhole() && !in.object.hasNote &&
                        at + sizeof(Note) <= segment.size;) {
    auto note = in.read<Note>(segment.offset + at);
    at = alignUp(at + offsetof(Note, owner) + note.ownerSize, alignment);
    if (note.type == FUSEC_NOTE_TYPE && note.ownerSize == sizeof note.owner &&
        isNamed(note.owner, FUSEC_NOTE_OWNER))
      in.readNote(segment.offset + at, note.size);
    at = alignUp(at + note.size, alignment);
  }
}

void readElf(Reader &in) {
  struct Header {
    uint8_t magic[4], wordSize, byteOrder, identity[10];
    uint16_t type, machine;
    uint32_t version;
    uint64_t entry, segments, sections;
    uint32_t flags;
    uint16_t size, segmentSize, segmentCount, sectionSize, sectionCount, names;
  };
  constexpr int Class64 = 2, LittleEndian = 1, Shared = 3, NoteSegment = 4;
  auto header = in.read<Header>(0);
  if (header.wordSize != Class64 || header.byteOrder != LittleEndian ||
      header.type != Shared || header.segmentSize != sizeof(ElfSegment))
    return;
  in.setArchitecture(header.machine, 62, 183);
  for (size_t index = 0; index < header.segmentCount; ++index) {
    auto segment =
        in.read<ElfSegment>(header.segments + index * sizeof(ElfSegment));
    if (in.require(segment.offset, segment.size) && segment.type == NoteSegment)
      readElfNotes(in, segment);
  }
  // Loading does not need the section table, but it ends the file.
  in.require(header.sections,
             uint64_t{header.sectionCount} * header.sectionSize);
}

// --- PE ----------------------------------------------------------------------

void readPe(Reader &in) {
  struct Header {
    char magic[4];
    uint16_t machine, sectionCount;
    uint32_t time, symbols, symbolCount;
    uint16_t optionalHeaderSize, flags;
  };
  struct Section {
    char name[8];
    uint32_t memorySize, address, size, offset, unused[4];
  };
  constexpr int HeaderOffsetField = 0x3c, IsDll = 0x2000;
  uint64_t at = in.read<uint32_t>(HeaderOffsetField);
  auto header = in.read<Header>(at);
  if (!isNamed(header.magic, "PE") || !(header.flags & IsDll))
    return;
  in.setArchitecture(header.machine, 0x8664, 0xaa64);
  at += sizeof header + header.optionalHeaderSize;
  for (size_t index = 0; index < header.sectionCount; ++index) {
    auto section = in.read<Section>(at + index * sizeof(Section));
    if (in.require(section.offset, section.size) &&
        isNamed(section.name, FUSEC_NOTE_PE_SECTION))
      in.readNote(section.offset, section.size);
  }
}

// --- Mach-O ------------------------------------------------------------------

constexpr uint32_t MachX86 = 0x1000007, MachArm = 0x100000c;

/// Its offsets count from `start`.
void readMachOAt(Reader &in, uint64_t start) {
  struct Header {
    uint32_t magic, machine, submachine, type, commandCount, unused[3];
  };
  struct Command {
    uint32_t type, size;
  };
  struct Segment {
    Command command;
    char name[16];
    uint64_t address, memorySize, offset, size;
    uint32_t protections[2], sectionCount, flags;
  };
  struct Section {
    char name[16], segment[16];
    uint64_t address, size;
    uint32_t offset, unused[7];
  };
  constexpr uint32_t Magic64 = 0xfeedfacf, Dylib = 6, Segment64 = 0x19;
  auto header = in.read<Header>(start);
  if (header.magic != Magic64 || header.type != Dylib)
    return;
  in.setArchitecture(header.machine, MachX86, MachArm);
  uint64_t at = start + sizeof header;
  for (uint32_t left = header.commandCount; left; --left) {
    auto command = in.read<Command>(at);
    if (command.size < sizeof command)
      return;
    auto segment = command.type == Segment64 ? in.read<Segment>(at) : Segment{};
    in.require(start + segment.offset, segment.size);
    for (size_t index = 0; index < segment.sectionCount && in.isWhole();
         ++index) {
      auto section =
          in.read<Section>(at + sizeof segment + index * sizeof(Section));
      if (isNamed(section.name, FUSEC_NOTE_MACHO_SECTION))
        in.readNote(start + section.offset, section.size);
    }
    at += command.size;
  }
}

void readMachO(Reader &in) { readMachOAt(in, 0); }

/// What `lipo` makes. This reads its library for this machine, or else its
/// last.
void readUniversal(Reader &in) {
  struct BigEndian {
    uint8_t bytes[4];
    operator uint32_t() const {
      return uint32_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 |
             bytes[3];
    }
  };
  struct Slice {
    BigEndian machine, submachine, offset, size, alignment;
  };
  uint32_t count = in.read<BigEndian>(4), start = 0;
  for (size_t index = 0; index < count && in.isWhole() &&
                         in.object.architecture != cpu::HostArchitecture;
       ++index) {
    auto slice = in.read<Slice>(8 + index * sizeof(Slice));
    in.setArchitecture(slice.machine, MachX86, MachArm);
    start = slice.offset;
  }
  readMachOAt(in, start);
}

} // namespace

ObjectFile readObjectFile(const os::File &file) {
  static constexpr struct {
    std::string_view magic;
    os::Format format;
    void (*read)(Reader &);
  } Kinds[] = {{"\177ELF", os::Format::Elf, readElf},
               {"MZ", os::Format::Pe, readPe},
               {"\xcf\xfa\xed\xfe", os::Format::MachO, readMachO},
               {"\xca\xfe\xba\xbe", os::Format::MachO, readUniversal}};
  Reader in = {file};
  char start[4] = {};
  size_t present = std::min<size_t>(file.size, sizeof start);
  if (!file.isRegular || !file.read(0, start, present))
    return in.object;
  // A file that ends within a magic number counts as truncated.
  for (const auto &[magic, format, read] : Kinds)
    if (!std::memcmp(start, magic.data(), std::min(present, magic.size()))) {
      in.object.format = format;
      read(in);
      break;
    }
  return in.object;
}

} // namespace fusec
