// RUN: fusec-opt %s --fc-split-reductions | FileCheck %s

// CHECK-LABEL: @long_row(
// CHECK-NEXT: fc.reduce add{{.*}}block = 8192{{.*}}-> tensor<2x13xf32>
// CHECK-NEXT: fc.reduce add{{.*}}-> tensor<2x1xf32>
func.func @long_row(%x: tensor<2x100000xf32>) -> tensor<2x1xf32> {
  %y = fc.reduce add %x {axes = array<i64: 1>} : (tensor<2x100000xf32>) -> tensor<2x1xf32>
  return %y : tensor<2x1xf32>
}

// CHECK-LABEL: @very_long_columns(
// CHECK-NEXT: fc.reduce max{{.*}}block = 256{{.*}}-> tensor<4096x8xf32>
// CHECK-NEXT: fc.reduce max{{.*}}block = 256{{.*}}-> tensor<16x8xf32>
// CHECK-NEXT: fc.reduce max{{.*}}-> tensor<1x8xf32>
func.func @very_long_columns(%x: tensor<1048576x8xf32>) -> tensor<1x8xf32> {
  %y = fc.reduce max %x {axes = array<i64: 0>} : (tensor<1048576x8xf32>) -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}

// CHECK-LABEL: @planes_first(
// CHECK-NEXT: fc.reduce add %arg0 {axes = array<i64: 2, 3>}
// CHECK-NEXT: fc.reduce add{{.*}}-> tensor<1x64x1x1xf32>
func.func @planes_first(%x: tensor<32x64x7x7xf32>) -> tensor<1x64x1x1xf32> {
  %y = fc.reduce add %x {axes = array<i64: 0, 2, 3>} : (tensor<32x64x7x7xf32>) -> tensor<1x64x1x1xf32>
  return %y : tensor<1x64x1x1xf32>
}

// CHECK-LABEL: @a_vocabulary_stays_whole(
// CHECK-NEXT: fc.reduce
// CHECK-NEXT: return
func.func @a_vocabulary_stays_whole(%x: tensor<8x50257xf32>) -> tensor<8x1xf32> {
  %y = fc.reduce add %x {axes = array<i64: 1>} : (tensor<8x50257xf32>) -> tensor<8x1xf32>
  return %y : tensor<8x1xf32>
}

// CHECK-LABEL: @halves_stay_whole(
// CHECK-NEXT: fc.reduce
// CHECK-NEXT: return
func.func @halves_stay_whole(%x: tensor<100000xf16>) -> tensor<1xf16> {
  %y = fc.reduce add %x {axes = array<i64: 0>} : (tensor<100000xf16>) -> tensor<1xf16>
  return %y : tensor<1xf16>
}

// The kernel that normalizes a row can also take its maximum.
// CHECK-LABEL: @extreme_of_normalized_rows(
// CHECK: fc.map
// CHECK: fc.reduce max{{.*}}-> tensor<6x1xf32>
// CHECK-NEXT: fc.reduce max{{.*}}-> tensor<1x1xf32>
func.func @extreme_of_normalized_rows(%x: tensor<6x40xf32>) -> tensor<1x1xf32> {
  %sum = fc.reduce add %x {axes = array<i64: 1>} : (tensor<6x40xf32>) -> tensor<6x1xf32>
  %rows = fc.map(%x, %sum) : (tensor<6x40xf32>, tensor<6x1xf32>) -> tensor<6x40xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.divf %a, %b : f32
    fc.yield %r : f32
  }
  %y = fc.reduce max %rows {axes = array<i64: 0, 1>} : (tensor<6x40xf32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// CHECK-LABEL: @gathered_terms(
// CHECK: fc.reduce
// CHECK-NEXT: return
func.func @gathered_terms(%x: tensor<9x8xf32>, %i: tensor<50x4096x1xi64>) -> tensor<50x1x8xf32> {
  %rows = fc.gather %x, %i {axes = array<i64: -1, 2>} : (tensor<9x8xf32>, tensor<50x4096x1xi64>) -> tensor<50x4096x8xf32>
  %terms = fc.map(%rows) : (tensor<50x4096x8xf32>) -> tensor<50x4096x8xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %y = fc.reduce add %terms {axes = array<i64: 1>} : (tensor<50x4096x8xf32>) -> tensor<50x1x8xf32>
  return %y : tensor<50x1x8xf32>
}
