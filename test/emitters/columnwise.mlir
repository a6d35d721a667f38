// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=x86-64-v3 --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// The sums are cleared and then updated in scratch.
// CHECK-LABEL: @reduce_0(
// CHECK: llvm.store
// CHECK: arith.addf {{.*}} : vector<8xf32>
// CHECK: llvm.store
// CHECK-NOT: llvm.store
// CHECK: math.absf
// CHECK-NOT: llvm.store
// CHECK: llvm.store
// CHECK-NOT: llvm.store
// CHECK: return
func.func @main(%x: tensor<64x512xf32>) -> tensor<1x512xf32> {
  %sums = fc.reduce add %x {axes = array<i64: 0>} : (tensor<64x512xf32>) -> tensor<1x512xf32>
  %y = fc.map(%sums) : (tensor<1x512xf32>) -> tensor<1x512xf32> {
  ^bb0(%a: f32):
    %r = math.absf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x512xf32>
}
