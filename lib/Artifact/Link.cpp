// Links code and weights into a library, with no tool but lld.
#include "Parts.h"

#include "lld/Common/Driver.h"
#include "llvm/ObjCopy/ELF/ELFConfig.h"
#include "llvm/ObjCopy/ELF/ELFObjcopy.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec::artifact {
namespace {

/// The only functions that an artifact imports, each also with the suffix `f`.
constexpr StringLiteral MathFunctions[] = {
    "ceil",  "cos", "erf",       "exp", "floor",  "fmod", "log",
    "log1p", "pow", "roundeven", "sin", "sincos", "tanh"};

// Last, so that no relocation has to reach across the weights.
constexpr uint64_t LargestPage = 65536;
constexpr StringLiteral SharedScript =
    "SECTIONS { .weights : ALIGN(65536) { *(.weights) } } INSERT AFTER .bss;";
// The note would make the application's own library look like an artifact.
constexpr StringLiteral StaticScript =
    "SECTIONS { /DISCARD/ : { *(.note.fusec) } }";

/// The application's linker puts the weights between its code and its data,
/// which must stay within 2 GiB of each other.
constexpr uint64_t MostStaticWeights = uint64_t{3} << 29;

using Bytes = SmallString<0>;

uint64_t sizeOf(ArrayRef<WeightBytes> weights) {
  return weights.empty() ? 0
                         : weights.back().offset + weights.back().bytes.size();
}

const ELF::Elf64_Ehdr &headerOf(const Bytes &file) {
  return *reinterpret_cast<const ELF::Elf64_Ehdr *>(file.data());
}

/// Writes the ELF file `linked` with `weights` in place of their placeholder.
/// LLVM and lld would each keep a copy of them.
void appendWeights(raw_ostream &out, Bytes &linked,
                   ArrayRef<WeightBytes> weights) {
  const ELF::Elf64_Ehdr &header = headerOf(linked);
  MutableArrayRef segments(
      reinterpret_cast<ELF::Elf64_Phdr *>(&linked[header.e_phoff]),
      header.e_phnum);
  MutableArrayRef sections(
      reinterpret_cast<ELF::Elf64_Shdr *>(&linked[header.e_shoff]),
      header.e_shnum);
  uint64_t alignment =
      segments.empty() ? FUSEC_WORKSPACE_ALIGNMENT : LargestPage;
  uint64_t start = alignTo(linked.size(), alignment), size = sizeOf(weights);
  if (size == 0) {
    out << linked;
    return;
  }
  const char *names = &linked[sections[header.e_shstrndx].sh_offset];
  auto &section = *find_if(sections, [&](auto &each) {
    return StringRef(names + each.sh_name) == ".weights";
  });
  section.sh_offset = start;
  section.sh_size = size;
  section.sh_addralign = alignment;
  if (!segments.empty()) {
    auto &segment = *max_element(
        segments, [](auto &a, auto &b) { return a.p_vaddr < b.p_vaddr; });
    assert(segment.p_vaddr == section.sh_addr &&
           segment.p_vaddr % LargestPage == 0);
    segment.p_offset = start;
    segment.p_filesz = segment.p_memsz = size;
  }

  out << linked;
  for (const WeightBytes &weight : weights) {
    out.write_zeros(start + weight.offset - out.tell());
    out.write(weight.bytes.data(), weight.bytes.size());
  }
}

std::unique_ptr<object::ELFObjectFileBase> parse(StringRef bytes) {
  return cast<object::ELFObjectFileBase>(
      cantFail(object::ObjectFile::createELFObjectFile({bytes, "code"})));
}

/// Notes if `code` calls the C library's math. Fails if it calls anything else.
Error checkImports(const object::ELFObjectFileBase &code, bool &needsMath) {
  for (object::ELFSymbolRef symbol : code.symbols()) {
    StringRef name = cantFail(symbol.getName());
    if (!(cantFail(symbol.getFlags()) & object::SymbolRef::SF_Undefined) ||
        name.starts_with("fusec_") || name == "_GLOBAL_OFFSET_TABLE_")
      continue;
    if (!is_contained(MathFunctions, name) &&
        !(name.ends_with("f") && is_contained(MathFunctions, name.drop_back())))
      return createStringError(
          "the model needs the function '" + name +
          "', which this processor has no instruction for");
    needsMath = true;
  }
  return Error::success();
}

Error runLinker(ArrayRef<std::string> options) {
  SmallVector<const char *> arguments{"ld.lld", "--threads=1"};
  for (const std::string &option : options)
    arguments.push_back(option.c_str());
  std::string log;
  raw_string_ostream stream(log);
  static std::mutex oneAtATime;
  std::scoped_lock lock(oneAtATime);
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}})
          .retCode)
    return createStringError("linking failed: " + StringRef(log).trim());
  return Error::success();
}

