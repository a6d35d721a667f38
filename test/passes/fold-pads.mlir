// RUN: fusec-opt %s --fc-fold-pads | FileCheck %s

// CHECK-LABEL: @zeros_into_conv(
// CHECK-NEXT: fc.conv %arg0
// CHECK-SAME: pads = #fc.dims<2, 3>
func.func @zeros_into_conv(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x11x4xf32>) {
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 0.0 : f32}
      : (tensor<1x8x4xf32>) -> tensor<1x11x4xf32>
  %y = fc.conv %p, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (tensor<1x11x4xf32>, tensor<3x4x4xf32>) -> tensor<1x11x4xf32>
  return %y : tensor<1x11x4xf32>
}

// CHECK-LABEL: @zeros_into_sum(
// CHECK-NEXT: fc.window add %arg0
// CHECK-SAME: pads = #fc.dims<1, 2>
func.func @zeros_into_sum(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x9x4xf32>) {
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 0.0 : f32}
      : (tensor<1x8x4xf32>) -> tensor<1x11x4xf32>
  %y = fc.window add %p {sizes = array<i64: 3>, strides = array<i64: 1>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x11x4xf32>) -> tensor<1x9x4xf32>
  return %y : tensor<1x9x4xf32>
}

// CHECK-LABEL: @minus_infinity_into_max(
// CHECK-NEXT: fc.window max %arg0
func.func @minus_infinity_into_max(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x9x4xf32>) {
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 0xFF800000 : f32}
      : (tensor<1x8x4xf32>) -> tensor<1x11x4xf32>
  %y = fc.window max %p {sizes = array<i64: 3>, strides = array<i64: 1>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x11x4xf32>) -> tensor<1x9x4xf32>
  return %y : tensor<1x9x4xf32>
}

// A zero can be the maximum; padding never is.
// CHECK-LABEL: @zeros_before_max(
// CHECK-NEXT: fc.view
func.func @zeros_before_max(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x9x4xf32>) {
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 0.0 : f32}
      : (tensor<1x8x4xf32>) -> tensor<1x11x4xf32>
  %y = fc.window max %p {sizes = array<i64: 3>, strides = array<i64: 1>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x11x4xf32>) -> tensor<1x9x4xf32>
  return %y : tensor<1x9x4xf32>
}

// CHECK-LABEL: @ones_before_conv(
// CHECK-NEXT: fc.view
func.func @ones_before_conv(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x9x4xf32>) {
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 1.0 : f32}
      : (tensor<1x8x4xf32>) -> tensor<1x11x4xf32>
  %y = fc.conv %p, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x11x4xf32>, tensor<3x4x4xf32>) -> tensor<1x9x4xf32>
  return %y : tensor<1x9x4xf32>
}

// CHECK-LABEL: @also_crops(
// CHECK-NEXT: fc.view
func.func @also_crops(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x5x4xf32>) {
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 0.0 : f32}
      : (tensor<1x8x4xf32>) -> tensor<1x7x4xf32>
  %y = fc.conv %p, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x7x4xf32>, tensor<3x4x4xf32>) -> tensor<1x5x4xf32>
  return %y : tensor<1x5x4xf32>
}

// CHECK-LABEL: @shifts_channels(
// CHECK-NEXT: fc.view
func.func @shifts_channels(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x9x4xf32>) {
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, -1>, steps = array<i64: 1, 1, 1>, fill = 0.0 : f32}
      : (tensor<1x8x4xf32>) -> tensor<1x11x4xf32>
  %y = fc.conv %p, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x11x4xf32>, tensor<3x4x4xf32>) -> tensor<1x9x4xf32>
  return %y : tensor<1x9x4xf32>
}

// The spread would move the zeros apart.
// CHECK-LABEL: @before_transposed_conv(
// CHECK-NEXT: fc.view
func.func @before_transposed_conv(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x19x4xf32>) {
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 0.0 : f32}
      : (tensor<1x8x4xf32>) -> tensor<1x11x4xf32>
  %y = fc.conv %p, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 2>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x11x4xf32>, tensor<3x4x4xf32>) -> tensor<1x19x4xf32>
  return %y : tensor<1x19x4xf32>
}

// CHECK-LABEL: @zero_point_into_conv(
// CHECK: fc.conv %arg0
// CHECK-SAME: pads = #fc.dims<1, 1>
func.func @zero_point_into_conv(%x: tensor<1x8x4xi8>, %w: tensor<3x4x4xi8>) -> tensor<1x8x4xi32> {
  %z = fc.constant dense<3> : tensor<i8>
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 3 : i8}
      : (tensor<1x8x4xi8>) -> tensor<1x10x4xi8>
  %y = fc.conv %p, %w, %z {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x10x4xi8>, tensor<3x4x4xi8>, tensor<i8>) -> tensor<1x8x4xi32>
  return %y : tensor<1x8x4xi32>
}

// CHECK-LABEL: @other_byte_before_conv(
// CHECK: fc.view
func.func @other_byte_before_conv(%x: tensor<1x8x4xi8>, %w: tensor<3x4x4xi8>) -> tensor<1x8x4xi32> {
  %z = fc.constant dense<3> : tensor<i8>
  %p = fc.view %x {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, -1, 0>, steps = array<i64: 1, 1, 1>, fill = 0 : i8}
      : (tensor<1x8x4xi8>) -> tensor<1x10x4xi8>
  %y = fc.conv %p, %w, %z {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x10x4xi8>, tensor<3x4x4xi8>, tensor<i8>) -> tensor<1x8x4xi32>
  return %y : tensor<1x8x4xi32>
}
