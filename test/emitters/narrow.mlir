// RUN: fusec-opt %s --fc-fuse --fc-schedule='processor=x86-64-v3 prefer=narrow' --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// The lanes of the one sum are added up before the epilogue.
// CHECK-LABEL: @contract_0(
// CHECK-NOT: llvm.store
// CHECK: scf.for {{.*}} iter_args({{.*}}vector<8xf32>
// CHECK-NOT: scf.yield
// CHECK: vector.fma {{.*}} : vector<8xf32>
// CHECK: scf.yield
// CHECK-COUNT-3: arith.addf
// CHECK-NOT: llvm.store
// CHECK: math.absf {{.*}} : f32
// CHECK-NOT: llvm.store
// CHECK: llvm.store
// CHECK-NOT: llvm.store
// CHECK: return
func.func @main(%x: tensor<1x512xf32>) -> tensor<1x1xf32> {
  %w = fc.constant dense<1.0> : tensor<512x1xf32>
  %sums = fc.contract %x, %w : (tensor<1x512xf32>, tensor<512x1xf32>) -> tensor<1x1xf32>
  %y = fc.map(%sums) : (tensor<1x1xf32>) -> tensor<1x1xf32> {
  ^bb0(%a: f32):
    %r = math.absf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x1xf32>
}
