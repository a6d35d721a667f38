// RUN: fusec-opt %s --split-input-file --verify-diagnostics --fc-gradient | FileCheck %s
// RUN: fusec-opt %s --split-input-file --verify-diagnostics --fc-gradient --fc-gradient | FileCheck %s --check-prefix=TWICE

// One map gives both gradients, and the slope's terms stay in f32.
// CHECK-LABEL: @prelu(
// CHECK-SAME: %arg2: tensor<8x4xf16> {fc.name = "grad_y"}
// CHECK-SAME: {fc.name = "y"}, {{.*}} {fc.name = "grad_x"}, {{.*}} {fc.name = "grad_slope"}
// CHECK: %[[BOTH:.*]]:2 = fc.map(%arg0, %arg1, %arg2) {{.*}} -> (tensor<8x4xf16>, tensor<8x4xf32>)
// CHECK: arith.cmpf olt
// CHECK: fc.reduce add %[[BOTH]]#1 {axes = array<i64: 0>}
// CHECK: arith.truncf
// TWICE-LABEL: @prelu(
// TWICE-SAME: {fc.name = "grad2_y"}, {{.*}} {fc.name = "grad2_grad_x"}, {{.*}} {fc.name = "grad2_grad_slope"}) ->
// TWICE-SAME: {fc.name = "grad2_x"}, {{.*}} {fc.name = "grad2_slope"}, {{.*}} {fc.name = "grad2_grad_y"})
func.func @prelu(%x: tensor<8x4xf16> {fc.name = "x"}, %slope: tensor<1x4xf16> {fc.name = "slope"}) -> (tensor<8x4xf16> {fc.name = "y"}) {
  %y = fc.map(%x, %slope) : (tensor<8x4xf16>, tensor<1x4xf16>) -> tensor<8x4xf16> {
  ^bb0(%v: f16, %a: f16):
    %p = fc.prelu %v, %a : f16
    fc.yield %p : f16
  }
  return %y : tensor<8x4xf16>
}

// -----

// A sum passes its gradient on without a map.
// CHECK-LABEL: @bias(
// CHECK: fc.yield
// CHECK-NOT: fc.map
// CHECK: %[[SUM:.*]] = fc.reduce add %arg2
// CHECK: return %{{.*}}, %arg2, %[[SUM]]
func.func @bias(%x: tensor<8x4xf32>, %bias: tensor<1x4xf32>) -> tensor<8x4xf32> {
  %y = fc.map(%x, %bias) : (tensor<8x4xf32>, tensor<1x4xf32>) -> tensor<8x4xf32> {
  ^bb0(%v: f32, %b: f32):
    %s = arith.addf %v, %b : f32
    fc.yield %s : f32
  }
  return %y : tensor<8x4xf32>
}

// -----

// The stride becomes a spread, and the pixel that no window reached is padding.
// CHECK-LABEL: @strided_conv(
// CHECK: fc.conv %arg2
// CHECK-SAME: pads = #fc.dims<1, 2>, spreads = array<i64: 2>, strides = array<i64: 1>
// CHECK: fc.correlate %arg0, %arg2
func.func @strided_conv(%x: tensor<1x8x4xf32>, %w: tensor<3x4x6xf32>) -> tensor<1x4x6xf32> {
  %y = fc.conv %x, %w {strides = array<i64: 2>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (tensor<1x8x4xf32>, tensor<3x4x6xf32>) -> tensor<1x4x6xf32>
  return %y : tensor<1x4x6xf32>
}

// -----

// An op needs no rule where no gradient passes through it.
// CHECK-LABEL: @integers(
// CHECK-SAME: %arg1: tensor<4xi32> {fc.name = "1"}, %arg2: tensor<4xf32> {fc.name = "grad_0"}) ->
func.func @integers(%x: tensor<4xf32>, %n: tensor<4xi32>) -> (tensor<4xf32>, tensor<1xi32>) {
  %y = fc.reduce mul %n {axes = array<i64: 0>} : (tensor<4xi32>) -> tensor<1xi32>
  return %x, %y : tensor<4xf32>, tensor<1xi32>
}

// -----

// expected-error @below {{there is no gradient rule for ReduceProd 'volume'}}
func.func @no_rule(%x: tensor<4xf32>) -> tensor<1xf32> {
  %y = fc.reduce mul %x {axes = array<i64: 0>} : (tensor<4xf32>) -> tensor<1xf32> loc("ReduceProd 'volume'")
  return %y : tensor<1xf32>
}
