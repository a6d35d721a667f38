// RUN: fusec-opt %s --fc-fuse --fc-inline --fc-outline --fc-schedule=processor=x86-64-v3 \
// RUN:   --fc-share-work --fc-plan-memory > %t
// RUN: FileCheck %s --check-prefix=CHOSEN < %t
// RUN: fusec-emit x86-64-v3 < %t | FileCheck %s

// CHOSEN: #fc.online<lanes = 8, rows = 6, columns = 2

// A tile of scores, their exponentials, and a tile of totals.
// CHECK-LABEL: @attend_0(
// CHECK-COUNT-12: vector.fma {{.*}} : vector<8xf32>
// CHECK-NEXT: scf.yield
// CHECK: math.exp {{.*}} : vector<8xf32>
// CHECK-COUNT-12: vector.fma {{.*}} : vector<8xf32>
// CHECK-NEXT: scf.yield
func.func @main(%q: tensor<32x4xf32>, %k: tensor<4x500xf32>, %v: tensor<500x12xf32>) -> tensor<32x12xf32> {
  %s = fc.contract %q, %k : (tensor<32x4xf32>, tensor<4x500xf32>) -> tensor<32x500xf32>
  %y = fc.attend %s, %v : (tensor<32x500xf32>, tensor<500x12xf32>) -> tensor<32x12xf32>
  return %y : tensor<32x12xf32>
}
