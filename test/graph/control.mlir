// RUN: fusec-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @valid(
// CHECK: fc.bind "K" = %arg1
// CHECK: fc.if %arg0 then @same else @same(%arg2)
// CHECK: fc.loop "i" below <K> @twice(%0) {carried = 1 : i64}
func.func @valid(%c: tensor<i1>, %n: tensor<i64>, %x: tensor<4xf32>) attributes {fc.bounds = {K = #fc.dims<8>}} {
  fc.bind "K" = %n or "too many"
  %y = fc.if %c then @same else @same(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %z:2 = fc.loop "i" below <K> @twice(%y) {carried = 1} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<?x4xf32, #fc.dims<K>>)
  return
}
func.func private @same(tensor<4xf32>) -> tensor<4xf32>
func.func private @twice(tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)

// -----

func.func @undeclared(%n: tensor<i64>) {
  // expected-error @+1 {{names a symbol that fc.bounds lacks}}
  fc.bind "K" = %n or "too many"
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

// -----

// CHECK-LABEL: @ragged(
// CHECK: fc.derive "side" {
// CHECK: sets = {extent = #fc.dims<4, side>}
// CHECK: sets = {length = #fc.dims<4, broadcast(length, side)>}
!side = tensor<?xf32, #fc.dims<side>>
!length = tensor<?xf32, #fc.dims<length>>
func.func @ragged(%c: tensor<i1>, %x: tensor<4xf32>) attributes {fc.bounds = {extent = #fc.dims<>, length = #fc.dims<>}} {
  fc.derive "side" {
    %0 = fc.map() : () -> tensor<i64> {
      %n = fc.dim <N>
      fc.yield %n : i64
    }
    fc.yield %0 : tensor<i64>
  }
  %y = fc.if %c then @four else @side() {sets = {extent = #fc.dims<4, side>}} : () -> tensor<?xf32, #fc.dims<extent>>
  %z = fc.loop "i" below <3> @stretch(%x) {carried = 1, sets = {length = #fc.dims<4, broadcast(side, length)>}} : (tensor<4xf32>) -> !length
  return
}
func.func private @four() -> tensor<4xf32>
func.func private @side() -> !side
func.func private @stretch(!length) -> tensor<?xf32, #fc.dims<broadcast(length, side)>>

// -----

func.func @sets_another_extent(%c: tensor<i1>) {
  // expected-error @+1 {{needs a function of type '() -> tensor<5xf32>'}}
  %y = fc.if %c then @four else @four() {sets = {extent = #fc.dims<4, 5>}} : () -> tensor<?xf32, #fc.dims<extent>>
  return
}
func.func private @four() -> tensor<4xf32>
