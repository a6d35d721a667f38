// Half precision on a CPU that lacks it: conversions become integer arithmetic.
// No step involves a subnormal `f32`, since kernels run with those flushed.
#include "Expansions.h"

#include "fusec/Target/Cpu.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <bit>

namespace fusec::codegen {
namespace {

/// The mantissa bits that `f16` lacks, and the difference of the two biases.
constexpr uint32_t Dropped = 13, Rebias = (127 - 15) << 23;
constexpr uint32_t HalfSign = 0x8000, HalfInfinity = 0x7c00, HalfNan = 0x7e00,
                   HalfLeastNormal = 0x400;
constexpr uint32_t bitsOf(float value) {
  return std::bit_cast<uint32_t>(value);
}

/// Builds, before a conversion, on values of its shape.
class Converter : ImplicitLocOpBuilder {
public:
  explicit Converter(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op),
        vector(dyn_cast<VectorType>(op->getResult(0).getType())) {}

  Value widen(Value half) {
    Value bits = as<arith::ExtUIOp>(getI32Type(), view(getI16Type(), half));
    Value size = with<arith::AndIOp>(bits, HalfSign - 1);
    Value normal =
        with<arith::AddIOp>(with<arith::ShLIOp>(size, Dropped), Rebias);
    Value special = with<arith::OrIOp>(normal, bitsOf(INFINITY));
    Value real = as<arith::SIToFPOp>(getF32Type(), size);
    Value tiny = withReal<arith::MulFOp>(real, 0x1p-24F);
    Value wide = ifBelow(size, HalfInfinity, normal, special);
    wide = ifBelow(size, HalfLeastNormal, tiny, wide);
    Value sign = with<arith::ShLIOp>(with<arith::AndIOp>(bits, HalfSign), 16);
    return view(getF32Type(), arith::OrIOp::create(*this, wide, sign));
  }

  /// To the nearest, and between two to the even one.
  Value narrow(Value single) {
    Value bits = view(getI32Type(), single);
    Value size = with<arith::AndIOp>(bits, INT32_MAX);
    Value normal = rounded(with<arith::SubIOp>(size, Rebias), Dropped);
    // The last place of 0.5 is the least f16, so the addition rounds.
    Value tiny = with<arith::SubIOp>(
        withReal<arith::AddFOp>(view(getF32Type(), size), 0.5F), bitsOf(0.5F));
    Value infinity = constant(HalfInfinity);
    Value half =
        ifBelow(size, bitsOf(INFINITY) + 1, infinity, constant(HalfNan));
    half = ifBelow(size, bitsOf(0x1p16F), normal, half);
    half = ifBelow(size, bitsOf(0x1p-14F), tiny, half);
    Value sign = with<arith::AndIOp>(with<arith::ShRUIOp>(bits, 16), HalfSign);
    half = arith::OrIOp::create(*this, half, sign);
    return view(getF16Type(), as<arith::TruncIOp>(getI16Type(), half));
  }

private:
  /// Drops `count` bits. A carry runs on into the exponent, as it should.
  Value rounded(Value bits, uint32_t count) {
    Value odd = with<arith::AndIOp>(with<arith::ShRUIOp>(bits, count), 1);
    Value nudged = with<arith::AddIOp>(arith::AddIOp::create(*this, bits, odd),
                                       (1U << (count - 1)) - 1);
    return with<arith::ShRUIOp>(nudged, count);
  }

  Value constant(uint32_t bits) {
    TypedAttr value = getI32IntegerAttr(int32_t(bits));
    if (vector)
      value =
          DenseElementsAttr::get(vector.clone(getI32Type()), Attribute(value));
    return arith::ConstantOp::create(*this, value);
  }

  template <typename Op> Value as(Type scalar, Value value) {
    return Op::create(*this, vector ? vector.clone(scalar) : scalar, value);
  }
  Value view(Type scalar, Value value) {
    return as<arith::BitcastOp>(scalar, value);
  }
  template <typename Op> Value with(Value bits, uint32_t other) {
    return Op::create(*this, bits, constant(other));
  }
  /// Gives the result's bits.
  template <typename Op> Value withReal(Value real, float other) {
    return view(
        getI32Type(),
        Op::create(*this, real, view(getF32Type(), constant(bitsOf(other)))));
  }
  Value ifBelow(Value size, uint32_t bound, Value then, Value otherwise) {
    Value test = arith::CmpIOp::create(*this, arith::CmpIPredicate::slt, size,
                                       constant(bound));
    return arith::SelectOp::create(*this, test, then, otherwise);
  }

  VectorType vector;
};

/// LLVM would move comparisons and selections before the widening, where every
/// mask then has to be narrowed.
void keepWide(arith::ExtFOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op->getNextNode());
  auto fence = LLVM::CallIntrinsicOp::create(
      builder, op.getType(), builder.getStringAttr("llvm.arithmetic.fence"),
      op.getResult());
  op.getResult().replaceAllUsesExcept(fence.getResult(0), fence);
}

} // namespace

void emulateHalves(ModuleOp module, const Cpu &cpu) {
  // MLIR's own patterns have converted bf16.
  auto isEmulated = [&](Value value) {
    return getElementTypeOrSelf(value).isF16() && !cpu.convertsHalves();
  };
  module.walk([&](Operation *op) {
    Value converted;
    if (isa<arith::ExtFOp>(op) && isEmulated(op->getOperand(0)))
      converted = Converter(op).widen(op->getOperand(0));
    else if (isa<arith::TruncFOp>(op) && isEmulated(op->getResult(0)))
      converted = Converter(op).narrow(op->getOperand(0));
    else
      return;
    op->getResult(0).replaceAllUsesWith(converted);
    op->erase();
  });
  module.walk([](arith::ExtFOp op) {
    if (getElementTypeOrSelf(op.getIn()).isF16())
      keepWide(op);
  });

  // What is left only moves them.
  Type bits = IntegerType::get(module.getContext(), 16);
  auto retype = [&](Value value) {
    if (!isEmulated(value) && !getElementTypeOrSelf(value).isBF16())
      return;
    auto vector = dyn_cast<VectorType>(value.getType());
    value.setType(vector ? vector.clone(bits) : bits);
    auto constant = value.getDefiningOp<arith::ConstantOp>();
    if (!constant)
      return;
    if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
      constant.setValueAttr(
          IntegerAttr::get(bits, real.getValue().bitcastToAPInt()));
    else
      constant.setValueAttr(
          cast<DenseElementsAttr>(constant.getValue()).bitcast(bits));
  };
  module.walk([&](Block *block) {
    llvm::for_each(block->getArguments(), retype);
    for (Operation &op : *block)
      llvm::for_each(op.getResults(), retype);
  });
}

} // namespace fusec::codegen
