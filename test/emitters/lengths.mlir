// RUN: fusec-opt %s --fc-fuse --fc-inline --fc-schedule=processor=x86-64-v3 --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s

// Each row's loop ends at its own length.
// CHECK-LABEL: @reduce_0(
// CHECK: %[[LENGTH:.*]] = llvm.load {{.*}} -> i64
// CHECK: %[[POSITIVE:.*]] = arith.maxsi %[[LENGTH]]
// CHECK: %[[END:.*]] = arith.minsi %[[POSITIVE]]
// CHECK: scf.for {{.*}} to %[[END]] {{.*}} iter_args
func.func @main(%x: tensor<9x8xf32>, %i: tensor<5x20x1xi64>, %n: tensor<5x1x1xi64>) -> tensor<5x1x8xf32> {
  %rows = fc.gather %x, %i {axes = array<i64: -1, 2>, in_range} : (tensor<9x8xf32>, tensor<5x20x1xi64>) -> tensor<5x20x8xf32>
  %y = fc.reduce add %rows, %n {axes = array<i64: 1>} : (tensor<5x20x8xf32>, tensor<5x1x1xi64>) -> tensor<5x1x8xf32>
  return %y : tensor<5x1x8xf32>
}
