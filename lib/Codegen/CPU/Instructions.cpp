// The code of each of a CPU's multiply instructions.
#include "Tile.h"

#include "llvm/ADT/StringSwitch.h"

namespace fusec::codegen {
namespace {

int64_t bitsOf(Value sums) { return widthOf(sums) * 32; }

Value plain(Emitter &e, Value left, Value right, Value sums) {
  return e.multiplyAdd(left, right, sums);
}

Value pmaddwd(Emitter &e, Value left, Value right, Value sums) {
  StringRef name = bitsOf(sums) == 128   ? "x86.sse2.pmadd.wd"
                   : bitsOf(sums) == 256 ? "x86.avx2.pmadd.wd"
                                         : "x86.avx512.pmaddw.d.512";
  Value total = e.add(sums, e.intrinsic(name, sums.getType(), {left, right}));
  // Or else LLVM regroups the additions of a tile's steps, and spills.
  NamedAttribute pin[] = {{"asm_string", e.getStringAttr("")},
                          {"constraints", e.getStringAttr("=v,0")}};
  return LLVM::InlineAsmOp::create(e, TypeRange(total.getType()), total, pin)
      .getRes();
}

/// The 256-bit form is also AVX-VNNI's.
Value vpdpbusd(Emitter &e, Value left, Value right, Value sums) {
  return e.intrinsic("x86.avx512.vpdpbusd." + Twine(bitsOf(sums)),
                     sums.getType(), {sums, left, right});
}

Value sdot(Emitter &e, Value left, Value right, Value sums) {
  return e.intrinsic("aarch64.neon.sdot", sums.getType(), {sums, right, left});
}

Value usmmla(Emitter &e, Value left, Value right, Value sums) {
  return e.intrinsic("aarch64.neon.usmmla", sums.getType(),
                     {sums, left, right});
}

/// A product of two bytes fits 16 bits, and `sadalp` adds pairs of those in 32.
Value smull(Emitter &e, Value left, Value right, Value sums) {
  Value wide = e.extend(left, e.getI16Type(), /*isUnsigned=*/false);
  Value products = arith::MulIOp::create(
      e, wide, e.extend(right, e.getI16Type(), /*isUnsigned=*/false));
  return e.add(sums,
               e.intrinsic("aarch64.neon.saddlp", sums.getType(), products));
}

Value wasmDot(Emitter &e, Value left, Value right, Value sums) {
  return e.add(sums, e.intrinsic("wasm.dot", sums.getType(), {left, right}));
}

/// An integer instruction in plain arithmetic, so that `--tiles-for` can test
/// its schedules on any processor.
Value spellOut(Emitter &e, const Instruction &instruction, Value left,
               Value right, Value sums) {
  int64_t lanes = widthOf(sums), columns = lanes / instruction.rows;
  for (int64_t step : llvm::seq(instruction.depth)) {
    SmallVector<int64_t> lefts, rights;
    for (int64_t lane : llvm::seq(lanes)) {
      lefts.push_back((instruction.rows > 1 ? lane / columns : lane) *
                          instruction.depth +
                      step);
      rights.push_back(lane % columns * instruction.depth + step);
    }
    Value x = e.extend(e.shuffle(left, left, lefts), e.getI32Type(),
                       instruction.left == FUSEC_UINT8);
    sums = e.multiplyAdd(x,
                         e.extend(e.shuffle(right, right, rights),
                                  e.getI32Type(), /*isUnsigned=*/false),
                         sums);
  }
  return sums;
}

} // namespace

Value multiplyAdd(Emitter &e, const Instruction &instruction, Value left,
                  Value right, Value sums) {
  bool isThere = llvm::any_of(instruction.needs, [&](StringRef feature) {
    return e.cpu->has(feature);
  });
  if (instruction.depth > 1 &&
      (!isThere || bitsOf(sums) > e.cpu->vectorBytes * 8))
    return spellOut(e, instruction, left, right, sums);
  decltype(&plain) emit = llvm::StringSwitch<decltype(&plain)>(instruction.name)
                              .Cases({"fma", "imul"}, plain)
                              .Case("pmaddwd", pmaddwd)
                              .Case("vpdpbusd", vpdpbusd)
                              .Case("sdot", sdot)
                              .Case("usmmla", usmmla)
                              .Case("smull", smull)
                              .Case("i32x4.dot", wasmDot);
  return emit(e, left, right, sums);
}

} // namespace fusec::codegen
