// RUN: fusec-opt %s --fc-outline --fc-schedule=winograd=false --fc-chain | FileCheck %s

// CHECK-LABEL: @depthwise_then_pointwise(
// CHECK: fc.chain({{.*}}lines = #fc.dims<8>
// CHECK: #fc.sliding<
// CHECK: #fc.matmul<
func.func @depthwise_then_pointwise(%x: tensor<1x64x64x32xf32>) -> (tensor<1x64x64x8xf32>) {
  %d = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %w = fc.constant dense<1.0> : tensor<1x1x32x8xf32>
  %m = fc.conv %x, %d {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 32}
      : (tensor<1x64x64x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x64x64x32xf32>
  %y = fc.conv %m, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x64x64x32xf32>, tensor<1x1x32x8xf32>) -> tensor<1x64x64x8xf32>
  return %y : tensor<1x64x64x8xf32>
}

// CHECK-LABEL: @fits_in_cache(
// CHECK-NOT: fc.chain
// CHECK: return
func.func @fits_in_cache(%x: tensor<1x16x16x32xf32>) -> (tensor<1x16x16x8xf32>) {
  %d = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %w = fc.constant dense<1.0> : tensor<1x1x32x8xf32>
  %m = fc.conv %x, %d {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 32}
      : (tensor<1x16x16x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x16x16x32xf32>
  %y = fc.conv %m, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x16x16x32xf32>, tensor<1x1x32x8xf32>) -> tensor<1x16x16x8xf32>
  return %y : tensor<1x16x16x8xf32>
}

// CHECK-LABEL: @between_is_an_output(
// CHECK-NOT: fc.chain
// CHECK: return
func.func @between_is_an_output(%x: tensor<1x64x64x32xf32>) -> (tensor<1x64x64x8xf32>, tensor<1x64x64x32xf32>) {
  %d = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %w = fc.constant dense<1.0> : tensor<1x1x32x8xf32>
  %m = fc.conv %x, %d {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 32}
      : (tensor<1x64x64x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x64x64x32xf32>
  %y = fc.conv %m, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x64x64x32xf32>, tensor<1x1x32x8xf32>) -> tensor<1x64x64x8xf32>
  return %y, %m : tensor<1x64x64x8xf32>, tensor<1x64x64x32xf32>
}

// CHECK-LABEL: @batch_of_small_images(
// CHECK: fc.chain({{.*}}lines = #fc.dims<998>
func.func @batch_of_small_images(%x: tensor<?x1000x4xf32, #fc.dims<N>>) -> (tensor<?x998x8xf32, #fc.dims<N>>) {
  %w = fc.constant dense<1.0> : tensor<1x4x8xf32>
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<?x1000x4xf32, #fc.dims<N>>, tensor<1x4x8xf32>) -> tensor<?x1000x8xf32, #fc.dims<N>>
  %y = fc.window max %c {sizes = array<i64: 3>, strides = array<i64: 1>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<?x1000x8xf32, #fc.dims<N>>) -> tensor<?x998x8xf32, #fc.dims<N>>
  return %y : tensor<?x998x8xf32, #fc.dims<N>>
}

// CHECK-LABEL: @windows_overlap(
// CHECK-NOT: fc.chain
// CHECK: return
func.func @windows_overlap(%x: tensor<1x64x64x32xf32>) -> (tensor<1x64x64x8xf32>) {
  %d = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %w = fc.constant dense<1.0> : tensor<3x3x32x8xf32>
  %m = fc.conv %x, %d {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 32}
      : (tensor<1x64x64x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x64x64x32xf32>
  %y = fc.conv %m, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x64x64x32xf32>, tensor<3x3x32x8xf32>) -> tensor<1x64x64x8xf32>
  return %y : tensor<1x64x64x8xf32>
}
