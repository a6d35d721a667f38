// RUN: fusec-opt %s --fc-fuse --fc-outline --fc-fuse-images | FileCheck %s

#planes = #fc.pixels<format = "bgra", reversed = true, planar = true, means = [0.0, 0.0, 0.0],
                     deviations = [255.0, 255.0, 255.0], pitch = <in>>
#rows = #fc.pixels<format = "rgb", means = [0.0, 0.0, 0.0],
                   deviations = [255.0, 255.0, 255.0], pitch = <out>>

// CHECK-LABEL: @both_ends(
// CHECK-NEXT: %[[IMAGE:.*]] = fc.fused(%arg0, %arg1)
// CHECK: fc.decode
// CHECK-NEXT: fc.view
// CHECK-NEXT: fc.conv
// CHECK-NEXT: fc.encode
// CHECK: return %[[IMAGE]]
func.func @both_ends(%image: tensor<1x6x8x4xui8>, %w: tensor<1x1x3x3xf32>) -> tensor<1x6x8x3xui8> {
  %x = fc.decode %image {pixels = #planes} : (tensor<1x6x8x4xui8>) -> tensor<1x3x6x8xf32>
  %t = fc.view %x {axes = array<i64: 0, 2, 3, 1>, starts = #fc.dims<0, 0, 0, 0>, steps = array<i64: 1, 1, 1, 1>}
      : (tensor<1x3x6x8xf32>) -> tensor<1x6x8x3xf32>
  %y = fc.conv %t, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 1}
      : (tensor<1x6x8x3xf32>, tensor<1x1x3x3xf32>) -> tensor<1x6x8x3xf32>
  %out = fc.encode %y {pixels = #rows} : (tensor<1x6x8x3xf32>) -> tensor<1x6x8x3xui8>
  return %out : tensor<1x6x8x3xui8>
}

// CHECK-LABEL: @split_rows(
// CHECK-NEXT: fc.fused(%arg0)
// CHECK: fc.decode {{.*}} -> tensor<1x3x3x2x8xf32>
// CHECK-NEXT: fc.reduce
func.func @split_rows(%image: tensor<1x6x8x4xui8>) -> tensor<1x3x3x1x8xf32> {
  %x = fc.decode %image {pixels = #planes} : (tensor<1x6x8x4xui8>) -> tensor<1x3x6x8xf32>
  %r = fc.reshape %x : (tensor<1x3x6x8xf32>) -> tensor<1x3x3x2x8xf32>
  %y = fc.reduce add %r {axes = array<i64: 3>} : (tensor<1x3x3x2x8xf32>) -> tensor<1x3x3x1x8xf32>
  return %y : tensor<1x3x3x1x8xf32>
}

// No stride leads from one row's last pixel to the next one's first.
// CHECK-LABEL: @joined_rows(
// CHECK-NEXT: %[[COPY:.*]] = fc.fused(%arg0)
// CHECK: fc.decode {{.*}} -> tensor<1x3x6x8xf32>
// CHECK-NEXT: fc.map
// CHECK: fc.reshape %[[COPY]]
func.func @joined_rows(%image: tensor<1x6x8x4xui8>) -> tensor<3x1xf32> {
  %x = fc.decode %image {pixels = #planes} : (tensor<1x6x8x4xui8>) -> tensor<1x3x6x8xf32>
  %r = fc.reshape %x : (tensor<1x3x6x8xf32>) -> tensor<3x48xf32>
  %y = fc.reduce add %r {axes = array<i64: 1>} : (tensor<3x48xf32>) -> tensor<3x1xf32>
  return %y : tensor<3x1xf32>
}

// CHECK-LABEL: @also_floats(
// CHECK-NEXT: %[[BOTH:.*]]:2 = fc.fused(%arg0)
// CHECK: %[[SUMS:.*]] = fc.reduce
// CHECK-NEXT: %[[IMAGE:.*]] = fc.encode %[[SUMS]]
// CHECK-NEXT: fc.yield %[[SUMS]], %[[IMAGE]]
// CHECK: return %[[BOTH]]#0, %[[BOTH]]#1
func.func @also_floats(%x: tensor<2x6x8x3xf32>) -> (tensor<1x6x8x3xf32>, tensor<1x6x8x3xui8>) {
  %y = fc.reduce add %x {axes = array<i64: 0>} : (tensor<2x6x8x3xf32>) -> tensor<1x6x8x3xf32>
  %out = fc.encode %y {pixels = #rows} : (tensor<1x6x8x3xf32>) -> tensor<1x6x8x3xui8>
  return %y, %out : tensor<1x6x8x3xf32>, tensor<1x6x8x3xui8>
}
