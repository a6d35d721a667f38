// RUN: fusec-opt %s --fc-expand-quantization | FileCheck %s --implicit-check-not=quantize

// CHECK-LABEL: @to_bytes(
// CHECK: arith.divf
// CHECK-COUNT-2: arith.select
// CHECK: arith.bitcast
// CHECK: arith.trunci
func.func @to_bytes(%x: tensor<8xf32>) -> tensor<8xi8> {
  %y = fc.map(%x) : (tensor<8xf32>) -> tensor<8xi8> {
  ^bb0(%a: f32):
    %s = arith.constant 0.5 : f32
    %z = arith.constant 3 : i8
    %r = fc.quantize %a, %s, %z : i8
    fc.yield %r : i8
  }
  return %y : tensor<8xi8>
}

// CHECK-LABEL: @from_bytes(
// CHECK: arith.extui
// CHECK: arith.sitofp
// CHECK: arith.mulf
func.func @from_bytes(%x: tensor<8xi8>) -> tensor<8xf32> {
  %y = fc.map(%x) : (tensor<8xi8>) -> tensor<8xf32> {
  ^bb0(%a: i8):
    %s = arith.constant 0.5 : f32
    %z = arith.constant 3 : i8
    %r = fc.dequantize %a, %s, %z {is_unsigned} : i8
    fc.yield %r : f32
  }
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @there_and_back(
// CHECK-COUNT-2: arith.select
// CHECK-NOT: arith.trunci
// CHECK: arith.mulf
func.func @there_and_back(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = fc.map(%x) : (tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%a: f32):
    %s = arith.constant 0.5 : f32
    %z = arith.constant 3 : i8
    %q = fc.quantize %a, %s, %z : i8
    %r = fc.dequantize %q, %s, %z : i8
    fc.yield %r : f32
  }
  return %y : tensor<8xf32>
}
