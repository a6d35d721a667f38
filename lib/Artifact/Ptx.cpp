// Corrections to the PTX that LLVM writes.
#include "Parts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm; // NOLINT(google-build-using-namespace)

namespace fusec::artifact {
namespace {

/// By LLVM's names for them.
int bitsOfRegister(StringRef name) {
  return name.starts_with("%rd") ? 64 : name.starts_with("%rs") ? 16 : 32;
}

/// A store may take the low bits of a wider register. But if a floating-point
/// instruction wrote that, NVIDIA's assembler converts its value instead. After
/// a move it is only bits.
void untypeWiderSources(raw_ostream &out, StringRef opcode,
                        StringRef operands) {
  int stored = 0;
  if (opcode.rsplit('.').second.drop_front().getAsInteger(10, stored))
    return;
  SmallVector<StringRef, 4> sources;
  SplitString(operands.split(']').second, sources, "{}, \t;");
  for (StringRef source : sources)
    if (source.starts_with("%r") && bitsOfRegister(source) > stored)
      out << formatv("\tmov.b{0} \t{1}, {1};\n", bitsOfRegister(source),
                     source);
}

} // namespace

Bytes correctPtx(StringRef ptx) {
  Bytes corrected;
  raw_svector_ostream out(corrected);
  for (StringRef line : split(ptx.rtrim('\n'), '\n')) {
    auto [opcode, operands] = getToken(line);
    if (opcode.starts_with("st."))
      untypeWiderSources(out, opcode, operands);
    // LLVM also flushes subnormals in the f16 instructions of a function that
    // flushes those of f32. They start at 6e-5, and are ordinary data.
    if (opcode.ends_with(".f16") || opcode.ends_with(".f16x2")) {
      auto [before, after] = line.split(".ftz");
      out << before << after << '\n';
    } else {
      out << line << '\n';
    }
  }
  return corrected;
}

} // namespace fusec::artifact
