// Tables of 256 bytes.
#include "Scalars.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {

/// With AVX-512 the table fits four registers, as words of four entries.
static Value lookUpInRegisters(Emitter &e, Value bytes,
                               ArrayRef<int8_t> table) {
  constexpr int64_t Lanes = 16;
  auto words = VectorType::get({Lanes}, e.getI32Type());
  auto number = [&](int32_t value) {
    return e.constant(e.getI32IntegerAttr(value), Lanes);
  };
  auto quarter = [&](size_t which) -> Value {
    ArrayRef<int8_t> entries = table.slice(which * 4 * Lanes, 4 * Lanes);
    auto all = DenseElementsAttr::get(
        VectorType::get({4 * Lanes}, e.getI8Type()), entries);
    return vector::BitCastOp::create(e, words,
                                     arith::ConstantOp::create(e, all));
  };
  Value index = arith::ExtUIOp::create(e, words, bytes);
  Value place = arith::ShRUIOp::create(e, index, number(2));
  auto half = [&](size_t which) {
    return e.intrinsic("x86.avx512.vpermi2var.d.512", words,
                       {quarter(2 * which), place, quarter(2 * which + 1)});
  };
  Value low = half(0), high = half(1);
  Value isHigh =
      arith::CmpIOp::create(e, arith::CmpIPredicate::sge, index, number(128));
  Value word = arith::SelectOp::create(e, isHigh, high, low);
  // A rotation takes its count modulo 32.
  Value count = arith::ShLIOp::create(e, index, number(3));
  return arith::TruncIOp::create(e, bytes.getType(),
                                 LLVM::FshrOp::create(e, word, word, count));
}

Value lookUp(Emitter &e, Value bytes, ArrayRef<int8_t> table) {
  int64_t width = widthOf(bytes);
  if (width == 16 && e.cpu->has("avx512f"))
    return lookUpInRegisters(e, bytes, table);

  // In general registers, whose units the vector code around it leaves idle.
  Pointer entries = e.constantBytes(table);
  int64_t together = std::min<int64_t>(width, 8);
  Type word = e.getIntegerType(8 * together);
  Value words =
      LLVM::BitcastOp::create(e, e.widen(word, width / together), bytes);
  Values results;
  for (int64_t part : llvm::seq(width / together)) {
    Value indices = e.lane(words, part),
          &found = results.emplace_back(e.zero(word, 1));
    for (int64_t lane : llvm::seq(together)) {
      Value shift = e.constant(e.getIntegerAttr(word, 8 * lane));
      Value index = e.createOrFold<arith::TruncIOp>(
          e.getI8Type(), arith::ShRUIOp::create(e, indices, shift));
      Value entry = e.load(
          entries + e.index(arith::ExtUIOp::create(e, e.indexType(), index)));
      entry = e.extend(entry, word, /*isUnsigned=*/true);
      found = arith::OrIOp::create(e, found,
                                   arith::ShLIOp::create(e, entry, shift));
    }
  }
  return LLVM::BitcastOp::create(e, bytes.getType(), e.vectorOf(results));
}

} // namespace fusec::codegen
