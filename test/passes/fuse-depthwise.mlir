// RUN: fusec-opt %s --fc-fuse --fc-fuse-depthwise | FileCheck %s

// CHECK-LABEL: @separable(
// CHECK: fc.fused
// CHECK-NEXT: ^bb0
// CHECK-NEXT: %[[D:.*]] = fc.conv {{.*}}groups = 16
// CHECK-NEXT: fc.conv %[[D]]
// CHECK-NOT: fc.fused
// CHECK: return
func.func @separable(%x: tensor<1x56x56x16xf32>) -> (tensor<1x56x56x32xf32>) {
  %taps = fc.constant dense<1.0> : tensor<3x3x1x16xf32>
  %w = fc.constant dense<1.0> : tensor<1x1x16x32xf32>
  %d = fc.conv %x, %taps {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 16}
      : (tensor<1x56x56x16xf32>, tensor<3x3x1x16xf32>) -> tensor<1x56x56x16xf32>
  %y = fc.conv %d, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x56x56x16xf32>, tensor<1x1x16x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// Four tiles would each compute every pixel.
// CHECK-LABEL: @wide(
// CHECK-COUNT-2: fc.fused
func.func @wide(%x: tensor<1x56x56x16xf32>) -> (tensor<1x56x56x512xf32>) {
  %taps = fc.constant dense<1.0> : tensor<3x3x1x16xf32>
  %w = fc.constant dense<1.0> : tensor<1x1x16x512xf32>
  %d = fc.conv %x, %taps {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 16}
      : (tensor<1x56x56x16xf32>, tensor<3x3x1x16xf32>) -> tensor<1x56x56x16xf32>
  %y = fc.conv %d, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x56x56x16xf32>, tensor<1x1x16x512xf32>) -> tensor<1x56x56x512xf32>
  return %y : tensor<1x56x56x512xf32>
}

// Its channels fill no vector.
// CHECK-LABEL: @odd_channels(
// CHECK-COUNT-2: fc.fused
func.func @odd_channels(%x: tensor<1x56x56x7xf32>) -> (tensor<1x56x56x32xf32>) {
  %taps = fc.constant dense<1.0> : tensor<3x3x1x7xf32>
  %w = fc.constant dense<1.0> : tensor<1x1x7x32xf32>
  %d = fc.conv %x, %taps {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 7}
      : (tensor<1x56x56x7xf32>, tensor<3x3x1x7xf32>) -> tensor<1x56x56x7xf32>
  %y = fc.conv %d, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x56x56x7xf32>, tensor<1x1x7x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// It must be stored anyway.
// CHECK-LABEL: @read_twice(
// CHECK-COUNT-2: fc.fused
func.func @read_twice(%x: tensor<1x56x56x16xf32>) -> (tensor<1x56x56x32xf32>, tensor<1x56x56x16xf32>) {
  %taps = fc.constant dense<1.0> : tensor<3x3x1x16xf32>
  %w = fc.constant dense<1.0> : tensor<1x1x16x32xf32>
  %d = fc.conv %x, %taps {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 16}
      : (tensor<1x56x56x16xf32>, tensor<3x3x1x16xf32>) -> tensor<1x56x56x16xf32>
  %y = fc.conv %d, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x56x56x16xf32>, tensor<1x1x16x32xf32>) -> tensor<1x56x56x32xf32>
  return %y, %d : tensor<1x56x56x32xf32>, tensor<1x56x56x16xf32>
}
