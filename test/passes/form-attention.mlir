// RUN: fusec-opt %s --fc-form-attention | FileCheck %s

!rows = tensor<6x9x4xf32>
!keys = tensor<6x4x9xf32>
!scores = tensor<6x9x9xf32>
!totals = tensor<6x9x1xf32>

// CHECK-LABEL: @plain(
// CHECK-NEXT: %[[DOTS:.*]] = fc.contract
// CHECK-NEXT: fc.attend %[[DOTS]], %arg2 :
// CHECK-NEXT: return
func.func @plain(%q: !rows, %k: !keys, %v: !rows) -> !rows {
  %dots = fc.contract %q, %k : (!rows, !keys) -> !scores
  %peak = fc.reduce max %dots {axes = array<i64: 2>} : (!scores) -> !totals
  %powers = fc.map(%dots, %peak) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    %r = math.exp %d : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %powers {axes = array<i64: 2>} : (!scores) -> !totals
  %weights = fc.map(%powers, %sum) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %t: f32):
    %r = arith.divf %a, %t : f32
    fc.yield %r : f32
  }
  %y = fc.contract %weights, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @cleared(
// CHECK: fc.attend {{.*}} {clears_nan}
func.func @cleared(%q: !rows, %k: !keys, %v: !rows) -> !rows {
  %dots = fc.contract %q, %k : (!rows, !keys) -> !scores
  %peak = fc.reduce max %dots {axes = array<i64: 2>} : (!scores) -> !totals
  %powers = fc.map(%dots, %peak) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    %r = math.exp %d : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %powers {axes = array<i64: 2>} : (!scores) -> !totals
  %weights = fc.map(%powers, %sum) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %t: f32):
    %r = arith.divf %a, %t : f32
    fc.yield %r : f32
  }
  %safe = fc.map(%weights) : (!scores) -> !scores {
  ^bb0(%w: f32):
    %zero = arith.constant 0.0 : f32
    %bad = arith.cmpf une, %w, %w : f32
    %r = arith.select %bad, %zero, %w : f32
    fc.yield %r : f32
  }
  %y = fc.contract %safe, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @transposed(
// CHECK: fc.attend {{.*}} -> tensor<6x9x4xf32>
// CHECK-NEXT: fc.view {{.*}} -> tensor<6x4x9xf32>
func.func @transposed(%q: !rows, %k: !keys, %v: !rows) -> !keys {
  %dots = fc.contract %q, %k : (!rows, !keys) -> !scores
  %peak = fc.reduce max %dots {axes = array<i64: 2>} : (!scores) -> !totals
  %powers = fc.map(%dots, %peak) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    %r = math.exp %d : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %powers {axes = array<i64: 2>} : (!scores) -> !totals
  %weights = fc.map(%powers, %sum) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %t: f32):
    %r = arith.divf %a, %t : f32
    fc.yield %r : f32
  }
  %t = fc.view %weights {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>} : (!scores) -> !scores
  %y = fc.contract %k, %t : (!keys, !scores) -> !keys
  return %y : !keys
}

