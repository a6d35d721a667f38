// RUN: fusec-opt %s --fc-quantize-products | FileCheck %s
// RUN: fusec-opt %s --fc-quantize-products=gpu | FileCheck %s --check-prefix=GPU --implicit-check-not=xi32

// CHECK-LABEL: @conv(
// CHECK: %[[SUMS:.*]] = fc.conv %arg0, {{.*}}approximate{{.*}}xi8>, tensor<ui8>) -> tensor<1x8x4xi32>
// CHECK: fc.map(%[[SUMS]],
// CHECK: fc.dequantize {{.*}} : i32
// GPU: fc.conv {{.*}}fc.not_integer = "a GPU is faster in floats"
func.func @conv(%x: tensor<1x8x4xui8>) -> tensor<1x8x4xf32> {
  %s = fc.constant dense<0.5> : tensor<1x1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1x1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<1x8x4xui8>, tensor<1x1x1xf32>, tensor<1x1x1xui8>) -> tensor<1x8x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %q = fc.constant dense<1> : tensor<3x4x4xi8>
  %t = fc.constant dense<0.25> : tensor<1x1x4xf32>
  %o = fc.constant dense<0> : tensor<1x1x4xi8>
  %w = fc.map(%q, %t, %o) : (tensor<3x4x4xi8>, tensor<1x1x4xf32>, tensor<1x1x4xi8>) -> tensor<3x4x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c : i8
    fc.yield %r : f32
  }
  %y = fc.conv %f, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (tensor<1x8x4xf32>, tensor<3x4x4xf32>) -> tensor<1x8x4xf32>
  return %y : tensor<1x8x4xf32>
}

// CHECK-LABEL: @weights_with_a_zero_point(
// CHECK: arith.subi {{.*}} : i16
// CHECK: fc.contract %arg0, {{.*}}tensor<8x4xi16>
func.func @weights_with_a_zero_point(%x: tensor<2x8xui8>) -> tensor<2x4xf32> {
  %s = fc.constant dense<0.5> : tensor<1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<2x8xui8>, tensor<1x1xf32>, tensor<1x1xui8>) -> tensor<2x8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %q = fc.constant dense<1> : tensor<8x4xi8>
  %t = fc.constant dense<0.25> : tensor<1x4xf32>
  %o = fc.constant dense<5> : tensor<1x4xi8>
  %w = fc.map(%q, %t, %o) : (tensor<8x4xi8>, tensor<1x4xf32>, tensor<1x4xi8>) -> tensor<8x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c : i8
    fc.yield %r : f32
  }
  %y = fc.contract %f, %w : (tensor<2x8xf32>, tensor<8x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @sum_pool(
// CHECK: fc.conv %arg0, {{.*}}groups = 4{{.*}} -> tensor<1x4x4xi32>
func.func @sum_pool(%x: tensor<1x8x4xui8>) -> tensor<1x4x4xf32> {
  %s = fc.constant dense<0.5> : tensor<1x1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1x1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<1x8x4xui8>, tensor<1x1x1xf32>, tensor<1x1x1xui8>) -> tensor<1x8x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %y = fc.window add %f {sizes = array<i64: 2>, strides = array<i64: 2>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x8x4xf32>) -> tensor<1x4x4xf32>
  return %y : tensor<1x4x4xf32>
}

// CHECK-LABEL: @weights_only(
// CHECK: fc.scaled_contract %arg0, {{.*}}block = 8{{.*}}"its input is not quantized"{{.*}}tensor<8x4xi8>
func.func @weights_only(%x: tensor<2x8xf32>) -> tensor<2x4xf32> {
  %q = fc.constant dense<1> : tensor<8x4xi8>
  %t = fc.constant dense<0.25> : tensor<1x4xf32>
  %o = fc.constant dense<0> : tensor<1x4xi8>
  %w = fc.map(%q, %t, %o) : (tensor<8x4xi8>, tensor<1x4xf32>, tensor<1x4xi8>) -> tensor<8x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c : i8
    fc.yield %r : f32
  }
  %y = fc.contract %x, %w : (tensor<2x8xf32>, tensor<8x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @scale_within_a_sum(
// CHECK: fc.scaled_contract {{.*}}block = 1 {{.*}}more than one scale for an output channel
func.func @scale_within_a_sum(%x: tensor<2x8xui8>) -> tensor<2x4xf32> {
  %s = fc.constant dense<0.5> : tensor<1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<2x8xui8>, tensor<1x1xf32>, tensor<1x1xui8>) -> tensor<2x8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %q = fc.constant dense<1> : tensor<8x4xi8>
  %t = fc.constant dense<0.25> : tensor<8x1xf32>
  %o = fc.constant dense<0> : tensor<8x1xi8>
  %w = fc.map(%q, %t, %o) : (tensor<8x4xi8>, tensor<8x1xf32>, tensor<8x1xi8>) -> tensor<8x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c : i8
    fc.yield %r : f32
  }
  %y = fc.contract %f, %w : (tensor<2x8xf32>, tensor<8x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @too_deep(
// CHECK: "its sums could overflow 32 bits"
func.func @too_deep(%x: tensor<2x40000xui8>) -> tensor<2x4xf32> {
  %s = fc.constant dense<0.5> : tensor<1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<2x40000xui8>, tensor<1x1xf32>, tensor<1x1xui8>) -> tensor<2x40000xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %q = fc.constant dense<1> : tensor<40000x4xi8>
  %t = fc.constant dense<0.25> : tensor<1x4xf32>
  %o = fc.constant dense<0> : tensor<1x4xi8>
  %w = fc.map(%q, %t, %o) : (tensor<40000x4xi8>, tensor<1x4xf32>, tensor<1x4xi8>) -> tensor<40000x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c : i8
    fc.yield %r : f32
  }
  %y = fc.contract %f, %w : (tensor<2x40000xf32>, tensor<40000x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @float_weights(
// CHECK: fc.contract {{.*}}"its weights are not quantized constants"
func.func @float_weights(%x: tensor<2x8xui8>, %w: tensor<8x4xf32>) -> tensor<2x4xf32> {
  %s = fc.constant dense<0.5> : tensor<1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<2x8xui8>, tensor<1x1xf32>, tensor<1x1xui8>) -> tensor<2x8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %y = fc.contract %f, %w : (tensor<2x8xf32>, tensor<8x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
