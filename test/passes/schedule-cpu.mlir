// RUN: fusec-opt %s --fc-outline --fc-schedule-cpu=cpu=x86-64-v3 | FileCheck %s
// RUN: fusec-opt %s --fc-outline --fc-schedule-cpu=cpu=x86-64-v4 | FileCheck %s --check-prefix=WIDE
// RUN: fusec-opt %s --fc-outline --fc-schedule-cpu=cpu=armv8-a | FileCheck %s --check-prefix=NEON

// CHECK-LABEL: @dense(
// CHECK: fc.constant {{.*}} : tensor<1x4x64x16xf32>
// CHECK: <tiled, lanes = 8, rows = 6, columns = 2
// CHECK: fc.unpack
// WIDE: <tiled, lanes = 16, rows = {{[67]}}, columns = 4
// NEON: <tiled, lanes = 4
func.func @dense(%x: tensor<1x56x56x64xf32>) -> (tensor<1x56x56x64xf32>) {
  %w = fc.constant dense<1.0> : tensor<1x1x64x64xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x56x56x64xf32>, tensor<1x1x64x64xf32>) -> tensor<1x56x56x64xf32>
  return %y : tensor<1x56x56x64xf32>
}

// CHECK-LABEL: @one_output(
// CHECK: fc.constant {{.*}} : tensor<1x9x64xf32>
// CHECK: <narrow, lanes = 8
func.func @one_output(%x: tensor<1x56x56x60xf32>) -> (tensor<1x56x56x1xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x60x1xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x60xf32>, tensor<3x3x60x1xf32>) -> tensor<1x56x56x1xf32>
  return %y : tensor<1x56x56x1xf32>
}

// CHECK-LABEL: @depthwise(
// CHECK: <sliding, lanes = 8, rows = 6
// CHECK-NOT: fc.unpack
func.func @depthwise(%x: tensor<1x56x56x32xf32>) -> (tensor<1x56x56x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 32}
      : (tensor<1x56x56x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// CHECK-LABEL: @transposed_depthwise(
// CHECK: <sliding, lanes = 8>
func.func @transposed_depthwise(%x: tensor<1x28x28x32xf32>) -> (tensor<1x56x56x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 2, 2>, pads = #fc.dims<1, 1, 2, 2>, groups = 32}
      : (tensor<1x28x28x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// Double precision has no tiles.
// CHECK-LABEL: @double(
// CHECK: <loops, lanes = 1>
func.func @double(%x: tensor<1x56x56x8xf64>) -> (tensor<1x56x56x8xf64>) {
  %w = fc.constant dense<1.0> : tensor<3x3x8x8xf64>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x8xf64>, tensor<3x3x8x8xf64>) -> tensor<1x56x56x8xf64>
  return %y : tensor<1x56x56x8xf64>
}

// CHECK-LABEL: @double_product(
// CHECK: <loops, lanes = 8>
func.func @double_product(%x: tensor<60x32xf64>, %w: tensor<32x64xf64>) -> tensor<60x64xf64> {
  %y = fc.contract %x, %w : (tensor<60x32xf64>, tensor<32x64xf64>) -> tensor<60x64xf64>
  return %y : tensor<60x64xf64>
}

// CHECK-LABEL: @half(
// CHECK: fc.constant {{.*}} : tensor<1x4x32x16xf16>
// CHECK: <tiled,
func.func @half(%x: tensor<60x32xf16>) -> (tensor<60x64xf16>) {
  %w = fc.constant dense<1.0> : tensor<32x64xf16>
  %y = fc.contract %x, %w
      : (tensor<60x32xf16>, tensor<32x64xf16>) -> tensor<60x64xf16>
  return %y : tensor<60x64xf16>
}

// A kernel packs them on each run.
// CHECK-LABEL: @weights_are_an_input(
// CHECK: %[[COPY:.*]] = fc.fused({{.*}}<loops
// CHECK: %[[PACKED:.*]] = fc.reshape %[[COPY]]
// CHECK: fc.fused(%arg0, %[[PACKED]]){{.*}}<tiled
func.func @weights_are_an_input(%x: tensor<1x60x32xf32>, %w: tensor<1x32x64xf32>) -> (tensor<1x60x64xf32>) {
  %y = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x60x32xf32>, tensor<1x32x64xf32>) -> tensor<1x60x64xf32>
  return %y : tensor<1x60x64xf32>
}

// CHECK-LABEL: @filter_gradient(
// CHECK-NEXT: fc.fused(%arg0, %arg1){{.*}}<tiled, lanes = 8, rows = 6, columns = 2, {{.*}}depth =
// CHECK-NOT: fc.unpack
func.func @filter_gradient(%x: tensor<?x14x14x64xf32, #fc.dims<N>>, %dy: tensor<?x14x14x64xf32, #fc.dims<N>>) -> (tensor<3x3x64x64xf32>) {
  %dw = fc.correlate %x, %dy {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<?x14x14x64xf32, #fc.dims<N>>, tensor<?x14x14x64xf32, #fc.dims<N>>) -> tensor<3x3x64x64xf32>
  return %dw : tensor<3x3x64x64xf32>
}

// CHECK-LABEL: @depthwise_filter_gradient(
// CHECK: <sliding, lanes = 8, columns = 4>
func.func @depthwise_filter_gradient(%x: tensor<2x14x14x64xf32>, %dy: tensor<2x14x14x64xf32>) -> (tensor<3x3x1x64xf32>) {
  %dw = fc.correlate %x, %dy {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 64}
      : (tensor<2x14x14x64xf32>, tensor<2x14x14x64xf32>) -> tensor<3x3x1x64xf32>
  return %dw : tensor<3x3x1x64xf32>
}

// CHECK-LABEL: @one_row(
// CHECK: <tiled, lanes = 8, columns = 8
func.func @one_row(%x: tensor<1x64xf32>) -> (tensor<1x128xf32>) {
  %w = fc.constant dense<1.0> : tensor<64x128xf32>
  %y = fc.contract %x, %w
      : (tensor<1x64xf32>, tensor<64x128xf32>) -> tensor<1x128xf32>
  return %y : tensor<1x128xf32>
}

// CHECK-LABEL: @reduction_along_lanes(
// CHECK: <loops, lanes = 8
func.func @reduction_along_lanes(%x: tensor<4x64xf32>) -> (tensor<4x1xf32>) {
  %y = fc.reduce add %x {axes = array<i64: 1>}
      : (tensor<4x64xf32>) -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}
