// RUN: fusec-opt %s --fc-fuse=long-rows=false | FileCheck %s
// RUN: fusec-opt %s --fc-fuse | FileCheck %s --check-prefix=CPU

// CHECK-LABEL: @few_long_rows(
// CHECK-COUNT-2: fc.fused
// CPU-LABEL: @few_long_rows(
// CPU-NEXT: fc.fused
// CPU-NOT: fc.fused
// CPU: return
func.func @few_long_rows(%x: tensor<2x40000xf32>) -> tensor<2x40000xf32> {
  %sum = fc.reduce add %x {axes = array<i64: 1>} : (tensor<2x40000xf32>) -> tensor<2x1xf32>
  %y = fc.map(%x, %sum) : (tensor<2x40000xf32>, tensor<2x1xf32>) -> tensor<2x40000xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.divf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<2x40000xf32>
}

// CHECK-LABEL: @many_long_rows(
// CHECK-NEXT: fc.fused
// CHECK-NOT: fc.fused
func.func @many_long_rows(%x: tensor<500x40000xf32>) -> tensor<500x40000xf32> {
  %sum = fc.reduce add %x {axes = array<i64: 1>} : (tensor<500x40000xf32>) -> tensor<500x1xf32>
  %y = fc.map(%x, %sum) : (tensor<500x40000xf32>, tensor<500x1xf32>) -> tensor<500x40000xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.divf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<500x40000xf32>
}
