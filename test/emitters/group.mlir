// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=x86-64-v3 --fc-group=turn-bytes=32000 \
// RUN:   --fc-share-work --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// Both kernels have the same code. A turn restores the kept lines, runs the two,
// saves the lines, and goes round.
// CHECK: func.func @conv_0(
// CHECK-NOT: func.func @conv_1(
// CHECK-LABEL: func.func @run(
// CHECK: llvm.br ^[[TURN:bb[0-9]+]](
// CHECK: constant @copy_task
// CHECK: constant @conv_0_task
// CHECK: constant @conv_0_task
// CHECK: constant @copy_task
// CHECK: llvm.br ^[[TURN]](
!t = tensor<1x100000x8xf32>
func.func @main(%x: !t) -> !t {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %b = fc.conv %a, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  return %b : !t
}
