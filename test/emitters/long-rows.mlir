// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=x86-64-v3 --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// There may be one row, so it is cut into as many pieces as there are tasks.
// CHECK-LABEL: @map_0(
// CHECK-SAME: %{{[^:]*}}: i64, %[[PARTS:[^:]*]]: i64
// CHECK: %[[CUTS:.*]] = arith.minsi %{{.*}}, %[[PARTS]]
// CHECK: %[[LANES:.*]] = arith.muli %[[CUTS]], %c8_i64
// CHECK: arith.addi %c100000_i64, %[[LANES]]
// CHECK: scf.for
!t = tensor<?x100000xf32, #fc.dims<N, 100000>>
!s = tensor<?x1xf32, #fc.dims<N, 1>>
func.func @main(%x: !t, %s: !s) -> !t {
  %y = fc.map(%x, %s) : (!t, !s) -> !t {
  ^bb0(%a: f32, %b: f32):
    %r = arith.mulf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : !t
}
