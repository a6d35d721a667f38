// The code of each of a CPU's multiply instructions.
#include "Tile.h"

#include "llvm/ADT/StringSwitch.h"

namespace fusec::codegen {
namespace {

/// Calls an intrinsic whose result is like `sums`.
Value call(Emitter &e, const Twine &name, Value sums, ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(
             e, sums.getType(), e.getStringAttr("llvm." + name), arguments)
      .getResult(0);
}

int64_t bitsOf(Value sums) { return widthOf(sums) * 32; }

Value plain(Emitter &e, Value left, Value right, Value sums) {
  return e.multiplyAdd(left, right, sums);
}

Value pmaddwd(Emitter &e, Value left, Value right, Value sums) {
  StringRef name = bitsOf(sums) == 128   ? "x86.sse2.pmadd.wd"
                   : bitsOf(sums) == 256 ? "x86.avx2.pmadd.wd"
                                         : "x86.avx512.pmaddw.d.512";
  return e.add(sums, call(e, name, sums, {left, right}));
}

/// The 256-bit form is also AVX-VNNI's.
Value vpdpbusd(Emitter &e, Value left, Value right, Value sums) {
  return call(e, "x86.avx512.vpdpbusd." + Twine(bitsOf(sums)), sums,
              {sums, left, right});
}

Value sdot(Emitter &e, Value left, Value right, Value sums) {
  return call(e, "aarch64.neon.sdot", sums, {sums, right, left});
}

Value usmmla(Emitter &e, Value left, Value right, Value sums) {
  return call(e, "aarch64.neon.usmmla", sums, {sums, left, right});
}

/// A product of two bytes fits 16 bits, and `sadalp` adds pairs of those in 32.
Value smull(Emitter &e, Value left, Value right, Value sums) {
  Type halves = e.widen(e.getI16Type(), widthOf(left));
  Value wide = arith::ExtSIOp::create(e, halves, left);
  Value products =
      arith::MulIOp::create(e, wide, arith::ExtSIOp::create(e, halves, right));
  return e.add(sums, call(e, "aarch64.neon.saddlp", sums, products));
}

Value wasmDot(Emitter &e, Value left, Value right, Value sums) {
  return e.add(sums, call(e, "wasm.dot", sums, {left, right}));
}

} // namespace

Value multiplyAdd(Emitter &e, const Instruction &instruction, Value left,
                  Value right, Value sums) {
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
