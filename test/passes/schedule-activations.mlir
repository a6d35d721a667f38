// RUN: fusec-opt %s --fc-fuse --fc-outline --fc-schedule | FileCheck %s
// RUN: fusec-opt %s --fc-fuse --fc-outline --fc-schedule=processor=sm_80 | FileCheck %s --check-prefix=GPU

!heads = tensor<3x?x64xf32, #fc.dims<S>>
!keys = tensor<3x64x?xf32, #fc.dims<S>>
!scores = tensor<3x?x?xf32, #fc.dims<S, S>>

// One kernel, which packs the keys as it goes. A GPU's are packed as they lie.
// CHECK-LABEL: @scores(
// CHECK-NEXT: fc.fused(%arg0, %arg1){{.*}}#fc.blocked<{{.*}}depth = 64,
// CHECK: fc.view
// CHECK-NOT: fc.unpack
// CHECK-NOT: fc.fused
// CHECK: return
// GPU-LABEL: @scores(
// GPU-NEXT: %[[KEYS:.*]] = fc.reshape %arg1
// GPU-NEXT: fc.fused(%arg0, %[[KEYS]]){{.*}}#fc.shared
// GPU-NOT: fc.view
// GPU: fc.unpack
func.func @scores(%q: !heads, %k: !heads) -> !scores {
  %t = fc.view %k {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>} : (!heads) -> !keys
  %y = fc.contract %q, %t : (!heads, !keys) -> !scores
  return %y : !scores
}

// CHECK-LABEL: @symbolic_reduction(
// CHECK-NEXT: fc.fused(%arg0, %arg1){{.*}}#fc.blocked<{{.*}}depth = 256,
// One copy transposes and pads them.
// GPU-LABEL: @symbolic_reduction(
// GPU: #fc.threads
// GPU-NOT: #fc.threads
// GPU: #fc.shared
func.func @symbolic_reduction(%p: !scores, %v: !heads) -> !heads {
  %y = fc.contract %p, %v : (!scores, !heads) -> !heads
  return %y : !heads
}

// CHECK-LABEL: @even_slices(
// CHECK: depth = 150,
func.func @even_slices(%x: tensor<60x300xf32>, %w: tensor<300x64xf32>) -> tensor<60x64xf32> {
  %y = fc.contract %x, %w : (tensor<60x300xf32>, tensor<300x64xf32>) -> tensor<60x64xf32>
  return %y : tensor<60x64xf32>
}

// CHECK-LABEL: @one_column(
// CHECK: #fc.matmul<{{.*}}narrow = true
func.func @one_column(%x: tensor<60x300xf32>, %w: tensor<300x1xf32>) -> tensor<60x1xf32> {
  %y = fc.contract %x, %w : (tensor<60x300xf32>, tensor<300x1xf32>) -> tensor<60x1xf32>
  return %y : tensor<60x1xf32>
}

// One copy both transposes these weights and cuts them into blocks.
// CHECK-LABEL: @transposed_weights(
// CHECK: fc.fused({{.*}} -> tensor<1x4x3x32x16xf32>
// CHECK-NOT: #fc.loops
// CHECK: fc.fused({{.*}}#fc.tiled
// CHECK-NOT: fc.view
// CHECK: return
func.func @transposed_weights(%x: tensor<1x62x32xf32>, %w: tensor<64x32x3xf32>) -> tensor<1x60x64xf32> {
  %t = fc.view %w {axes = array<i64: 2, 1, 0>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<64x32x3xf32>) -> tensor<3x32x64xf32>
  %y = fc.conv %x, %t {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x62x32xf32>, tensor<3x32x64xf32>) -> tensor<1x60x64xf32>
  return %y : tensor<1x60x64xf32>
}
