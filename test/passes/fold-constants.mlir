// RUN: fusec-opt %s --fc-fold-constants | FileCheck %s
// RUN: fusec-opt %s --fc-fold-constants=dequantize=false | FileCheck %s --check-prefix=KEEP

// CHECK-LABEL: @chain(
// CHECK-NEXT: fc.constant dense<{{\[\[}}2.000000e+00], [-1.500000e+00]]>
// CHECK-NEXT: return
func.func @chain() -> (tensor<2x1xf32>) {
  %x = fc.constant dense<[[2.0, -3.0]]> : tensor<1x2xf32>
  %s = fc.constant dense<0.5> : tensor<1x1xf32>
  %p = fc.map(%x, %s) : (tensor<1x2xf32>, tensor<1x1xf32>) -> tensor<1x2xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  %t = fc.view %p {axes = array<i64: 1, 0>, starts = #fc.dims<0, 0>, steps = array<i64: 1, 1>}
      : (tensor<1x2xf32>) -> tensor<2x1xf32>
  return %t : tensor<2x1xf32>
}

// CHECK-LABEL: @depends_on_input(
// CHECK: fc.map(%arg0
func.func @depends_on_input(%x: tensor<2xf32>) -> (tensor<2xf32>) {
  %c = fc.constant dense<1.0> : tensor<2xf32>
  %y = fc.map(%x, %c) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<2xf32>
}

// It would only make the library larger.
// CHECK-LABEL: @large_broadcast(
// CHECK: fc.view
func.func @large_broadcast() -> (tensor<1000x1000xf32>) {
  %c = fc.constant dense<1.0> : tensor<1x1xf32>
  %y = fc.view %c {axes = array<i64: 0, 1>, starts = #fc.dims<0, 0>, steps = array<i64: 0, 0>}
      : (tensor<1x1xf32>) -> tensor<1000x1000xf32>
  return %y : tensor<1000x1000xf32>
}

// CHECK-LABEL: @symbolic_broadcast(
// CHECK: fc.view
func.func @symbolic_broadcast(%x: tensor<?xf32, #fc.dims<N>>) -> (tensor<?xf32, #fc.dims<N>>) {
  %c = fc.constant dense<1.0> : tensor<1xf32>
  %y = fc.view %c {axes = array<i64: 0>, starts = #fc.dims<0>, steps = array<i64: 0>}
      : (tensor<1xf32>) -> tensor<?xf32, #fc.dims<N>>
  return %y : tensor<?xf32, #fc.dims<N>>
}

// The run reports it.
// CHECK-LABEL: @bad_index(
// CHECK: fc.gather
func.func @bad_index() -> (tensor<1xf32>) {
  %c = fc.constant dense<1.0> : tensor<2xf32>
  %i = fc.constant dense<2> : tensor<1xi64>
  %y = fc.gather %c, %i {axes = array<i64: -1>}
      : (tensor<2xf32>, tensor<1xi64>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}

// CHECK-LABEL: @dead(
// CHECK-NEXT: return
func.func @dead(%x: tensor<2xf32>) -> (tensor<2xf32>) {
  %y = fc.map(%x) : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %z = fc.map(%y) : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %x : tensor<2xf32>
}

// CHECK-LABEL: @quantized_weights(
// CHECK-NEXT: fc.constant dense<2.0
// KEEP: fc.dequantize
func.func @quantized_weights() -> tensor<2xf32> {
  %q = fc.constant dense<7> : tensor<2xui8>
  %s = fc.constant dense<0.5> : tensor<1xf32>
  %z = fc.constant dense<3> : tensor<1xui8>
  %y = fc.map(%q, %s, %z) : (tensor<2xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<2xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  return %y : tensor<2xf32>
}
