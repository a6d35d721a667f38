// RUN: fusec-opt %s --fc-fuse --fc-lower-precision --fc-pad-channels | FileCheck %s

// CHECK-LABEL: @colours(
// CHECK: fc.fused(%arg0) {{.*}} -> tensor<1x8x8x8xf16>
// CHECK: fc.view {{.*}}fill = 0.0
// CHECK: fc.fused
// CHECK-NEXT: ^bb0
// CHECK-NEXT: fc.conv {{.*}}(tensor<1x8x8x8xf16>, tensor<3x3x8x16xf16>)
func.func @colours(%x: tensor<1x3x8x8xf32>) -> tensor<1x6x6x16xf32> {
  %w = fc.constant dense<1.0> : tensor<3x3x3x16xf32>
  %t = fc.view %x {axes = array<i64: 0, 2, 3, 1>, starts = #fc.dims<0, 0, 0, 0>, steps = array<i64: 1, 1, 1, 1>} : (tensor<1x3x8x8xf32>) -> tensor<1x8x8x3xf32>
  %y = fc.conv %t, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x16xf32>) -> tensor<1x6x6x16xf32>
  return %y : tensor<1x6x6x16xf32>
}

// Padding one channel would make eight times the work.
// CHECK-LABEL: @gray(
// CHECK: fc.conv {{.*}}(tensor<1x8x8x1xf16>, tensor<3x3x1x16xf16>)
func.func @gray(%x: tensor<1x1x8x8xf32>) -> tensor<1x6x6x16xf32> {
  %w = fc.constant dense<1.0> : tensor<3x3x1x16xf32>
  %t = fc.view %x {axes = array<i64: 0, 2, 3, 1>, starts = #fc.dims<0, 0, 0, 0>, steps = array<i64: 1, 1, 1, 1>} : (tensor<1x1x8x8xf32>) -> tensor<1x8x8x1xf32>
  %y = fc.conv %t, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x8x8x1xf32>, tensor<3x3x1x16xf32>) -> tensor<1x6x6x16xf32>
  return %y : tensor<1x6x6x16xf32>
}
