// RUN: fusec-opt %s --fc-fuse --fc-lower-precision | FileCheck %s
// RUN: fusec-opt %s --fc-fuse --fc-lower-precision=bfloat=true | FileCheck %s --check-prefix=BFLOAT

// CHECK-LABEL: @two_layers(
// CHECK-SAME: tensor<2x4xf32>) -> tensor<2x4xf32>
// CHECK: fc.fused(%arg0) {fc.roundable = array<i64: 0>} : (tensor<2x4xf32>) -> tensor<2x4xf16>
// CHECK: fc.fused({{.*}} : (tensor<2x4xf16>, tensor<4x4xf16>, tensor<1x4xf32>) -> tensor<2x4xf16>
// CHECK: fc.contract {{.*}} : (tensor<2x4xf16>, tensor<4x4xf16>) -> tensor<2x4xf32>
// CHECK: fc.prelu {{.*}} : f32
// CHECK: fc.convert {{.*}} : (tensor<2x4xf32>) -> tensor<2x4xf16>
// CHECK: fc.fused({{.*}} : (tensor<2x4xf16>, tensor<4x4xf16>) -> tensor<2x4xf32>
// BFLOAT: fc.fused(%arg0) {fc.roundable = array<i64: 0>} : (tensor<2x4xf32>) -> tensor<2x4xbf16>
func.func @two_layers(%x: tensor<2x4xf32>) -> (tensor<2x4xf32>) {
  %w = fc.constant dense<1.0> : tensor<4x4xf32>
  %s = fc.constant dense<0.1> : tensor<1x4xf32>
  %m = fc.contract %x, %w
      : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
  %p = fc.map(%m, %s) {fc.roundable = array<i64: 0>}
      : (tensor<2x4xf32>, tensor<1x4xf32>) -> tensor<2x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  %y = fc.contract %p, %w
      : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @sum_of_squares(
// CHECK-NOT: f16
// CHECK: return
func.func @sum_of_squares(%x: tensor<2x4xf32>) -> (tensor<2x4xf32>) {
  %q = fc.map(%x, %x) : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.mulf %a, %b : f32
    fc.yield %r : f32
  }
  %s = fc.reduce add %q {axes = array<i64: 1>}
      : (tensor<2x4xf32>) -> tensor<2x1xf32>
  %y = fc.map(%x, %s) : (tensor<2x4xf32>, tensor<2x1xf32>) -> tensor<2x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.divf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<2x4xf32>
}

// The first result is a step within an operator, so the product that reads it stays f32.
// CHECK-LABEL: @a_step_as_a_factor(
// CHECK: fc.fused({{.*}} : (tensor<2x4xf16>, tensor<4x4xf16>) -> tensor<2x4xf32>
// CHECK: fc.fused({{.*}} : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
func.func @a_step_as_a_factor(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %w = fc.constant dense<1.0> : tensor<4x4xf32>
  %m = fc.contract %x, %w : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
  %y = fc.contract %m, %w : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @subnormal_weights(
// CHECK-NOT: f16
// CHECK: return
// BFLOAT-LABEL: @subnormal_weights(
// BFLOAT: (tensor<2x4xbf16>, tensor<4x4xbf16>) -> tensor<2x4xf32>
func.func @subnormal_weights(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %w = fc.constant dense<1.0e-6> : tensor<4x4xf32>
  %y = fc.contract %x, %w : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @positions(
// CHECK: fc.fused({{.*}} : (tensor<2x4xf16>, tensor<4x4xf16>) -> tensor<2x4xf32>
func.func @positions(%x: tensor<2x4xf32>, %table: tensor<9xf32>) -> tensor<8xf32> {
  %w = fc.constant dense<1.0> : tensor<4x4xf32>
  %m = fc.contract %x, %w {fc.roundable = array<i64: 0>}
      : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
  %flat = fc.reshape %m : (tensor<2x4xf32>) -> tensor<8xf32>
  %i = fc.map(%flat) : (tensor<8xf32>) -> tensor<8xi64> {
  ^bb0(%a: f32):
    %r = arith.fptosi %a : f32 to i64
    fc.yield %r : i64
  }
  %y = fc.gather %table, %i {axes = array<i64: -1>} : (tensor<9xf32>, tensor<8xi64>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
