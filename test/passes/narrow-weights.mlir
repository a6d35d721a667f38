// RUN: fusec-opt %s --fc-narrow-weights | FileCheck %s

// CHECK-LABEL: @fits(
// CHECK: fc.constant dense<{{\[\[}}-128, 1], [127, 2]]> : tensor<2x2xi8>
// CHECK: %[[Y:.*]] = fc.contract
// CHECK-NEXT: return %[[Y]]
func.func @fits(%x: tensor<3x2xui8>) -> tensor<3x2xi32> {
  %w = fc.constant dense<[[-128, 1], [127, 2]]> : tensor<2x2xi16>
  %y = fc.contract %x, %w : (tensor<3x2xui8>, tensor<2x2xi16>) -> tensor<3x2xi32>
  return %y : tensor<3x2xi32>
}

// CHECK-LABEL: @shifted(
// CHECK-DAG: %[[SHIFTS:.*]] = fc.constant dense<{{.*}}[128, 0]
// CHECK-DAG: %[[TOTALS:.*]] = fc.contract %arg0, {{.*}} -> tensor<3x1xi32>
// CHECK-DAG: dense<{{\[\[}}-128, 1], [127, 2]]> : tensor<2x2xi8>
// CHECK: %[[SUMS:.*]] = fc.contract %arg0, {{.*}} -> tensor<3x2xi32>
// CHECK: fc.map(%[[SUMS]], %[[TOTALS]],
func.func @shifted(%x: tensor<3x2xui8>) -> tensor<3x2xi32> {
  %w = fc.constant dense<[[0, 1], [255, 2]]> : tensor<2x2xui8>
  %y = fc.contract %x, %w : (tensor<3x2xui8>, tensor<2x2xui8>) -> tensor<3x2xi32>
  return %y : tensor<3x2xi32>
}

// CHECK-LABEL: @too_wide(
// CHECK: fc.contract {{.*}}tensor<2x2xi16>
func.func @too_wide(%x: tensor<3x2xui8>) -> tensor<3x2xi32> {
  %w = fc.constant dense<[[-200, 1], [200, 2]]> : tensor<2x2xi16>
  %y = fc.contract %x, %w : (tensor<3x2xui8>, tensor<2x2xi16>) -> tensor<3x2xi32>
  return %y : tensor<3x2xi32>
}
