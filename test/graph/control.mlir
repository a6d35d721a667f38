// RUN: fusec-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @valid(
// CHECK: fc.bind "K" = %arg1
// CHECK: fc.if %arg0 then @same else @same(%arg2)
// CHECK: fc.loop "i" below <K> @twice(%0) {carried = 1 : i64}
func.func @valid(%c: tensor<i1>, %n: tensor<i64>, %x: tensor<4xf32>) attributes {fc.bounds = {K = #fc.dims<8>}} {
  fc.bind "K" = %n
  %y = fc.if %c then @same else @same(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %z:2 = fc.loop "i" below <K> @twice(%y) {carried = 1} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<?x4xf32, #fc.dims<K>>)
  return
}
func.func private @same(tensor<4xf32>) -> tensor<4xf32>
func.func private @twice(tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)

// -----

func.func @unbounded(%n: tensor<i64>) {
  // expected-error @+1 {{names a symbol that has no bound}}
  fc.bind "K" = %n
  return
}

// -----

func.func @branches_differ(%c: tensor<i1>) {
  // expected-error @+1 {{needs a function of type '() -> tensor<4xf32>'}}
  %y = fc.if %c then @four else @five() : () -> tensor<4xf32>
  return
}
func.func private @four() -> tensor<4xf32>
func.func private @five() -> tensor<5xf32>

// -----

func.func @carried_changes(%x: tensor<4xf32>) {
  // expected-error @+1 {{a result like each carried input}}
  %y = fc.loop "i" below <3> @body(%x) {carried = 1} : (tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @no_condition(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs to carry its condition first}}
  %y = fc.loop "i" below <3> @body(%x) {carried = 1, conditional} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @short_stack() {
  // expected-error @+1 {{needs stacks as long as its limit}}
  %y = fc.loop "i" below <3> @body() {carried = 0} : () -> tensor<2x4xf32>
  return
}

// -----

func.func @unaligned_slices() {
  // expected-error @+1 {{would not stay aligned}}
  %y = fc.loop "i" below <3> @body() {carried = 0} : () -> tensor<3x5xf32>
  return
}
