// Puts the weights into a file. LLVM and lld would each keep a copy of them.
#include "Parts.h"

#include "llvm/BinaryFormat/ELF.h"
#include "llvm/BinaryFormat/Wasm.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/LEB128.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec::artifact {

void fillWeights(Library &library) {
  Bytes &object = library.object;
  auto file = cantFail(object::ObjectFile::createObjectFile({object, "code"}));
  auto section = *find_if(file->sections(), [](object::SectionRef each) {
    return cantFail(each.getName()).ends_with("weights");
  });
  char *start = &object[cantFail(section.getContents()).data() - object.data()];
  for (const WeightBytes &weight : library.weights)
    copy(weight.bytes, start + weight.offset);
}

static void writeWeights(raw_ostream &out, const Library &library) {
  uint64_t start = out.tell();
  for (const WeightBytes &weight : library.weights) {
    out.write_zeros(start + weight.offset - out.tell());
    out.write(weight.bytes.data(), weight.bytes.size());
  }
}

void appendToElf(raw_ostream &out, Bytes &linked, const Library &library) {
  auto &header = *reinterpret_cast<ELF::Elf64_Ehdr *>(linked.data());
  MutableArrayRef segments(
      reinterpret_cast<ELF::Elf64_Phdr *>(&linked[header.e_phoff]),
      header.e_phnum);
  MutableArrayRef sections(
      reinterpret_cast<ELF::Elf64_Shdr *>(&linked[header.e_shoff]),
      header.e_shnum);
  auto &segment = *max_element(
      segments, [](auto &a, auto &b) { return a.p_vaddr < b.p_vaddr; });
  // Only the tables that describe the file follow, and they move back.
  uint64_t start = segment.p_offset, size = library.weightsSize();
  uint64_t added = alignTo(size, FUSEC_WORKSPACE_ALIGNMENT);
  segment.p_filesz = segment.p_memsz += added;
  header.e_shoff += added;
  for (ELF::Elf64_Shdr &section : sections)
    if (section.sh_addr == segment.p_vaddr)
      section.sh_size += added;
    else if (section.sh_offset > start)
      section.sh_offset += added;
  writeWeights(out << linked.substr(0, start), library);
  out.write_zeros(added - size) << linked.substr(start);
}

/// The weights stay out of the module's memory, whose room can't be given back.
void appendToWasm(raw_ostream &out, Bytes &linked, const Library &library) {
  auto startSection = [&](StringRef name, uint64_t size) {
    encodeULEB128(1 + name.size() + size, out << char(wasm::WASM_SEC_CUSTOM));
    out << char(name.size()) << name;
  };
  constexpr size_t Preamble = sizeof wasm::WasmMagic + sizeof wasm::WasmVersion;
  out << linked.substr(0, Preamble);
  startSection(WasmMark, 0);
  out << linked.substr(Preamble);
  startSection(FUSEC_WASM_WEIGHTS_SECTION, library.weightsSize());
  writeWeights(out, library);
}

} // namespace fusec::artifact