/// lld writes through a mapping, where a full disk is a bus error.
Error checkRoom(const std::string &path, uint64_t bytes) {
  Error error =
      writeFile(path, [&](raw_ostream &out) { out.write_zeros(bytes); });
  std::ignore = sys::fs::remove(path);
  return error;
}

/// Writes an archive of one object, whose only global symbol is the query
/// function. So any number of artifacts link into one program.
Error writeArchive(StringRef library, const Bytes &linked,
                   ArrayRef<WeightBytes> weights) {
  if (sizeOf(weights) > MostStaticWeights)
    return createStringError(
        "the weights are over 1.5 GiB, too much to link into a program\n"
        "  help: leave out --static, and load the library at run time");
  objcopy::ELFConfig config;
  config.LocalizeHidden = true;
  Bytes code, member;
  raw_svector_ostream codeStream(code), memberStream(member);
  cantFail(objcopy::elf::executeObjcopyOnBinary({}, config, *parse(linked),
                                                codeStream));
  memberStream.reserveExtraSpace(code.size() + sizeOf(weights) + LargestPage);
  appendWeights(memberStream, code, weights);
  return writeFile(library, [&](raw_ostream &out) {
    cantFail(writeArchiveToStream(out, NewArchiveMember({member, "model.o"}),
                                  SymtabWritingMode::NormalSymtab,
                                  object::Archive::K_GNU,
                                  /*Deterministic=*/true, /*Thin=*/false));
  });
}

} // namespace

Error link(StringRef library, const System &system, bool isStatic,
           StringRef scratchFolder, ArrayRef<Bytes> objects,
           ArrayRef<WeightBytes> weights) {
  auto path = [&](const Twine &file) {
    return (scratchFolder + "/" + file).str();
  };
  std::vector<std::string> options{isStatic ? "--relocatable" : "-shared", "-o",
                                   path("linked"), "-T", path("layout.ld")};
  bool needsMath = false;
  uint64_t mostLinked = LargestPage;
  for (auto [index, bytes] : enumerate(objects)) {
    if (Error error = checkImports(*parse(bytes), needsMath))
      return error;
    mostLinked += 2 * bytes.size();
    options.push_back(path("code" + Twine(index) + ".o"));
    if (Error error =
            writeFile(options.back(), [&](raw_ostream &out) { out << bytes; }))
      return error;
  }
  if (Error error = writeFile(path("layout.ld"), [&](raw_ostream &out) {
        out << (isStatic ? StaticScript : SharedScript);
      }))
    return error;
  if (Error error = checkRoom(path("linked"), mostLinked + LargestPage))
    return error;

  // Any library of that name is enough to record the dependency.
  if (needsMath && !isStatic) {
    bool isArm = system.triple().isAArch64();
    if (Error error = runLinker(
            {"-shared", "-soname=" + system.mathLibrary.str(), "-o",
             path("math"), "-m", isArm ? "aarch64linux" : "elf_x86_64",
             "--format=binary", path("layout.ld")}))
      return error;
    options.push_back(path("math"));
  }
  if (Error error = runLinker(options))
    return error;
  auto file = MemoryBuffer::getFile(path("linked"));
  if (!file)
    return errorCodeToError(file.getError());
  Bytes linked((*file)->getBuffer());
  if (isStatic)
    return writeArchive(library, linked, weights);
  return writeFile(
      library, [&](raw_ostream &out) { appendWeights(out, linked, weights); });
}

} // namespace fusec::artifact
