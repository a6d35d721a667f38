// The maps that the importer writes for QuantizeLinear and DequantizeLinear.
#pragma once

#include "fusec/Graph/Builder.h"

namespace fusec {

/// What a map that does nothing but quantize or dequantize reads.
struct Conversion {
  /// Empty unless `op`, which may be null, is a map of just a `ScalarOp`.
  template <typename ScalarOp>
  static std::optional<Conversion> of(Operation *op) {
    auto map = dyn_cast_if_present<MapOp>(op);
    if (!map || !isJust<ScalarOp>(map) ||
        shapeOf(map.getOperand(0)) != shapeOf(map.getResult(0)))
      return std::nullopt;
    return Conversion{map.getOperand(0), map.getOperand(1), map.getOperand(2)};
  }

  /// Whether `map` hands its inputs, in order, to one of `ScalarOps`.
  template <typename... ScalarOps> static bool isJust(MapOp map) {
    Operation &scalar = map.getBody().front();
    return isa<ScalarOps...>(scalar) &&
           llvm::equal(scalar.getOperands(), map.getBody().getArguments()) &&
           llvm::equal(scalar.getResults(), map.getYielded());
  }

  static constexpr double MostScale = 0x1p60;

  bool isPerTensor() const;
  /// Whether it is that, with a constant scale and zero point. The scale is
  /// then positive, and so far from the ends of `f32` that no step overflows.
  bool isFixed() const;

  /// The same conversion of `other`, which has the same rank unless the
  /// conversion is per tensor.
  Value quantize(GraphBuilder &builder, Value other) const;
  Value dequantize(GraphBuilder &builder, Value other) const;

  Value source, scale, zero;
};

inline std::optional<Conversion> dequantizing(Value value) {
  return Conversion::of<DequantizeOp>(value.getDefiningOp());
}

/// A constant that holds `value` everywhere.
Value filled(GraphBuilder &builder, ArrayRef<int64_t> shape, Type element,
             double value);

} // namespace fusec
