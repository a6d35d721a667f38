// RUN: fusec-opt %s --fc-outline --fc-plan-memory | FileCheck %s

// CHECK-LABEL: @places_alternate(
// CHECK-SAME: fc.arena = #fc.dims<256>
// CHECK: offsets = #fc.dims<0>
// CHECK: offsets = #fc.dims<128>
// CHECK: offsets = #fc.dims<0>
// CHECK: offsets = #fc.dims<-1>
func.func @places_alternate(%x: tensor<20xf32>) -> (tensor<20xf32>) {
  %p = fc.map(%x) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %q = fc.map(%p) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %u = fc.map(%q) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %y = fc.map(%u) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<20xf32>
}

// CHECK-LABEL: @residual_stays_alive(
// CHECK-SAME: fc.arena = #fc.dims<384>
// CHECK: offsets = #fc.dims<0>
// CHECK: offsets = #fc.dims<128>
// CHECK: offsets = #fc.dims<256>
func.func @residual_stays_alive(%x: tensor<20xf32>) -> (tensor<20xf32>) {
  %p = fc.map(%x) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %q = fc.map(%p) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %u = fc.map(%q) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %y = fc.map(%u, %p) : (tensor<20xf32>, tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<20xf32>
}

// CHECK-LABEL: @reshape_keeps_its_source_alive(
// CHECK: offsets = #fc.dims<0>
// CHECK: offsets = #fc.dims<128>
// CHECK: offsets = #fc.dims<256>
func.func @reshape_keeps_its_source_alive(%x: tensor<20xf32>) -> (tensor<4x5xf32>, tensor<20xf32>) {
  %p = fc.map(%x) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %q = fc.map(%p) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %u = fc.map(%q) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %v = fc.reshape %p
      : (tensor<20xf32>) -> tensor<4x5xf32>
  %y = fc.map(%v) : (tensor<4x5xf32>) -> tensor<4x5xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %z = fc.map(%u) : (tensor<20xf32>) -> tensor<20xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y, %z : tensor<4x5xf32>, tensor<20xf32>
}

// CHECK-LABEL: @symbolic(
// CHECK-SAME: fc.arena = #fc.dims<128*N>
// CHECK: offsets = #fc.dims<0>
// CHECK: offsets = #fc.dims<64*N>
// CHECK: offsets = #fc.dims<-1>
func.func @symbolic(%x: tensor<?x16xf32, #fc.dims<N>>) -> (tensor<?x16xf32, #fc.dims<N>>) {
  %p = fc.map(%x) : (tensor<?x16xf32, #fc.dims<N>>) -> tensor<?x16xf32, #fc.dims<N>> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %q = fc.map(%p) : (tensor<?x16xf32, #fc.dims<N>>) -> tensor<?x16xf32, #fc.dims<N>> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %u = fc.map(%q) : (tensor<?x16xf32, #fc.dims<N>>) -> tensor<?x16xf32, #fc.dims<N>> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %u : tensor<?x16xf32, #fc.dims<N>>
}

// A carried value has room for two. The loop may give back its input, which so
// lasts as long as the result: the branch can't have its place.
// CHECK-LABEL: @loop_and_branch(
// CHECK-SAME: fc.arena = #fc.dims<576>
// CHECK: fc.if {{.*}} {offsets = #fc.dims<448>}
// CHECK: fc.loop {{.*}} offsets = #fc.dims<320, 0>}
// CHECK: fc.if {{.*}} {offsets = #fc.dims<512>}
// CHECK: offsets = #fc.dims<-1>
func.func @loop_and_branch(%c: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %a = fc.if %c then @same else @same(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %b:2 = fc.loop "i" below <20> @twice(%a) {carried = 1} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<20x4xf32>)
  %y = fc.if %c then @first else @first(%b#0, %b#1) : (tensor<4xf32>, tensor<20x4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
func.func private @same(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func private @twice(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  return %x, %x : tensor<4xf32>, tensor<4xf32>
}
func.func private @first(%x: tensor<4xf32>, %all: tensor<20x4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// Sizes that a run reveals lie in a block, at their true size.
// CHECK-LABEL: @late(
// CHECK-SAME: fc.arena = #fc.dims<0>
// CHECK: fc.blocks = [#fc.dims<0, 64*K + 64*((max(0, -64*K + 64*N + 64) + 63)/64)>]
// CHECK: fc.blocks = [#fc.dims<0>]
func.func @late(%n: tensor<i64>, %x: tensor<?x16xf32, #fc.dims<N>>) -> tensor<?x16xf32, #fc.dims<N + 1>>
    attributes {fc.bounds = {K = #fc.dims<N>}} {
  fc.bind "K" = %n or "too many"
  %head = fc.view %x {axes = array<i64: 0, 1>, starts = #fc.dims<0, 0>, steps = array<i64: 1, 1>}
    : (tensor<?x16xf32, #fc.dims<N>>) -> tensor<?x16xf32, #fc.dims<K>>
  %tail = fc.view %x {axes = array<i64: 0, 1>, starts = #fc.dims<K - 1, 0>, steps = array<i64: 1, 1>}
    : (tensor<?x16xf32, #fc.dims<N>>) -> tensor<?x16xf32, #fc.dims<N - K + 1>>
  %y = fc.concat %head, %tail {axis = 0}
    : (tensor<?x16xf32, #fc.dims<K>>, tensor<?x16xf32, #fc.dims<N - K + 1>>) -> tensor<?x16xf32, #fc.dims<N + 1>>
  return %y : tensor<?x16xf32, #fc.dims<N + 1>>
}

// The space of %big is split between %a and %b, and merged again for %last.
// CHECK-LABEL: @splits_and_merges(
// CHECK-SAME: fc.arena = #fc.dims<512*N + 64>
// CHECK: offsets = #fc.dims<0>
// CHECK: offsets = #fc.dims<512*N>
// CHECK: offsets = #fc.dims<0>
// CHECK: offsets = #fc.dims<256*N>
// CHECK: offsets = #fc.dims<512*N>
// CHECK: offsets = #fc.dims<0>
!big = tensor<?xf32, #fc.dims<128*N>>
!half = tensor<?xf32, #fc.dims<64*N>>
!one = tensor<1xf32>
func.func @splits_and_merges(%x: !one) -> !one {
  %big = fc.view %x {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!one) -> !big
  %link = fc.view %big {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!big) -> !one
  %a = fc.view %link {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!one) -> !half
  %b = fc.scan add %a {axis = 0} : (!half) -> !half
  %i = fc.constant dense<0> : tensor<1xi64>
  %again = fc.gather %b, %i {axes = array<i64: -1>} : (!half, tensor<1xi64>) -> !one
  %last = fc.view %again {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!one) -> !big
  %y = fc.view %last {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!big) -> !one
  return %y : !one
}

// Either may be the larger.
// CHECK-LABEL: @unrelated_symbols(
// CHECK-SAME: fc.arena = #fc.dims<max(256*M, 512*N) + 64>
!other = tensor<?xf32, #fc.dims<64*M>>
func.func @unrelated_symbols(%x: !one) -> !one {
  %big = fc.view %x {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!one) -> !big
  %link = fc.view %big {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!big) -> !one
  %other = fc.view %link {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!one) -> !other
  %y = fc.view %other {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>} : (!other) -> !one
  return %y : !one
}

// By size, the first and last would share a place, and the two between them need one each.
// CHECK-LABEL: @placed_by_age(
// CHECK-SAME: fc.arena = #fc.dims<384>
func.func @placed_by_age(%x: tensor<1x48xf32>, %down: tensor<48x32xf32>, %up: tensor<32x48xf32>,
                         %wide: tensor<48x48xf32>, %narrow: tensor<32x32xf32>) -> tensor<1x48xf32> {
  %a = fc.contract %x, %wide : (tensor<1x48xf32>, tensor<48x48xf32>) -> tensor<1x48xf32>
  %b = fc.contract %a, %down : (tensor<1x48xf32>, tensor<48x32xf32>) -> tensor<1x32xf32>
  %c = fc.contract %b, %narrow : (tensor<1x32xf32>, tensor<32x32xf32>) -> tensor<1x32xf32>
  %d = fc.contract %c, %up : (tensor<1x32xf32>, tensor<32x48xf32>) -> tensor<1x48xf32>
  %y = fc.contract %d, %wide : (tensor<1x48xf32>, tensor<48x48xf32>) -> tensor<1x48xf32>
  return %y : tensor<1x48xf32>
}

// A block is taken again once all that it held is dead, but not before.
// CHECK-LABEL: @blocks_are_shared(
// CHECK: fc.bind "A"
// CHECK: fc.blocks = [#fc.dims<0, 128*A>]
// CHECK: fc.bind "B"
// CHECK: fc.blocks = [#fc.dims<1, 64*B>]
// CHECK: fc.bind "C"
// CHECK: fc.blocks = [#fc.dims<0, 128*C>]
func.func @blocks_are_shared(%n: tensor<i64>, %x: tensor<?x32xf32, #fc.dims<N>>) -> tensor<1x32xf32>
    attributes {fc.bounds = {A = #fc.dims<>, B = #fc.dims<>, C = #fc.dims<>}} {
  fc.bind "A" = %n or "A"
  %a = fc.view %x {axes = array<i64: 0, 1>, starts = #fc.dims<0, 0>, steps = array<i64: 1, 1>}
    : (tensor<?x32xf32, #fc.dims<N>>) -> tensor<?x32xf32, #fc.dims<A>>
  fc.bind "B" = %n or "B"
  %b = fc.view %a {axes = array<i64: 0, 1>, starts = #fc.dims<0, 0>, steps = array<i64: 1, 1>}
    : (tensor<?x32xf32, #fc.dims<A>>) -> tensor<?x16xf32, #fc.dims<B>>
  fc.bind "C" = %n or "C"
  %c = fc.view %b {axes = array<i64: 0, 1>, starts = #fc.dims<0, 0>, steps = array<i64: 1, 0>}
    : (tensor<?x16xf32, #fc.dims<B>>) -> tensor<?x32xf32, #fc.dims<C>>
  %y = fc.reduce add %c {axes = array<i64: 0>} : (tensor<?x32xf32, #fc.dims<C>>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}
