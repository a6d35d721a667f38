// Links code and weights into a library, with no tool but lld.
#include "Parts.h"

#include "lld/Common/Driver.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <mutex>

LLD_HAS_DRIVER(coff)
LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(macho)
LLD_HAS_DRIVER(wasm)

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec::artifact {
namespace {

constexpr uint64_t LargestPage = 65536;

/// The weights are last, so that no relocation has to reach across them. They
/// start on a new page, at the offset where the file's contents have ended.
constexpr StringLiteral ElfScript = R"(SECTIONS {
  .weights ALIGN(ALIGN(CONSTANT(MAXPAGESIZE)) +
                 (ADDR(.dynamic) + SIZEOF(.dynamic)) % CONSTANT(MAXPAGESIZE),
                 64) : { *(.weights) }
} INSERT AFTER .bss;)";

/// Apple's loader refuses a library that depends on no other.
constexpr StringLiteral LibSystemStub = R"(--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos, arm64-ios ]
install-name: /usr/lib/libSystem.B.dylib
...
)";

class Linker {
public:
  Linker(const Artifact &artifact, const Library &library, StringRef folder,
         StringRef name)
      : artifact(artifact), library(library), folder(folder), name(name),
        triple(artifact.system->triple()), object(library.object) {}

  Error write(StringRef importLibrary) {
    if (artifact.isStatic)
      return writeArchive();
    return triple.isOSWindows()  ? linkPe(importLibrary)
           : triple.isOSDarwin() ? linkMachO()
           : triple.isWasm()     ? linkWasm()
                                 : linkElf();
  }

private:
  std::string path(const Twine &file) { return (folder + "/" + file).str(); }

  Error writeArchive() {
    return writeFile(path(name), [&](raw_ostream &out) {
      cantFail(
          writeArchiveToStream(out, NewArchiveMember({object, "model.o"}),
                               SymtabWritingMode::NormalSymtab,
                               object::Archive::getDefaultKindForTriple(triple),
                               /*Deterministic=*/true, /*Thin=*/false));
    });
  }

  Error linkElf() {
    if (Error error = writeFile(path("layout.ld"),
                                [](raw_ostream &out) { out << ElfScript; }))
      return error;
    std::vector<std::string> command{
        "ld.lld", "--threads=1", "-shared", "-o", path("linked"),
        "--script=" + path("layout.ld"),
        "-zmax-page-size=" + std::to_string(LargestPage),
        // Android's, to which the part that becomes read-only must reach.
        "-zcommon-page-size=16384"};
    // Elsewhere a program that links the library by path finds it by that path.
    if (triple.isAndroid())
      command.push_back("-soname=" + name.str());
    return runThenAppend(command, appendToElf);
  }

  Error linkWasm() {
    return runThenAppend(
        {"wasm-ld", "--threads=1", "-o", path("linked"), "--no-entry",
         "--strip-debug", "--keep-section=name", "--compress-relocations",
         "--export=" + artifact.signature.querySymbol(), "--export=__heap_base",
         "--export-table", "--growable-table", "--stack-first",
         "-zstack-size=262144"},
        appendToWasm);
  }

  Error linkPe(StringRef importLibrary) {
    return run({"lld-link", "-threads:1", "-lldignoreenv", "-Brepro", "-dll",
                "-noentry", "-nodefaultlib", "-out:" + path(name),
                "-implib:" + path(importLibrary),
                "-export:" + artifact.signature.querySymbol()});
  }

  Error linkMachO() {
    if (Error error = writeFile(path("libSystem.tbd"),
                                [](raw_ostream &out) { out << LibSystemStub; }))
      return error;
    std::string version = triple.getOSVersion().getAsString();
    return run({"ld64.lld", "--threads=1", "-dylib", "-o", path(name), "-arch",
                triple.getArchName().str(), "-platform_version",
                triple.isiOS() ? "ios" : "macos", version, version,
                "-install_name", "@rpath/" + name.str(), "-adhoc_codesign",
                "-application_extension", "-headerpad_max_install_names",
                path("libSystem.tbd")});
  }

  /// Adds the object file to `command`.
  Error run(std::vector<std::string> command) {
    // lld-link would take a path such as /out:x for an option.
    command.push_back("/." + path("code.o"));
    if (Error error =
            writeFile(command.back(), [&](raw_ostream &out) { out << object; }))
      return error;
    // lld writes through a mapping, where a full disk is a bus error.
    Error full = writeFile(path("room"), [&](raw_ostream &out) {
      out.write_zeros(object.size() + object.size() / 8 + 2 * LargestPage);
    });
    std::ignore = sys::fs::remove(path("room"));
    if (full)
      return full;

    std::string log;
    raw_string_ostream stream(log);
    static std::mutex oneAtATime;
    std::scoped_lock lock(oneAtATime);
    if (lld::lldMain(map_to_vector(command, std::mem_fn(&std::string::c_str)),
                     stream, stream,
                     {{lld::Gnu, &lld::elf::link},
                      {lld::WinLink, &lld::coff::link},
                      {lld::Darwin, &lld::macho::link},
                      {lld::Wasm, &lld::wasm::link}})
            .retCode)
      return createStringError("linking failed: " + StringRef(log).trim());
    return Error::success();
  }

  Error runThenAppend(std::vector<std::string> command,
                      decltype(&appendToElf) append) {
    if (Error error = run(std::move(command)))
      return error;
    auto file = MemoryBuffer::getFile(path("linked"));
    if (!file)
      return errorCodeToError(file.getError());
    Bytes linked((*file)->getBuffer());
    return writeFile(path(name),
                     [&](raw_ostream &out) { append(out, linked, library); });
  }

  const Artifact &artifact;
  const Library &library;
  StringRef folder, name;
  Triple triple;
  const Bytes &object;
};

} // namespace

Error link(const Artifact &artifact, const Library &library, StringRef folder,
           StringRef name, StringRef importLibrary) {
  return Linker(artifact, library, folder, name).write(importLibrary);
}

} // namespace fusec::artifact
