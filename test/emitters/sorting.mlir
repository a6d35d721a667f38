// RUN: fusec-opt %s --fc-fuse --fc-inline --fc-outline --fc-schedule=processor=x86-64-v3 \
// RUN:   --fc-share-work --fc-plan-memory > %t
// RUN: FileCheck %s --check-prefix=CHOSEN < %t
// RUN: fusec-emit x86-64-v3 < %t | FileCheck %s

// CHOSEN: #fc.sorting<lanes = 32

// The heap sees only the lanes that beat its root, and there are no digits.
// CHECK-LABEL: @sort_0(
// CHECK-NOT: arith.shrui
// CHECK: arith.cmpi ult, {{.*}} : vector<32xi32>
// CHECK: math.ctpop
// CHECK: scf.while
// CHECK-NOT: arith.shrui
// CHECK: return
func.func @main(%x: tensor<10000xf32>) -> tensor<10xi64> {
  %y = fc.sort %x {axis = 0} : (tensor<10000xf32>) -> tensor<10xi64>
  return %y : tensor<10xi64>
}
