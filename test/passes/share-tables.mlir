// RUN: fusec-opt %s --fc-outline --fc-schedule --fc-share-tables=least-bytes=0 | FileCheck %s
// RUN: fusec-opt %s --fc-outline --fc-schedule --fc-share-tables | FileCheck %s --check-prefix=SMALL

// CHECK-LABEL: @same(
// CHECK-NEXT: %[[W:.*]] = fc.constant
// CHECK-NEXT: fc.fused(%[[W]], %arg0)
// CHECK: %[[TABLE:.*]] = fc.unpack {{.*}} -> tensor<3x2xf32>
// CHECK-NEXT: fc.gather %[[TABLE]]
// CHECK: fc.fused(%arg1, %[[W]])
// SMALL-LABEL: @same(
// SMALL: fc.gather %arg
// SMALL-LABEL: @different(
func.func @same(%i: tensor<5x1xi64>, %x: tensor<9x2xf32>) -> (tensor<5x2xf32>, tensor<9x3xf32>) {
  %table = fc.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %w = fc.constant dense<[[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]> : tensor<2x3xf32>
  %rows = fc.gather %table, %i {axes = array<i64: -1, 1>} : (tensor<3x2xf32>, tensor<5x1xi64>) -> tensor<5x2xf32>
  %y = fc.contract %x, %w : (tensor<9x2xf32>, tensor<2x3xf32>) -> tensor<9x3xf32>
  return %rows, %y : tensor<5x2xf32>, tensor<9x3xf32>
}

// CHECK-LABEL: @different(
// CHECK: fc.gather %arg
func.func @different(%i: tensor<5x1xi64>, %x: tensor<9x2xf32>) -> (tensor<5x2xf32>, tensor<9x3xf32>) {
  %table = fc.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %w = fc.constant dense<[[1.0, 3.0, 5.0], [2.0, 4.0, 7.0]]> : tensor<2x3xf32>
  %rows = fc.gather %table, %i {axes = array<i64: -1, 1>} : (tensor<3x2xf32>, tensor<5x1xi64>) -> tensor<5x2xf32>
  %y = fc.contract %x, %w : (tensor<9x2xf32>, tensor<2x3xf32>) -> tensor<9x3xf32>
  return %rows, %y : tensor<5x2xf32>, tensor<9x3xf32>
}
