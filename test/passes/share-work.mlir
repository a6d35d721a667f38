// RUN: fusec-opt %s --fc-outline --fc-schedule --fc-share-work | FileCheck %s

// CHECK-LABEL: @too_little(
// CHECK: #fc.sharing<parts = <1, 0, 0>, per_thread = 4, work = <32>>
func.func @too_little(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = fc.map(%x) : (tensor<64xf32>) -> tensor<64xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<64xf32>
}

// CHECK-LABEL: @ample(
// CHECK: #fc.sharing<parts = <1000, 10, 0>
func.func @ample(%x: tensor<8000000xf32>) -> tensor<8000000xf32> {
  %y = fc.map(%x) : (tensor<8000000xf32>) -> tensor<8000000xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<8000000xf32>
}

// No part at all if it is empty.
// CHECK-LABEL: @symbolic(
// CHECK: #fc.sharing<parts = <min(1, 8*N)*max(1, N/1000), N/100000, N/6400000>
!t = tensor<?xf32, #fc.dims<8*N>>
func.func @symbolic(%x: !t) -> !t {
  %y = fc.map(%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  return %y : !t
}
