// RUN: fusec-opt %s --fc-layout | FileCheck %s

// CHECK-LABEL: @between_convs(
// CHECK: %[[C:.*]] = fc.conv
// CHECK: %[[S:.*]] = fc.view %arg2
// CHECK: %[[P:.*]] = fc.map(%[[C]], %[[S]])
// CHECK-NOT: fc.view
// CHECK: fc.conv %[[P]]
func.func @between_convs(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x4x1xf32>) -> (tensor<1x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %p = fc.map(%t, %s) : (tensor<1x4x6xf32>, tensor<1x4x1xf32>) -> tensor<1x4x6xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  %u = fc.view %p {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x4x6xf32>) -> tensor<1x6x4xf32>
  %y = fc.conv %u, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  return %y : tensor<1x6x4xf32>
}

// CHECK-LABEL: @concat(
// CHECK: fc.concat %{{.*}} {axis = 2
// CHECK-NEXT: fc.view
func.func @concat(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>) -> (tensor<1x8x6xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %y = fc.concat %t, %t {axis = 1}
      : (tensor<1x4x6xf32>, tensor<1x4x6xf32>) -> tensor<1x8x6xf32>
  return %y : tensor<1x8x6xf32>
}

// CHECK-LABEL: @reduce(
// CHECK: fc.reduce add %{{.*}} {axes = array<i64: 1>}
// CHECK-NEXT: fc.view
func.func @reduce(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>) -> (tensor<1x4x1xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %y = fc.reduce add %t {axes = array<i64: 2>}
      : (tensor<1x4x6xf32>) -> tensor<1x4x1xf32>
  return %y : tensor<1x4x1xf32>
}

// CHECK-LABEL: @gather(
// CHECK: fc.gather %{{.*}} {axes = array<i64: 0, -1, 2>
// CHECK-NEXT: fc.view
func.func @gather(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %i: tensor<1x1x9xi64>) -> (tensor<1x4x9xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %y = fc.gather %t, %i {axes = array<i64: 0, 1, -1>}
      : (tensor<1x4x6xf32>, tensor<1x1x9xi64>) -> tensor<1x4x9xf32>
  return %y : tensor<1x4x9xf32>
}

// CHECK-LABEL: @splitting_reshape(
// CHECK: fc.reshape {{.*}} -> tensor<1x6x2x2xf32>
// CHECK-NEXT: fc.view
func.func @splitting_reshape(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>) -> (tensor<1x2x2x6xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %y = fc.reshape %t
      : (tensor<1x4x6xf32>) -> tensor<1x2x2x6xf32>
  return %y : tensor<1x2x2x6xf32>
}

// It merges axes that the transpose swapped.
// CHECK-LABEL: @flatten(
// CHECK: fc.view
// CHECK-NEXT: fc.reshape
func.func @flatten(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>) -> (tensor<1x24xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %y = fc.reshape %t
      : (tensor<1x4x6xf32>) -> tensor<1x24xf32>
  return %y : tensor<1x24xf32>
}

// CHECK-LABEL: @map_after_reshape(
// CHECK: %[[M:.*]] = fc.contract
// CHECK: fc.map(%[[M]],
// CHECK: fc.reshape {{.*}} -> tensor<2x3x4xf32>
func.func @map_after_reshape(%x: tensor<6x5xf32>, %w: tensor<5x4xf32>, %s: tensor<1x1x4xf32>) -> (tensor<2x3x4xf32>) {
  %m = fc.contract %x, %w
      : (tensor<6x5xf32>, tensor<5x4xf32>) -> tensor<6x4xf32>
  %u = fc.reshape %m
      : (tensor<6x4xf32>) -> tensor<2x3x4xf32>
  %y = fc.map(%u, %s) : (tensor<2x3x4xf32>, tensor<1x1x4xf32>) -> tensor<2x3x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<2x3x4xf32>
}

// CHECK-LABEL: @crop(
// CHECK: %[[C:.*]] = fc.conv
// CHECK: fc.map(%[[C]],
// CHECK: fc.view
func.func @crop(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x4x1xf32>) -> (tensor<1x4x5xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %u = fc.view %t {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x4x6xf32>) -> tensor<1x4x5xf32>
  %y = fc.map(%u, %s) : (tensor<1x4x5xf32>, tensor<1x4x1xf32>) -> tensor<1x4x5xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x4x5xf32>
}

// The residual has no values for what is cropped.
// CHECK-LABEL: @crop_with_residual(
// CHECK: fc.conv
// CHECK-NEXT: %[[U:.*]] = fc.view
// CHECK: fc.map(%[[U]],
func.func @crop_with_residual(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %z: tensor<1x4x5xf32>) -> (tensor<1x4x5xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %u = fc.view %t {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x4x6xf32>) -> tensor<1x4x5xf32>
  %y = fc.map(%u, %z) : (tensor<1x4x5xf32>, tensor<1x4x5xf32>) -> tensor<1x4x5xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x4x5xf32>
}