// CHECK-LABEL: @split_into_heads(
// CHECK: fc.contract {{.*}} -> tensor<2x3x9x9xf32>
// CHECK: fc.attend {{.*}} -> tensor<2x3x9x4xf32>
func.func @split_into_heads(%q: !rows, %k: !keys, %v: !rows) -> !rows {
  %dots = fc.contract %q, %k : (!rows, !keys) -> !scores
  %heads = fc.reshape %dots : (!scores) -> tensor<2x3x9x9xf32>
  %masked = fc.map(%heads) : (tensor<2x3x9x9xf32>) -> tensor<2x3x9x9xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %joined = fc.reshape %masked : (tensor<2x3x9x9xf32>) -> !scores
  %peak = fc.reduce max %joined {axes = array<i64: 2>} : (!scores) -> !totals
  %powers = fc.map(%joined, %peak) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    %r = math.exp %d : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %powers {axes = array<i64: 2>} : (!scores) -> !totals
  %weights = fc.map(%powers, %sum) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %t: f32):
    %r = arith.divf %a, %t : f32
    fc.yield %r : f32
  }
  %y = fc.contract %weights, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @weights_are_an_output(
// CHECK-NOT: fc.attend
// CHECK: return
func.func @weights_are_an_output(%q: !rows, %k: !keys, %v: !rows) -> (!rows, !scores) {
  %dots = fc.contract %q, %k : (!rows, !keys) -> !scores
  %peak = fc.reduce max %dots {axes = array<i64: 2>} : (!scores) -> !totals
  %powers = fc.map(%dots, %peak) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    %r = math.exp %d : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %powers {axes = array<i64: 2>} : (!scores) -> !totals
  %weights = fc.map(%powers, %sum) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %t: f32):
    %r = arith.divf %a, %t : f32
    fc.yield %r : f32
  }
  %y = fc.contract %weights, %v : (!scores, !rows) -> !rows
  return %y, %weights : !rows, !scores
}

// CHECK-LABEL: @along_the_queries(
// CHECK-NOT: fc.attend
// CHECK: return
func.func @along_the_queries(%q: !rows, %k: !keys, %v: !rows) -> !rows {
  %dots = fc.contract %q, %k : (!rows, !keys) -> !scores
  %peak = fc.reduce max %dots {axes = array<i64: 1>} : (!scores) -> tensor<6x1x9xf32>
  %powers = fc.map(%dots, %peak) : (!scores, tensor<6x1x9xf32>) -> !scores {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    %r = math.exp %d : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %powers {axes = array<i64: 1>} : (!scores) -> tensor<6x1x9xf32>
  %weights = fc.map(%powers, %sum) : (!scores, tensor<6x1x9xf32>) -> !scores {
  ^bb0(%a: f32, %t: f32):
    %r = arith.divf %a, %t : f32
    fc.yield %r : f32
  }
  %y = fc.contract %weights, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @no_softmax(
// CHECK-NOT: fc.attend
// CHECK: return
func.func @no_softmax(%q: !rows, %k: !keys, %v: !rows) -> !rows {
  %dots = fc.contract %q, %k : (!rows, !keys) -> !scores
  %peak = fc.reduce max %dots {axes = array<i64: 2>} : (!scores) -> !totals
  %powers = fc.map(%dots, %peak) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %m, %a : f32
    %r = math.exp %d : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %powers {axes = array<i64: 2>} : (!scores) -> !totals
  %weights = fc.map(%powers, %sum) : (!scores, !totals) -> !scores {
  ^bb0(%a: f32, %t: f32):
    %r = arith.divf %a, %t : f32
    fc.yield %r : f32
  }
  %y = fc.contract %weights, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @few_queries(
// CHECK-NOT: fc.attend
// CHECK: return
func.func @few_queries(%q: tensor<6x4x4xf32>, %k: !keys, %v: !rows) -> tensor<6x4x4xf32> {
  %dots = fc.contract %q, %k : (tensor<6x4x4xf32>, !keys) -> tensor<6x4x9xf32>
  %peak = fc.reduce max %dots {axes = array<i64: 2>} : (tensor<6x4x9xf32>) -> tensor<6x4x1xf32>
  %powers = fc.map(%dots, %peak) : (tensor<6x4x9xf32>, tensor<6x4x1xf32>) -> tensor<6x4x9xf32> {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    %r = math.exp %d : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %powers {axes = array<i64: 2>} : (tensor<6x4x9xf32>) -> tensor<6x4x1xf32>
  %weights = fc.map(%powers, %sum) : (tensor<6x4x9xf32>, tensor<6x4x1xf32>) -> tensor<6x4x9xf32> {
  ^bb0(%a: f32, %t: f32):
    %r = arith.divf %a, %t : f32
    fc.yield %r : f32
  }
  %y = fc.contract %weights, %v : (tensor<6x4x9xf32>, !rows) -> tensor<6x4x4xf32>
  return %y : tensor<6x4x4xf32>
}
