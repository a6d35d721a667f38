// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=sm_90 | FileCheck %s
// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=sm_80 | FileCheck %s --check-prefix=OLD

// OLD-NOT: early = true

// CHECK-LABEL: @constant(
// CHECK: #fc.shared<{{.*}}early = true
func.func @constant(%x: tensor<64x48xf32>) -> tensor<64x32xf32> {
  %w = fc.constant dense<1.0> : tensor<48x32xf32>
  %y = fc.contract %x, %w : (tensor<64x48xf32>, tensor<48x32xf32>) -> tensor<64x32xf32>
  return %y : tensor<64x32xf32>
}

// CHECK-LABEL: @computed(
// CHECK-NOT: early = true
func.func @computed(%x: tensor<64x48xf32>, %w: tensor<48x32xf32>) -> tensor<64x32xf32> {
  %y = fc.contract %x, %w : (tensor<64x48xf32>, tensor<48x32xf32>) -> tensor<64x32xf32>
  return %y : tensor<64x32xf32>
}
