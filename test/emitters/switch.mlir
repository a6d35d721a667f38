// RUN: fusec-opt %s --fc-fuse --fc-schedule='processor=x86-64-v3 prefer=matmul' --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// Each side has its own loop and epilogue, the small one first.
// CHECK-LABEL: @contract_0(
// CHECK: scf.if
// CHECK: scf.for {{.*}} iter_args({{.*}}vector<8xf32>
// CHECK-NOT: scf.yield
// CHECK: vector.fma {{.*}} : vector<8xf32>
// CHECK: scf.yield
// CHECK: math.absf
// CHECK: llvm.store
// CHECK: } else {
// CHECK: scf.for {{.*}} iter_args({{.*}}vector<8xf32>
// CHECK-NOT: scf.yield
// CHECK: vector.fma {{.*}} : vector<8xf32>
// CHECK: scf.yield
// CHECK-NOT: llvm.store
// CHECK: math.absf
// CHECK: llvm.store
func.func @main(%x: tensor<?x64xf32, #fc.dims<N>>) -> tensor<?x8xf32, #fc.dims<N>> {
  %w = fc.constant dense<1.0> : tensor<64x8xf32>
  %sums = fc.contract %x, %w : (tensor<?x64xf32, #fc.dims<N>>, tensor<64x8xf32>) -> tensor<?x8xf32, #fc.dims<N>>
  %y = fc.map(%sums) : (tensor<?x8xf32, #fc.dims<N>>) -> tensor<?x8xf32, #fc.dims<N>> {
  ^bb0(%a: f32):
    %r = math.absf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<?x8xf32, #fc.dims<N>>
}
