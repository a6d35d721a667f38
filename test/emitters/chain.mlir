// RUN: fusec-opt %s --fc-fuse --fc-schedule --fc-chain --fc-share-work --fc-plan-memory \
// RUN:   | fusec-emit x86-64-v3 | FileCheck %s

// One kernel, whose first stage stores into scratch, its fourth argument.
// CHECK-LABEL: @conv_0(
// CHECK: llvm.getelementptr %arg3
// CHECK: vector.fma
// CHECK: llvm.store
// CHECK: vector.fma
// CHECK: math.absf
// CHECK: llvm.store
// CHECK-NOT: @conv_1
func.func @main(%x: tensor<1x256x32x8xf32>) -> tensor<1x256x32x8xf32> {
  %d = fc.constant dense<1.0> : tensor<3x3x1x8xf32>
  %w = fc.constant dense<1.0> : tensor<1x1x8x8xf32>
  %m = fc.conv %x, %d {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 8}
      : (tensor<1x256x32x8xf32>, tensor<3x3x1x8xf32>) -> tensor<1x256x32x8xf32>
  %sums = fc.conv %m, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x256x32x8xf32>, tensor<1x1x8x8xf32>) -> tensor<1x256x32x8xf32>
  %y = fc.map(%sums) : (tensor<1x256x32x8xf32>) -> tensor<1x256x32x8xf32> {
  ^bb0(%a: f32):
    %r = math.absf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x256x32x8xf32>
}
