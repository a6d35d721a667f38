// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=x86-64-v3 | FileCheck %s
// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=x86-64-v4 | FileCheck %s --check-prefix=WIDE
// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=armv8-a | FileCheck %s --check-prefix=NEON

// CHECK-LABEL: @dense(
// CHECK: fc.constant {{.*}} : tensor<1x4x64x16xf32>
// CHECK: #fc.matmul<tile = <instruction = "fma", lanes = 8, rows = 6, columns = 2
// CHECK: fc.unpack {{.*}}#fc.packing<width = 16>
// WIDE: #fc.matmul<{{.*}}lanes = 16, rows = {{[67]}}, columns = 4
// NEON: #fc.matmul<{{.*}}lanes = 4
func.func @dense(%x: tensor<1x56x56x64xf32>) -> (tensor<1x56x56x64xf32>) {
  %w = fc.constant dense<1.0> : tensor<1x1x64x64xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x56x56x64xf32>, tensor<1x1x64x64xf32>) -> tensor<1x56x56x64xf32>
  return %y : tensor<1x56x56x64xf32>
}

// CHECK-LABEL: @one_output(
// CHECK: fc.constant {{.*}} : tensor<1x1x576x1xf32>
// CHECK: #fc.tiled<{{.*}}narrow = true
// CHECK: #fc.packing<width = 1, channel_unit = 8>
func.func @one_output(%x: tensor<1x56x56x60xf32>) -> (tensor<1x56x56x1xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x60x1xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x60xf32>, tensor<3x3x60x1xf32>) -> tensor<1x56x56x1xf32>
  return %y : tensor<1x56x56x1xf32>
}

// CHECK-LABEL: @depthwise(
// CHECK: #fc.sliding<lanes = 8, pixels = 6, edge_vectors = 4>
// CHECK-NOT: fc.unpack
func.func @depthwise(%x: tensor<1x56x56x32xf32>) -> (tensor<1x56x56x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 32}
      : (tensor<1x56x56x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// CHECK-LABEL: @transposed_depthwise(
// CHECK: #fc.sliding<lanes = 8, pixels = 1, edge_vectors = 4>
func.func @transposed_depthwise(%x: tensor<1x28x28x32xf32>) -> (tensor<1x56x56x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 2, 2>, pads = #fc.dims<1, 1, 2, 2>, groups = 32}
      : (tensor<1x28x28x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// Double precision has no tiles.
// CHECK-LABEL: @double(
// CHECK: #fc.loops<lanes = 1>
func.func @double(%x: tensor<1x56x56x8xf64>) -> (tensor<1x56x56x8xf64>) {
  %w = fc.constant dense<1.0> : tensor<3x3x8x8xf64>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x8xf64>, tensor<3x3x8x8xf64>) -> tensor<1x56x56x8xf64>
  return %y : tensor<1x56x56x8xf64>
}

// CHECK-LABEL: @double_product(
// CHECK: #fc.loops<lanes = 8>
func.func @double_product(%x: tensor<60x32xf64>, %w: tensor<32x64xf64>) -> tensor<60x64xf64> {
  %y = fc.contract %x, %w : (tensor<60x32xf64>, tensor<32x64xf64>) -> tensor<60x64xf64>
  return %y : tensor<60x64xf64>
}

// CHECK-LABEL: @half(
// CHECK: fc.constant {{.*}} : tensor<1x4x32x16xf16>
// CHECK: #fc.matmul<
func.func @half(%x: tensor<60x32xf16>) -> (tensor<60x64xf32>) {
  %w = fc.constant dense<1.0> : tensor<32x64xf16>
  %y = fc.contract %x, %w
      : (tensor<60x32xf16>, tensor<32x64xf16>) -> tensor<60x64xf32>
  return %y : tensor<60x64xf32>
}

// A kernel packs them on each run.
// CHECK-LABEL: @weights_are_an_input(
// CHECK: %[[COPY:.*]] = fc.fused({{.*}}#fc.loops
// CHECK: %[[PACKED:.*]] = fc.reshape %[[COPY]]
// CHECK: fc.fused(%arg0, %[[PACKED]]){{.*}}#fc.matmul
func.func @weights_are_an_input(%x: tensor<1x60x32xf32>, %w: tensor<1x32x64xf32>) -> (tensor<1x60x64xf32>) {
  %y = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x60x32xf32>, tensor<1x32x64xf32>) -> tensor<1x60x64xf32>
  return %y : tensor<1x60x64xf32>
}

// CHECK-LABEL: @filter_gradient(
// CHECK-NEXT: fc.fused(%arg0, %arg1){{.*}}#fc.correlation<{{.*}}rows = 6, columns = 2, {{.*}}depth = 128
// CHECK-NOT: fc.unpack
func.func @filter_gradient(%x: tensor<?x14x14x64xf32, #fc.dims<N>>, %dy: tensor<?x14x14x64xf32, #fc.dims<N>>) -> (tensor<3x3x64x64xf32>) {
  %dw = fc.correlate %x, %dy {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<?x14x14x64xf32, #fc.dims<N>>, tensor<?x14x14x64xf32, #fc.dims<N>>) -> tensor<3x3x64x64xf32>
  return %dw : tensor<3x3x64x64xf32>
}

// CHECK-LABEL: @depthwise_filter_gradient(
// CHECK: #fc.channelwise<lanes = 8, vectors = 4>
func.func @depthwise_filter_gradient(%x: tensor<2x14x14x64xf32>, %dy: tensor<2x14x14x64xf32>) -> (tensor<3x3x1x64xf32>) {
  %dw = fc.correlate %x, %dy {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 64}
      : (tensor<2x14x14x64xf32>, tensor<2x14x14x64xf32>) -> tensor<3x3x1x64xf32>
  return %dw : tensor<3x3x1x64xf32>
}

// CHECK-LABEL: @one_row(
// CHECK: #fc.matmul<{{.*}}rows = 1, columns = 8
func.func @one_row(%x: tensor<1x64xf32>) -> (tensor<1x128xf32>) {
  %w = fc.constant dense<1.0> : tensor<64x128xf32>
  %y = fc.contract %x, %w
      : (tensor<1x64xf32>, tensor<64x128xf32>) -> tensor<1x128xf32>
  return %y : tensor<1x128xf32>
}

// CHECK-LABEL: @reduction_along_lanes(
// CHECK: #fc.rowwise<lanes = 8, vectors = 4>
func.func @reduction_along_lanes(%x: tensor<4x64xf32>) -> (tensor<4x1xf32>) {
  %y = fc.reduce add %x {axes = array<i64: 1>}
      : (tensor<4x64xf32>) -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// CHECK-LABEL: @reduction_across_rows(
// CHECK: #fc.columnwise<lanes = 8, sums = 512>
func.func @reduction_across_rows(%x: tensor<64x600xf32>) -> tensor<1x600xf32> {
  %y = fc.reduce add %x {axes = array<i64: 0>} : (tensor<64x600xf32>) -> tensor<1x600xf32>
  return %y : tensor<1x600xf32>
}
