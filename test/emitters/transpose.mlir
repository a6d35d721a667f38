// RUN: fusec-opt %s --fc-fuse --fc-inline --fc-outline --fc-schedule=processor=x86-64-v3 \
// RUN:   --fc-share-work --fc-plan-memory > %t
// RUN: FileCheck %s --check-prefix=CHOSEN < %t
// RUN: fusec-emit x86-64-v3 < %t | FileCheck %s

// CHOSEN: #fc.loops<lanes = 8, strip = 64>

// CHECK-LABEL: @map_0(
// CHECK-NOT: vector.insert
// CHECK-COUNT-24: vector.shuffle
// CHECK-NOT: vector.insert
// CHECK: return
func.func @main(%x: tensor<128x32xf32>) -> tensor<32x128xf32> {
  %y = fc.view %x {axes = array<i64: 1, 0>, starts = #fc.dims<0, 0>, steps = array<i64: 1, 1>}
      : (tensor<128x32xf32>) -> tensor<32x128xf32>
  return %y : tensor<32x128xf32>
}
