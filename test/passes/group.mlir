// RUN: fusec-opt %s --fc-fuse --fc-schedule --fc-group=turn-bytes=3200 \
// RUN:   --fc-plan-memory | FileCheck %s

!t = tensor<1x1000x8xf32>
!half = tensor<1x500x8xf32>
!short = tensor<1x100x8xf32>

// Each kernel is a line ahead of the next. The two tensors between them hold a
// turn and two lines each, and keep those two elsewhere.
// CHECK-LABEL: @leads(
// CHECK-SAME: fc.arena = #fc.dims<6656>
// CHECK: fc.group <100>
// CHECK: #fc.pace<axis = 1, rate = 1, lead = 2>
// CHECK: #fc.pace<axis = 1, rate = 1, lead = 1>
// CHECK: #fc.pace<axis = 1, rate = 1, lead = 0>
func.func @leads(%x: !t) -> !t {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %b = fc.conv %a, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %c = fc.conv %b, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  return %c : !t
}

// CHECK-LABEL: @stride(
// CHECK: fc.group <50>
// CHECK: #fc.pace<axis = 1, rate = 2, lead = 0>
// CHECK: #fc.pace<axis = 1, rate = 1, lead = 0>
func.func @stride(%x: !t) -> !half {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %b = fc.conv %a, %w {strides = array<i64: 2>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !half
  return %b : !half
}

// The scan moves behind the group, although it stood between its kernels.
// CHECK-LABEL: @not_local(
// CHECK: fc.group
// CHECK-COUNT-3: #fc.pace<
// CHECK: fc.ungrouped = "it needs all the lines of an image"
// CHECK-NEXT: ^bb0
// CHECK-NEXT: fc.scan
func.func @not_local(%x: !t) -> (!t, !t) {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %sums = fc.scan add %a {axis = 1} : (!t) -> !t
  %b = fc.conv %a, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %c = fc.conv %b, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  return %sums, %c : !t, !t
}

// A second branch from the input joins the group that reads it.
// CHECK-LABEL: @branches(
// CHECK: fc.group
// CHECK-COUNT-3: #fc.pace<
// CHECK-NOT: fc.fused
// CHECK: return
func.func @branches(%x: !t) -> !t {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %b = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %c = fc.conv %a, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %d = fc.map(%b, %c) : (!t, !t) -> !t {
  ^bb0(%p: f32, %q: f32):
    %s = arith.addf %p, %q : f32
    fc.yield %s : f32
  }
  return %d : !t
}

// CHECK-LABEL: @fits_a_turn(
// CHECK-NOT: fc.group
// CHECK: return
func.func @fits_a_turn(%x: !short) -> !short {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!short, tensor<3x8x8xf32>) -> !short
  %b = fc.conv %a, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!short, tensor<3x8x8xf32>) -> !short
  return %b : !short
}

// CHECK-LABEL: @needed_whole(
// CHECK-NOT: fc.group
// CHECK: return
func.func @needed_whole(%x: !t) -> (!t, !t) {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %b = fc.conv %a, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  return %a, %b : !t, !t
}

// %c writes over the lines that %a has dropped, and %d over those of %b.
// CHECK-LABEL: @shares_rooms(
// CHECK: fc.group {{.*}} rooms = array<i64: 0, 1, 0, 1>
func.func @shares_rooms(%x: !t) -> !t {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %b = fc.conv %a, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %c = fc.conv %b, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %d = fc.conv %c, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %e = fc.conv %d, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  return %e : !t
}

// %b reads two lines back and none ahead, so %c would overwrite one that %a keeps.
// CHECK-LABEL: @keeps_rooms_apart(
// CHECK: fc.group {{.*}} rooms = array<i64: 0, 1, 2>
func.func @keeps_rooms_apart(%x: !t) -> !t {
  %w = fc.constant dense<1.0> : tensor<3x8x8xf32>
  %a = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %b = fc.conv %a, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<2, 0>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %c = fc.conv %b, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<2, 0>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  %d = fc.conv %c, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<1, 1>, groups = 1}
      : (!t, tensor<3x8x8xf32>) -> !t
  return %d : !t
}
