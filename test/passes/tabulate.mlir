// RUN: fusec-opt %s --fc-outline --fc-tabulate | FileCheck %s

// Entry 5 is exp((5 - 3) / 2) * 2 + 3.
// CHECK-LABEL: @costly(
// CHECK-NOT: math.exp
// CHECK: %[[R:.*]] = fc.lookup %{{.*}} [3, 4, 4, 5, 6, 8, 12,
// CHECK-NEXT: fc.yield %[[R]]
func.func @costly(%x: tensor<8xi8>) -> tensor<8xi8> {
  %y = fc.map(%x) : (tensor<8xi8>) -> tensor<8xi8> {
  ^bb0(%a: i8):
    %s = arith.constant 0.5 : f32
    %z = arith.constant 3 : i8
    %f = fc.dequantize %a, %s, %z : i8
    %g = math.exp %f : f32
    %r = fc.quantize %g, %s, %z : i8
    fc.yield %r : i8
  }
  return %y : tensor<8xi8>
}

// CHECK-LABEL: @cheap(
// CHECK-NOT: fc.lookup
// CHECK: fc.quantize
func.func @cheap(%x: tensor<8xi8>) -> tensor<8xi8> {
  %y = fc.map(%x) : (tensor<8xi8>) -> tensor<8xi8> {
  ^bb0(%a: i8):
    %s = arith.constant 0.5 : f32
    %z = arith.constant 3 : i8
    %f = fc.dequantize %a, %s, %z : i8
    %g = arith.mulf %f, %f : f32
    %r = fc.quantize %g, %s, %z : i8
    fc.yield %r : i8
  }
  return %y : tensor<8xi8>
}

// CHECK-LABEL: @two_inputs(
// CHECK-NOT: fc.lookup
// CHECK: fc.quantize
func.func @two_inputs(%x: tensor<8xi8>, %other: tensor<8xf32>) -> tensor<8xi8> {
  %y = fc.map(%x, %other) : (tensor<8xi8>, tensor<8xf32>) -> tensor<8xi8> {
  ^bb0(%a: i8, %b: f32):
    %s = arith.constant 0.5 : f32
    %z = arith.constant 3 : i8
    %f = fc.dequantize %a, %s, %z : i8
    %g = arith.divf %f, %b : f32
    %r = fc.quantize %g, %s, %z : i8
    fc.yield %r : i8
  }
  return %y : tensor<8xi8>
}
