// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=sm_80 \
// RUN:   --fc-plan-memory | fusec-emit sm_80 | FileCheck %s

// Four warps share a row: shuffles within each, then shared memory between them.
// CHECK-LABEL: @reduce_0(
// CHECK-NOT: llvm.store
// CHECK: scf.for {{.*}} iter_args({{.*}}vector<4xf32>
// CHECK: arith.addf
// CHECK-COUNT-5: nvvm.shfl.sync
// CHECK-COUNT-4: nvvm.barrier
// CHECK-NOT: llvm.store {{.*}} !llvm.ptr<1>
// CHECK: math.absf
// CHECK: llvm.store {{.*}} !llvm.ptr<1>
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
