// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=sm_80 \
// RUN:   --fc-plan-memory | fusec-emit sm_80 | FileCheck %s

// CHECK-LABEL: @conv_0(
// CHECK-NOT: llvm.store
// CHECK-NOT: scf.for
// CHECK-COUNT-9: vector.fma {{.*}} : vector<4xf32>
// CHECK-NOT: llvm.store
// CHECK: math.absf
// CHECK-NOT: llvm.store
// CHECK: llvm.store
// CHECK-NOT: llvm.store
// CHECK: return
func.func @main(%x: tensor<1x3x3x8xf32>) -> tensor<1x1x1x8xf32> {
  %w = fc.constant dense<1.0> : tensor<3x3x1x8xf32>
  %sums = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 8}
      : (tensor<1x3x3x8xf32>, tensor<3x3x1x8xf32>) -> tensor<1x1x1x8xf32>
  %y = fc.map(%sums) : (tensor<1x1x1x8xf32>) -> tensor<1x1x1x8xf32> {
  ^bb0(%a: f32):
    %r = math.absf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x1x1x8xf32>
}
