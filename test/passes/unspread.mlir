// RUN: fusec-opt %s --fc-unspread | FileCheck %s
// RUN: fusec-opt %s --fc-unspread=pads-filters=false | FileCheck %s --check-prefix=EXACT

// CHECK-LABEL: @overlap_add(
// CHECK: fc.conv {{.*}} spreads = array<i64: 1>{{.*}} tensor<2x5x4xf32>) -> tensor<1x11x4xf32>
// CHECK-NEXT: fc.reshape {{.*}} -> tensor<1x44x1xf32>
// CHECK-NEXT: return
// EXACT-LABEL: @overlap_add(
// EXACT: spreads = array<i64: 1>
func.func @overlap_add(%x: tensor<1x10x5xf32>, %w: tensor<8x5x1xf32>) -> tensor<1x44x1xf32> {
  %y = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 4>, pads = #fc.dims<7, 7>, groups = 1}
      : (tensor<1x10x5xf32>, tensor<8x5x1xf32>) -> tensor<1x44x1xf32>
  return %y : tensor<1x44x1xf32>
}

// CHECK-LABEL: @padded_filter(
// CHECK: fill = 0.0{{.*}} -> tensor<8x5x2xf32>
// CHECK: fc.conv {{.*}} -> tensor<1x{{[0-9]+}}x8xf32>
// EXACT-LABEL: @padded_filter(
// EXACT-NEXT: spreads = array<i64: 4>
func.func @padded_filter(%x: tensor<1x10x5xf32>, %w: tensor<7x5x2xf32>) -> tensor<1x43x2xf32> {
  %y = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 4>, pads = #fc.dims<6, 6>, groups = 1}
      : (tensor<1x10x5xf32>, tensor<7x5x2xf32>) -> tensor<1x43x2xf32>
  return %y : tensor<1x43x2xf32>
}

// CHECK-LABEL: @many_channels(
// CHECK-NEXT: spreads = array<i64: 4>
func.func @many_channels(%x: tensor<1x10x5xf32>, %w: tensor<8x5x16xf32>) -> tensor<1x44x16xf32> {
  %y = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 4>, pads = #fc.dims<7, 7>, groups = 1}
      : (tensor<1x10x5xf32>, tensor<8x5x16xf32>) -> tensor<1x44x16xf32>
  return %y : tensor<1x44x16xf32>
}
