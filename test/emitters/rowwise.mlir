// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=x86-64-v3 --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// Four running sums.
// CHECK-LABEL: @reduce_0(
// CHECK-NOT: llvm.store
// CHECK: scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>)
// CHECK-COUNT-4: arith.addf {{.*}} : vector<8xf32>
// CHECK-NEXT: scf.yield
// CHECK-NOT: llvm.store
// CHECK: math.absf
// CHECK-NOT: llvm.store
// CHECK: llvm.store
// CHECK-NOT: llvm.store
// CHECK: return
func.func @main(%x: tensor<4x512xf32>) -> tensor<4x1xf32> {
  %sums = fc.reduce add %x {axes = array<i64: 1>} : (tensor<4x512xf32>) -> tensor<4x1xf32>
  %y = fc.map(%sums) : (tensor<4x1xf32>) -> tensor<4x1xf32> {
  ^bb0(%a: f32):
    %r = math.absf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<4x1xf32>
}
