// RUN: fusec-opt %s --fc-fuse --fc-schedule='processor=sm_80 prefer="mma 32x64"' \
// RUN:   --fc-plan-memory | fusec-emit sm_80 | FileCheck %s -DDEPTH=16
// RUN: fusec-opt %s --fc-fuse --fc-schedule='processor=sm_75 prefer="mma 32x64"' \
// RUN:   --fc-plan-memory | fusec-emit sm_75 | FileCheck %s -DDEPTH=8

// A thread has four runs of sums.
// CHECK-LABEL: @contract_0(
// CHECK-NOT: llvm.store {{.*}} !llvm.ptr<1>
// CHECK: scf.for {{.*}} iter_args
// CHECK: nvvm.barrier
// CHECK-NOT: llvm.store {{.*}} !llvm.ptr<1>
// CHECK: nvvm.ldmatrix
// CHECK: nvvm.mma.sync {{.*}}m = 16, n = 8, k = [[DEPTH]]>
// CHECK-NOT: llvm.store {{.*}} !llvm.ptr<1>
// CHECK: math.absf
// CHECK: llvm.store {{.*}} !llvm.ptr<1>
// CHECK-COUNT-3: llvm.store {{.*}} !llvm.ptr<1>
// CHECK-NOT: llvm.store
func.func @main(%x: tensor<64x192xf16>) -> tensor<64x64xf32> {
  %w = fc.constant dense<1.0> : tensor<192x64xf16>
  %sums = fc.contract %x, %w : (tensor<64x192xf16>, tensor<192x64xf16>) -> tensor<64x64xf32>
  %y = fc.map(%sums) : (tensor<64x64xf32>) -> tensor<64x64xf32> {
  ^bb0(%a: f32):
    %r = math.absf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<64x64xf32>
}