// The slopes spread over the channels, and the one copy is channels-last.
// CHECK-LABEL: @pixel_shuffle(
// CHECK: %[[C:.*]] = fc.conv
// CHECK: fc.map(%[[C]],
// CHECK: fc.view {{.*}} -> tensor<1x6x2x2xf32>
// CHECK-NEXT: %[[R:.*]] = fc.reshape
// CHECK-NEXT: return %[[R]]
func.func @pixel_shuffle(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>) -> (tensor<1x12x2xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %c {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %s = fc.constant dense<0.5> : tensor<1x2x1xf32>
  %u = fc.reshape %t
      : (tensor<1x4x6xf32>) -> tensor<1x2x2x6xf32>
  %v = fc.view %u {axes = array<i64: 0, 1, 3, 2>, starts = #fc.dims<0, 0, 0, 0>, steps = array<i64: 1, 1, 1, 1>}
      : (tensor<1x2x2x6xf32>) -> tensor<1x2x6x2xf32>
  %d = fc.reshape %v
      : (tensor<1x2x6x2xf32>) -> tensor<1x2x12xf32>
  %p = fc.map(%d, %s) : (tensor<1x2x12xf32>, tensor<1x2x1xf32>) -> tensor<1x2x12xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  %y = fc.view %p {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x2x12xf32>) -> tensor<1x12x2xf32>
  return %y : tensor<1x12x2xf32>
}

// A transposed residual must not pull the map away from its convolution.
// CHECK-LABEL: @conv_leads(
// CHECK: %[[C:.*]] = fc.conv
// CHECK: %[[T:.*]] = fc.view %arg2
// CHECK: fc.map(%[[T]], %[[C]])
func.func @conv_leads(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %z: tensor<1x4x6xf32>) -> (tensor<1x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %t = fc.view %z {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x4x6xf32>) -> tensor<1x6x4xf32>
  %y = fc.map(%t, %c) : (tensor<1x6x4xf32>, tensor<1x6x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x6x4xf32>
}

// Merged, the pad would uncover what the slice cut off.
// CHECK-LABEL: @pad_of_slice(
// CHECK: fc.view
// CHECK-NEXT: fc.view
func.func @pad_of_slice(%x: tensor<8xf32>) -> (tensor<6xf32>) {
  %s = fc.view %x {axes = array<i64: 0>, starts = #fc.dims<2>, steps = array<i64: 1>}
      : (tensor<8xf32>) -> tensor<4xf32>
  %y = fc.view %s {axes = array<i64: 0>, starts = #fc.dims<-1>, steps = array<i64: 1>, fill = 0.0 : f32}
      : (tensor<4xf32>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}

// CHECK-LABEL: @reshape_passes_a_slice(
// CHECK-NEXT: fc.reshape{{.*}}-> tensor<5x6x8xf32>
// CHECK-NEXT: fc.view{{.*}}starts = #fc.dims<0, 2, 0>
// CHECK-NEXT: return
func.func @reshape_passes_a_slice(%x: tensor<5x48xf32>) -> tensor<5x2x8xf32> {
  %s = fc.view %x {axes = array<i64: 0, 1>, starts = #fc.dims<0, 16>, steps = array<i64: 1, 1>}
      : (tensor<5x48xf32>) -> tensor<5x16xf32>
  %y = fc.reshape %s : (tensor<5x16xf32>) -> tensor<5x2x8xf32>
  return %y : tensor<5x2x8xf32>
}

// CHECK-LABEL: @uneven_slice_stays(
// CHECK-NEXT: fc.view
// CHECK-NEXT: fc.reshape
func.func @uneven_slice_stays(%x: tensor<5x48xf32>) -> tensor<80xf32> {
  %s = fc.view %x {axes = array<i64: 0, 1>, starts = #fc.dims<0, 16>, steps = array<i64: 1, 1>}
      : (tensor<5x48xf32>) -> tensor<5x16xf32>
  %y = fc.reshape %s : (tensor<5x16xf32>) -> tensor<80xf32>
  return %y : tensor<80xf32>
}

// The axis that only the indices have stays with the one that it samples.
// CHECK-LABEL: @gather_with_taps(
// CHECK: fc.gather %arg0, %{{.*}} {axes = array<i64: 0, -1, 3>{{.*}} -> tensor<1x9x2x4xf32>
// CHECK-NEXT: fc.view
func.func @gather_with_taps(%x: tensor<1x6x4xf32>, %i: tensor<1x1x9x2xi64>) -> tensor<1x4x9x2xf32> {
  %t = fc.view %x {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  %y = fc.gather %t, %i {axes = array<i64: 0, 1, -1>}
      : (tensor<1x4x6xf32>, tensor<1x1x9x2xi64>) -> tensor<1x4x9x2xf32>
  return %y : tensor<1x4x9x2xf32>
}

// An upsampled map that is cropped to its skip's size is made channels-last too.
// CHECK-LABEL: @cropped_upsampling(
// CHECK: fc.reshape {{.*}} -> tensor<1x6x4xf32>
// CHECK: fc.map({{.*}} -> tensor<1x5x4xf32>
func.func @cropped_upsampling(%skip: tensor<1x5x4xf32>, %x: tensor<1x3x4xf32>, %w: tensor<1x4x4xf32>) -> tensor<1x4x5xf32> {
  %a = fc.conv %skip, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x5x4xf32>, tensor<1x4x4xf32>) -> tensor<1x5x4xf32>
  %near = fc.view %a {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x5x4xf32>) -> tensor<1x4x5xf32>
  %b = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x3x4xf32>, tensor<1x4x4xf32>) -> tensor<1x3x4xf32>
  %split = fc.reshape %b : (tensor<1x3x4xf32>) -> tensor<1x3x1x4xf32>
  %twice = fc.view %split {axes = array<i64: 0, 3, 1, 2>, starts = #fc.dims<0, 0, 0, 0>, steps = array<i64: 1, 1, 1, 0>}
      : (tensor<1x3x1x4xf32>) -> tensor<1x4x3x2xf32>
  %large = fc.reshape %twice : (tensor<1x4x3x2xf32>) -> tensor<1x4x6xf32>
  %far = fc.view %large {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x4x6xf32>) -> tensor<1x4x5xf32>
  %y = fc.map(%near, %far) : (tensor<1x4x5xf32>, tensor<1x4x5xf32>) -> tensor<1x4x5xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.addf %p, %q : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x4x5xf32>
}
