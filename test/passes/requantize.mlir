// RUN: fusec-opt %s --fc-requantize | FileCheck %s

// CHECK-LABEL: @through_prelu(
// CHECK: fc.map(%arg1, %arg0)
// CHECK: %[[RATIO:.*]] = arith.constant 2.0
// CHECK: fc.dequantize %{{.*}}, %[[RATIO]],
// CHECK: fc.prelu
// CHECK: %[[ONE:.*]] = arith.constant 1.0
// CHECK: fc.quantize %{{.*}}, %[[ONE]],
func.func @through_prelu(%x: tensor<8xui8>, %slope: tensor<8xf32>) -> tensor<8xui8> {
  %s = fc.constant dense<0.5> : tensor<1xf32>
  %z = fc.constant dense<3> : tensor<1xui8>
  %t = fc.constant dense<0.25> : tensor<1xf32>
  %f = fc.map(%x, %s, %z) : (tensor<8xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %p = fc.map(%f, %slope) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  %y = fc.map(%p, %t, %z) : (tensor<8xf32>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xui8> {
  ^bb0(%a: f32, %b: f32, %c: i8):
    %r = fc.quantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : i8
  }
  return %y : tensor<8xui8>
}

// CHECK-LABEL: @behind_a_function(
// CHECK: math.exp
// CHECK: %[[INVERSE:.*]] = arith.constant 4.0
// CHECK: arith.mulf %{{.*}}, %[[INVERSE]]
func.func @behind_a_function(%x: tensor<8xui8>) -> tensor<8xui8> {
  %s = fc.constant dense<0.25> : tensor<1xf32>
  %z = fc.constant dense<3> : tensor<1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<8xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %e = fc.map(%f) : (tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%a: f32):
    %r = math.exp %a : f32
    fc.yield %r : f32
  }
  %y = fc.map(%e, %s, %z) : (tensor<8xf32>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xui8> {
  ^bb0(%a: f32, %b: f32, %c: i8):
    %r = fc.quantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : i8
  }
  return %y : tensor<8xui8>
}

// Pixels can lie on ties, so they keep their division.
// CHECK-LABEL: @input(
// CHECK: %[[SCALE:.*]] = fc.constant dense<5.0
// CHECK: fc.map(%arg0, %[[SCALE]],
func.func @input(%x: tensor<8xf32>) -> tensor<8xf32> {
  %s = fc.constant dense<0.5> : tensor<1xf32>
  %z = fc.constant dense<3> : tensor<1xui8>
  %q = fc.map(%x, %s, %z) : (tensor<8xf32>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xui8> {
  ^bb0(%a: f32, %b: f32, %c: i8):
    %r = fc.quantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : i8
  }
  %y = fc.map(%q, %s, %z) : (tensor<8xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  return %y : tensor<8xf32>
}
