// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=x86-64-v3 --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// Once for the pixels inside a line, and once for those at its ends.
// CHECK-LABEL: @conv_0(
// CHECK-NOT: llvm.store
// CHECK: scf.for {{.*}} iter_args({{.*}}vector<8xf32>
// CHECK-NOT: scf.yield
// CHECK: vector.fma {{.*}} : vector<8xf32>
// CHECK: scf.yield
// CHECK-NOT: llvm.store
// CHECK: math.absf
// CHECK: llvm.store
// CHECK: scf.for {{.*}} iter_args({{.*}}vector<8xf32>
// CHECK-NOT: scf.yield
// CHECK: vector.fma {{.*}} : vector<8xf32>
// CHECK: scf.yield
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
