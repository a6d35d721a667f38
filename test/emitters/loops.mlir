// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=x86-64-v3 --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// No instruction takes f64.
// CHECK-LABEL: @contract_0(
// CHECK-NOT: llvm.store
// CHECK: scf.for {{.*}} iter_args({{.*}}vector<8xf64>
// CHECK-NOT: scf.yield
// CHECK: vector.fma {{.*}} : vector<8xf64>
// CHECK: scf.yield
// CHECK-NOT: llvm.store
// CHECK: math.absf
// CHECK-NOT: llvm.store
// CHECK: llvm.store
// CHECK-NOT: llvm.store
// CHECK: return
func.func @main(%x: tensor<1x64xf64>) -> tensor<1x8xf64> {
  %w = fc.constant dense<1.0> : tensor<64x8xf64>
  %sums = fc.contract %x, %w : (tensor<1x64xf64>, tensor<64x8xf64>) -> tensor<1x8xf64>
  %y = fc.map(%sums) : (tensor<1x8xf64>) -> tensor<1x8xf64> {
  ^bb0(%a: f64):
    %r = math.absf %a : f64
    fc.yield %r : f64
  }
  return %y : tensor<1x8xf64>
}
