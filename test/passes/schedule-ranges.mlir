// RUN: fusec-opt %s --fc-widen-sums --fc-outline --fc-schedule | FileCheck %s

module attributes {fc.ranges = {Few = array<i64: 1, 2>, Many = array<i64: 100, 200>,
                                Short = array<i64: 320, 639>}} {

// A quotient is not small for being one. A single row gets a tile of its own.
// CHECK-LABEL: @frames(
// CHECK: #fc.switch<rows = <samples/320>, limit = {{[1-5]}}, few = #fc.matmul<{{[^>]*}}rows = 1, columns = [[WIDTH:[23]]],{{.*}}many = #fc.matmul<{{[^>]*}}rows = {{[46]}}, columns = [[WIDTH]],
// CHECK-COUNT-1: fc.unpack
func.func @frames(%x: tensor<?x256xf32, #fc.dims<samples/320>>) -> tensor<?x256xf32, #fc.dims<samples/320>> {
  %w = fc.constant dense<1.0> : tensor<256x256xf32>
  %y = fc.contract %x, %w : (tensor<?x256xf32, #fc.dims<samples/320>>, tensor<256x256xf32>) -> tensor<?x256xf32, #fc.dims<samples/320>>
  return %y : tensor<?x256xf32, #fc.dims<samples/320>>
}

// CHECK-LABEL: @one_frame(
// CHECK: schedule = #fc.matmul<{{[^>]*}}rows = 1,
func.func @one_frame(%x: tensor<?x256xf32, #fc.dims<Short/320>>) -> tensor<?x256xf32, #fc.dims<Short/320>> {
  %w = fc.constant dense<1.0> : tensor<256x256xf32>
  %y = fc.contract %x, %w : (tensor<?x256xf32, #fc.dims<Short/320>>, tensor<256x256xf32>) -> tensor<?x256xf32, #fc.dims<Short/320>>
  return %y : tensor<?x256xf32, #fc.dims<Short/320>>
}

// CHECK-LABEL: @few_rows(
// CHECK-NOT: rows = {{[3-8]}},
func.func @few_rows(%x: tensor<?x256xf32, #fc.dims<Few>>) -> tensor<?x256xf32, #fc.dims<Few>> {
  %w = fc.constant dense<1.0> : tensor<256x256xf32>
  %y = fc.contract %x, %w : (tensor<?x256xf32, #fc.dims<Few>>, tensor<256x256xf32>) -> tensor<?x256xf32, #fc.dims<Few>>
  return %y : tensor<?x256xf32, #fc.dims<Few>>
}

// CHECK-LABEL: @many_rows(
// CHECK: schedule = #fc.matmul<{{[^>]*}}rows = {{[46]}},
func.func @many_rows(%x: tensor<?x256xf32, #fc.dims<Many>>) -> tensor<?x256xf32, #fc.dims<Many>> {
  %w = fc.constant dense<1.0> : tensor<256x256xf32>
  %y = fc.contract %x, %w : (tensor<?x256xf32, #fc.dims<Many>>, tensor<256x256xf32>) -> tensor<?x256xf32, #fc.dims<Many>>
  return %y : tensor<?x256xf32, #fc.dims<Many>>
}

// CHECK-LABEL: @rows_that_a_run_counts(
// CHECK-NOT: rows = {{[3-8]}},
func.func @rows_that_a_run_counts(%x: tensor<?x256xf32, #fc.dims<K>>) -> tensor<?x256xf32, #fc.dims<K>> attributes {fc.bounds = {K = #fc.dims<Few>}} {
  %w = fc.constant dense<1.0> : tensor<256x256xf32>
  %y = fc.contract %x, %w : (tensor<?x256xf32, #fc.dims<K>>, tensor<256x256xf32>) -> tensor<?x256xf32, #fc.dims<K>>
  return %y : tensor<?x256xf32, #fc.dims<K>>
}

// A range proves that f32 is accurate enough.
// CHECK-LABEL: @short_sum(
// CHECK: fc.reduce add %{{.*}} {axes
func.func @short_sum(%x: tensor<?xf32, #fc.dims<Many>>) -> tensor<1xf32> {
  %y = fc.reduce add %x {axes = array<i64: 0>} : (tensor<?xf32, #fc.dims<Many>>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}

}
