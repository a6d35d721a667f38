// RUN: fusec-opt %s --fc-fuse=scatters=false --fc-outline | FileCheck %s
// RUN: fusec-opt %s --fc-fuse --fc-outline | FileCheck %s --check-prefix=GPU

// CHECK-LABEL: @large(
// CHECK-COUNT-2: fc.fused
// GPU-LABEL: @large(
// GPU-NEXT: fc.fused
// GPU-NOT: fc.fused
// GPU: return
func.func @large(%x: tensor<1x4096x8xf32>, %w: tensor<1x8x64xf32>) -> tensor<1x64x4096xf32> {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x4096x8xf32>, tensor<1x8x64xf32>) -> tensor<1x4096x64xf32>
  %y = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x4096x64xf32>) -> tensor<1x64x4096xf32>
  return %y : tensor<1x64x4096xf32>
}

// CHECK-LABEL: @small(
// CHECK-NEXT: fc.fused
// CHECK-NOT: fc.fused
func.func @small(%x: tensor<1x16x8xf32>, %w: tensor<1x8x64xf32>) -> tensor<1x64x16xf32> {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x16x8xf32>, tensor<1x8x64xf32>) -> tensor<1x16x64xf32>
  %y = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x16x64xf32>) -> tensor<1x64x16xf32>
  return %y : tensor<1x64x16xf32>
}
