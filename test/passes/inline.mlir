// RUN: fusec-opt %s --fc-fuse --fc-inline | FileCheck %s

!places = tensor<1x64xi64>
!samples = tensor<3x64xf32>

// The indices, both gathers and their sum are one kernel.
// CHECK-LABEL: @two_taps(
// CHECK-NEXT: fc.fused
// CHECK-NOT: fc.fused
// CHECK: return
func.func @two_taps(%x: tensor<3x9xf32>, %i: !places) -> !samples {
  %next = fc.map(%i) : (!places) -> !places {
  ^bb0(%a: i64):
    %r = arith.addi %a, %a : i64
    fc.yield %r : i64
  }
  %p = fc.gather %x, %i {axes = array<i64: 0, -1>, in_range} : (tensor<3x9xf32>, !places) -> !samples
  %q = fc.gather %x, %next {axes = array<i64: 0, -1>, in_range} : (tensor<3x9xf32>, !places) -> !samples
  %y = fc.map(%p, %q) : (!samples, !samples) -> !samples {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : !samples
}

// CHECK-LABEL: @into_a_reduction(
// CHECK-NEXT: fc.fused
// CHECK-NEXT: ^bb0
// CHECK-NEXT: fc.gather
// CHECK-NEXT: fc.reduce
func.func @into_a_reduction(%x: tensor<3x9xf32>, %i: !places) -> tensor<3x1xf32> {
  %p = fc.gather %x, %i {axes = array<i64: 0, -1>} : (tensor<3x9xf32>, !places) -> !samples
  %y = fc.reduce add %p {axes = array<i64: 1>} : (!samples) -> tensor<3x1xf32>
  return %y : tensor<3x1xf32>
}

// Each index would be computed 100 times.
// CHECK-LABEL: @small_table(
// CHECK-COUNT-2: fc.fused
func.func @small_table(%x: tensor<100x9xf32>, %i: !places) -> tensor<100x64xf32> {
  %next = fc.map(%i) : (!places) -> !places {
  ^bb0(%a: i64):
    %r = arith.addi %a, %a : i64
    fc.yield %r : i64
  }
  %y = fc.gather %x, %next {axes = array<i64: 0, -1>} : (tensor<100x9xf32>, !places) -> tensor<100x64xf32>
  return %y : tensor<100x64xf32>
}

// CHECK-LABEL: @a_source_stays_in_memory(
// CHECK-COUNT-2: fc.fused
func.func @a_source_stays_in_memory(%x: !samples, %i: !places) -> !samples {
  %p = fc.gather %x, %i {axes = array<i64: 0, -1>, in_range} : (!samples, !places) -> !samples
  %y = fc.gather %p, %i {axes = array<i64: 0, -1>, in_range} : (!samples, !places) -> !samples
  return %y : !samples
}

// A failure must name the right one.
// CHECK-LABEL: @two_that_may_fail(
// CHECK-COUNT-2: fc.fused
func.func @two_that_may_fail(%x: tensor<3x9xf32>, %table: tensor<1x5xi64>, %i: !places) -> !samples {
  %j = fc.gather %table, %i {axes = array<i64: 0, -1>} : (tensor<1x5xi64>, !places) -> !places
  %y = fc.gather %x, %j {axes = array<i64: 0, -1>} : (tensor<3x9xf32>, !places) -> !samples
  return %y : !samples
}

// CHECK-LABEL: @also_stored(
// CHECK-COUNT-2: fc.fused
func.func @also_stored(%x: tensor<3x9xf32>, %i: !places) -> (!samples, tensor<3x1xf32>) {
  %p = fc.gather %x, %i {axes = array<i64: 0, -1>} : (tensor<3x9xf32>, !places) -> !samples
  %y = fc.reduce add %p {axes = array<i64: 1>} : (!samples) -> tensor<3x1xf32>
  return %p, %y : !samples, tensor<3x1xf32>
}

// CHECK-LABEL: @into_a_transform(
// CHECK-NEXT: fc.fused
// CHECK-NOT: fc.fused
// CHECK: arith.extf
// CHECK-NOT: fc.fused
// CHECK: fc.fourier
func.func @into_a_transform(%x: tensor<6x1xf32>) -> tensor<4x2xf64> {
  %wide = fc.map(%x) : (tensor<6x1xf32>) -> tensor<6x1xf64> {
  ^bb0(%a: f32):
    %r = arith.extf %a : f32 to f64
    fc.yield %r : f64
  }
  %y = fc.fourier %wide : (tensor<6x1xf64>) -> tensor<4x2xf64>
  return %y : tensor<4x2xf64>
}

// CHECK-LABEL: @scores(
// CHECK-NEXT: fc.fused
// CHECK-NEXT: ^bb0
// CHECK-NEXT: fc.contract
// CHECK-NEXT: fc.attend
func.func @scores(%q: tensor<5x4xf32>, %k: tensor<4x7xf32>, %v: tensor<7x3xf32>) -> tensor<5x3xf32> {
  %s = fc.contract %q, %k : (tensor<5x4xf32>, tensor<4x7xf32>) -> tensor<5x7xf32>
  %y = fc.attend %s, %v : (tensor<5x7xf32>, tensor<7x3xf32>) -> tensor<5x3xf32>
  return %y : tensor<5x3xf32>
}

// CHECK-LABEL: @scores_from_integers(
// CHECK-COUNT-2: fc.fused
func.func @scores_from_integers(%q: tensor<5x4xi8>, %k: tensor<4x7xi8>, %v: tensor<7x3xf32>) -> tensor<5x3xf32> {
  %dots = fc.contract %q, %k : (tensor<5x4xi8>, tensor<4x7xi8>) -> tensor<5x7xi32>
  %s = fc.map(%dots) : (tensor<5x7xi32>) -> tensor<5x7xf32> {
  ^bb0(%a: i32):
    %r = arith.sitofp %a : i32 to f32
    fc.yield %r : f32
  }
  %y = fc.attend %s, %v : (tensor<5x7xf32>, tensor<7x3xf32>) -> tensor<5x3xf32>
  return %y : tensor<5x3xf32>
}
