// RUN: fusec-opt %s --fc-fuse=max-ops=0 --fc-outline --fc-schedule --fc-plan-memory | FileCheck %s

!t = tensor<16x16xf32>

// Neither the model's input nor its output takes part.
// CHECK-LABEL: @map(
// CHECK-SAME: fc.arena = #fc.dims<1024>
// CHECK-NOT: updates
// CHECK: fc.fused(%0) {offsets = #fc.dims<0>, {{.*}}updates = 0
// CHECK-NOT: updates
func.func @map(%x: !t) -> !t {
  %p = fc.map(%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %q = fc.map(%p) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %y = fc.map(%q) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y : !t
}

// CHECK-LABEL: @still_needed(
// CHECK-NOT: updates
func.func @still_needed(%x: !t) -> tensor<32x16xf32> {
  %p = fc.map(%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %q = fc.map(%p) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %y = fc.concat %p, %q {axis = 0} : (!t, !t) -> tensor<32x16xf32>
  return %y : tensor<32x16xf32>
}

// CHECK-LABEL: @read_transposed(
// CHECK-NOT: updates
func.func @read_transposed(%x: !t) -> !t {
  %p = fc.map(%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %v = fc.view %p {axes = array<i64: 1, 0>, starts = #fc.dims<0, 0>, steps = array<i64: 1, 1>} : (!t) -> !t
  %q = fc.map(%v) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %y = fc.map(%q) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y : !t
}

// CHECK-LABEL: @read_by_a_gather(
// CHECK-NOT: updates
func.func @read_by_a_gather(%x: !t, %i: tensor<16x1xi64>) -> !t {
  %p = fc.map(%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %q = fc.gather %p, %i {axes = array<i64: -1, 1>} : (!t, tensor<16x1xi64>) -> !t
  %y = fc.map(%q) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y : !t
}

// CHECK-LABEL: @scatter(
// CHECK: fc.fused(%0, {{.*}}updates = 0
func.func @scatter(%x: !t, %i: tensor<1x1xi64>, %row: tensor<1x16xf32>) -> !t {
  %p = fc.map(%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %q = fc.scatter %p, %i, %row {axis = 0} : (!t, tensor<1x1xi64>, tensor<1x16xf32>) -> !t
  %y = fc.map(%q) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y : !t
}

// If the loop doesn't run, %r is %p.
// CHECK-LABEL: @also_behind_a_loop(
// CHECK-NOT: updates
func.func @also_behind_a_loop(%x: !t, %n: tensor<?xf32, #fc.dims<N>>) -> !t {
  %p = fc.scan add %x {axis = 0} : (!t) -> !t
  %r = fc.loop "i" below <N> @same(%p) {carried = 1} : (!t) -> !t
  %v = fc.view %r {axes = array<i64: 1, 0>, starts = #fc.dims<0, 0>, steps = array<i64: 1, 1>} : (!t) -> !t
  %q = fc.map(%p, %v) : (!t, !t) -> !t {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    fc.yield %s : f32
  }
  %y = fc.scan add %q {axis = 0} : (!t) -> !t
  return %y : !t
}
func.func private @same(%x: !t) -> !t {
  return %x : !t
}
