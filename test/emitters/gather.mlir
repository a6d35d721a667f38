// RUN: fusec-opt %s --fc-fuse --fc-inline --fc-outline --fc-schedule=processor=x86-64-v3 \
// RUN:   --fc-share-work --fc-plan-memory > %t
// RUN: FileCheck %s --check-prefix=CHOSEN < %t
// RUN: fusec-emit x86-64-v3 < %t | FileCheck %s

// CHOSEN: #fc.loops<lanes = 8>

// One load if the lanes turn out to be neighbours, and no check of their range.
// CHECK-LABEL: @gather_0(
// CHECK-NOT: atomic
// CHECK: llvm.load {{.*}} -> vector<8xf32>
// CHECK: llvm.intr.masked.gather
// CHECK-NOT: atomic
// CHECK: return
func.func @main(%x: tensor<3x9xf32>, %i: tensor<1x64xi64>) -> tensor<3x64xf32> {
  %y = fc.gather %x, %i {axes = array<i64: 0, -1>, in_range} : (tensor<3x9xf32>, tensor<1x64xi64>) -> tensor<3x64xf32>
  return %y : tensor<3x64xf32>
}
