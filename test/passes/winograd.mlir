// RUN: fusec-opt %s --fc-outline --fc-schedule | FileCheck %s
// RUN: fusec-opt %s --fc-outline --fc-schedule=winograd=false | FileCheck %s --check-prefix=OFF --implicit-check-not=winograd

// CHECK-LABEL: @large_map(
// CHECK: fc.constant {{.*}} : tensor<1x4x2304x16xf32>
// CHECK: #fc.winograd<size = 4,
// OFF: #fc.tiled<
func.func @large_map(%x: tensor<1x56x56x64xf32>) -> (tensor<1x56x56x64xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x64x64xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x64xf32>, tensor<3x3x64x64xf32>) -> tensor<1x56x56x64xf32>
  return %y : tensor<1x56x56x64xf32>
}

// Streaming four times the weights would cost more than it saves.
// CHECK-LABEL: @small_map(
// CHECK: #fc.winograd<size = 2,
func.func @small_map(%x: tensor<1x6x6x256xf32>) -> (tensor<1x6x6x256xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x256x256xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x6x6x256xf32>, tensor<3x3x256x256xf32>) -> tensor<1x6x6x256xf32>
  return %y : tensor<1x6x6x256xf32>
}

// CHECK-LABEL: @one_pixel(
// CHECK: #fc.tiled<
func.func @one_pixel(%x: tensor<1x1x1x128xf32>) -> (tensor<1x1x1x128xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x128x128xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x1x1x128xf32>, tensor<3x3x128x128xf32>) -> tensor<1x1x1x128xf32>
  return %y : tensor<1x1x1x128xf32>
}

// CHECK-LABEL: @three_channels(
// CHECK: #fc.tiled<
func.func @three_channels(%x: tensor<1x56x56x3xf32>) -> (tensor<1x56x56x64xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x3x64xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x3xf32>, tensor<3x3x3x64xf32>) -> tensor<1x56x56x64xf32>
  return %y : tensor<1x56x56x64xf32>
}

// CHECK-LABEL: @five_taps(
// CHECK: #fc.tiled<
func.func @five_taps(%x: tensor<1x56x56x32xf32>) -> (tensor<1x56x56x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<5x5x32x32xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<2, 2, 2, 2>, groups = 1}
      : (tensor<1x56x56x32xf32>, tensor<5x5x32x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// CHECK-LABEL: @dilated(
// CHECK: #fc.winograd<size = 4,
func.func @dilated(%x: tensor<1x56x56x32xf32>) -> (tensor<1x56x56x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x32x32xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 2, 2>, spreads = array<i64: 1, 1>, pads = #fc.dims<2, 2, 2, 2>, groups = 1}
      : (tensor<1x56x56x32xf32>, tensor<3x3x32x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// Most of each patch would lie outside the image.
// CHECK-LABEL: @dilated_past_the_edge(
// CHECK: #fc.tiled<
func.func @dilated_past_the_edge(%x: tensor<1x16x16x32xf32>) -> (tensor<1x16x16x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x32x32xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 16, 16>, spreads = array<i64: 1, 1>, pads = #fc.dims<16, 16, 16, 16>, groups = 1}
      : (tensor<1x16x16x32xf32>, tensor<3x3x32x32xf32>) -> tensor<1x16x16x32xf32>
  return %y : tensor<1x16x16x32xf32>
}

// CHECK-LABEL: @half(
// CHECK: fc.constant {{.*}} : tensor<1x4x2304x16xf32>
// CHECK: #fc.winograd<size = 4,
func.func @half(%x: tensor<1x56x56x64xf16>) -> (tensor<1x56x56x64xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x64x64xf16>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x64xf16>, tensor<3x3x64x64xf16>) -> tensor<1x56x56x64xf32>
  return %y : tensor<1x56x56x64xf32>
}

// One kernel packs them, and one transforms them.
// CHECK-LABEL: @weights_are_an_input(
// CHECK: #fc.loops<
// CHECK: #fc.blocked<{{.*}}depth = 9,
// CHECK: #fc.winograd<size = 4,
func.func @weights_are_an_input(%x: tensor<1x56x56x64xf32>, %w: tensor<3x3x64x64xf32>) -> (tensor<1x56x56x64xf32>) {
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x64xf32>, tensor<3x3x64x64xf32>) -> tensor<1x56x56x64xf32>
  return %y : tensor<1x56x56x64xf32>
}

// CHECK-LABEL: @transform_costs_too_much(
// CHECK-NOT: #fc.winograd
// CHECK: return
func.func @transform_costs_too_much(%x: tensor<1x4x4x256xf32>, %w: tensor<3x3x256x256xf32>) -> (tensor<1x4x4x256xf32>) {
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x4x4x256xf32>, tensor<3x3x256x256xf32>) -> tensor<1x4x4x256xf32>
  return %y : tensor<1x4x4x256xf32>
}
