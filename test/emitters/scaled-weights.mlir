// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=x86-64-v3 --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// One row by 4-bit weights: each byte gives two of them, which are never stored.
// CHECK-LABEL: func.func {{.*}}contract_0(
// CHECK-NOT: llvm.store
// CHECK: llvm.load {{.*}} -> vector<8xi8>
// CHECK-NOT: llvm.store
// CHECK: arith.shrsi
// CHECK-NOT: llvm.store
// CHECK: arith.shrsi
// CHECK-NOT: llvm.store
// CHECK: vector.fma
// CHECK: scf.yield
// CHECK: llvm.store
// CHECK-NOT: llvm.store
// CHECK: return
func.func @main(%x: tensor<1x64xf32>) -> tensor<1x8xf32> {
  %w = fc.constant dense<-3> : tensor<64x8xi8>
  %s = fc.constant dense<0.5> : tensor<2x8xf32>
  %z = fc.constant dense<0> : tensor<1x1xi8>
  %y = fc.scaled_contract %x, %w, %s, %z {block = 32}
      : (tensor<1x64xf32>, tensor<64x8xi8>, tensor<2x8xf32>, tensor<1x1xi8>) -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}
