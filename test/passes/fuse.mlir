// RUN: fusec-opt %s --fc-fuse | FileCheck %s
// RUN: fusec-opt %s --fc-fuse=max-ops=0 | FileCheck %s --check-prefix=APART

// CHECK-LABEL: @conv_bias_prelu(
// CHECK-NEXT: fc.fused
// CHECK: fc.conv
// CHECK-NEXT: fc.map
// CHECK: arith.addf
// CHECK-NEXT: fc.prelu
// CHECK-NOT: fc.fused
// APART-LABEL: @conv_bias_prelu(
// APART-COUNT-3: fc.fused
// APART-LABEL: @preactivation_is_read(
func.func @conv_bias_prelu(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x1x4xf32>) -> (tensor<1x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %u = fc.map(%c, %s) : (tensor<1x6x4xf32>, tensor<1x1x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  %y = fc.map(%u, %s) : (tensor<1x6x4xf32>, tensor<1x1x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x6x4xf32>
}

// CHECK-LABEL: @preactivation_is_read(
// CHECK-NEXT: :2 = fc.fused
// CHECK: fc.prelu
// CHECK-NOT: fc.fused
func.func @preactivation_is_read(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x1x4xf32>) -> (tensor<1x6x4xf32>, tensor<1x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %y = fc.map(%c, %s) : (tensor<1x6x4xf32>, tensor<1x1x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  return %y, %c : tensor<1x6x4xf32>, tensor<1x6x4xf32>
}

// Nothing has read the convolution yet, so it can wait for the pool.
// CHECK-LABEL: @residual_comes_later(
// CHECK: fc.fused
// CHECK: fc.window
// CHECK: fc.fused
// CHECK: fc.conv
// CHECK: arith.addf
// CHECK-NEXT: fc.prelu
// CHECK-NOT: fc.fused
func.func @residual_comes_later(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x1x4xf32>, %z: tensor<1x8x4xf32>) -> (tensor<1x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %p = fc.window max %z {sizes = array<i64: 3>, strides = array<i64: 1>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x8x4xf32>) -> tensor<1x6x4xf32>
  %u = fc.map(%c, %p) : (tensor<1x6x4xf32>, tensor<1x6x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  %y = fc.map(%u, %s) : (tensor<1x6x4xf32>, tensor<1x1x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x6x4xf32>
}

// In the first kernel, the sum would close a cycle.
// CHECK-LABEL: @skip_connection(
// CHECK: fc.fused
// CHECK: fc.conv
// CHECK-NOT: arith.addf
// CHECK: fc.fused
// CHECK: fc.window
// CHECK: arith.addf
// CHECK-NOT: fc.fused
func.func @skip_connection(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x1x4xf32>) -> (tensor<1x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %p = fc.window max %c {sizes = array<i64: 1>, strides = array<i64: 1>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x6x4xf32>) -> tensor<1x6x4xf32>
  %y = fc.map(%c, %p) : (tensor<1x6x4xf32>, tensor<1x6x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x6x4xf32>
}

// CHECK-LABEL: @two_chains_meet(
// CHECK-NEXT: fc.fused
// CHECK: fc.conv
// CHECK: arith.negf
// CHECK-NEXT: arith.addf
// CHECK-NOT: fc.fused
func.func @two_chains_meet(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x1x4xf32>) -> (tensor<1x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %n = fc.map(%x) : (tensor<1x6x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %y = fc.map(%c, %n) : (tensor<1x6x4xf32>, tensor<1x6x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x6x4xf32>
}

// CHECK-LABEL: @padded_residual(
// CHECK-NEXT: fc.fused
// CHECK: fc.view %{{.*}}fill
// CHECK: arith.addf
// CHECK-NOT: fc.fused
func.func @padded_residual(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x1x4xf32>, %z: tensor<1x6x2xf32>) -> (tensor<1x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %p = fc.view %z {axes = array<i64: 0, 1, 2>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>, fill = 0.0 : f32}
      : (tensor<1x6x2xf32>) -> tensor<1x6x4xf32>
  %y = fc.map(%c, %p) : (tensor<1x6x4xf32>, tensor<1x6x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<1x6x4xf32>
}

// CHECK-LABEL: @transposed_output(
// CHECK-NEXT: fc.fused
// CHECK: fc.prelu
// CHECK: fc.view
// CHECK-NEXT: fc.yield
// CHECK-NOT: fc.fused
func.func @transposed_output(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x1x4xf32>) -> (tensor<1x4x6xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %p = fc.map(%c, %s) : (tensor<1x6x4xf32>, tensor<1x1x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = fc.prelu %a, %b : f32
    fc.yield %r : f32
  }
  %y = fc.view %p {axes = array<i64: 0, 2, 1>, starts = #fc.dims<0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<1x6x4xf32>) -> tensor<1x4x6xf32>
  return %y : tensor<1x4x6xf32>
}

// CHECK-LABEL: @broadcast_consumer(
// CHECK: fc.fused
// CHECK: fc.conv
// CHECK: fc.fused{{.*}}fc.unfused = "it reads its producer rearranged or broadcast"
func.func @broadcast_consumer(%x: tensor<1x6x4xf32>, %w: tensor<1x4x4xf32>, %s: tensor<1x1x4xf32>, %z: tensor<5x6x4xf32>) -> (tensor<5x6x4xf32>) {
  %c = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<1x4x4xf32>) -> tensor<1x6x4xf32>
  %y = fc.map(%z, %c) : (tensor<5x6x4xf32>, tensor<1x6x4xf32>) -> tensor<5x6x4xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<5x6x4xf32>
}

// It would be computed once for each tap.
// CHECK-LABEL: @producer_of_conv(
// CHECK: fc.fused
// CHECK: arith.negf
// CHECK: fc.fused
// CHECK: fc.conv
func.func @producer_of_conv(%x: tensor<1x6x4xf32>, %w: tensor<3x4x4xf32>) -> (tensor<1x4x4xf32>) {
  %n = fc.map(%x) : (tensor<1x6x4xf32>) -> tensor<1x6x4xf32> {
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    fc.yield %r : f32
  }
  %y = fc.conv %n, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x6x4xf32>, tensor<3x4x4xf32>) -> tensor<1x4x4xf32>
  return %y : tensor<1x4x4xf32>
}

// CHECK-LABEL: @normalization(
// CHECK-NEXT: fc.fused
// CHECK: arith.mulf
// CHECK: fc.reduce add
// CHECK: math.sqrt
// CHECK: arith.divf
// CHECK-NOT: fc.fused
func.func @normalization(%x: tensor<6x40xf32>) -> tensor<6x40xf32> {
  %squares = fc.map(%x) : (tensor<6x40xf32>) -> tensor<6x40xf32> {
  ^bb0(%a: f32):
    %r = arith.mulf %a, %a : f32
    fc.yield %r : f32
  }
  %sum = fc.reduce add %squares {axes = array<i64: 1>} : (tensor<6x40xf32>) -> tensor<6x1xf32>
  %norm = fc.map(%sum) : (tensor<6x1xf32>) -> tensor<6x1xf32> {
  ^bb0(%a: f32):
    %r = math.sqrt %a : f32
    fc.yield %r : f32
  }
  %y = fc.map(%x, %norm) : (tensor<6x40xf32>, tensor<6x1xf32>) -> tensor<6x40xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.divf %a, %b : f32
    fc.yield %r : f32
  }
  return %y : tensor<6x40xf32>
}

// CHECK-LABEL: @only_like_reductions_share(
// CHECK-NEXT: :2 = fc.fused
// CHECK: fc.reduce min
// CHECK-NEXT: fc.reduce max
// CHECK: fc.fused
// CHECK: fc.reduce add
func.func @only_like_reductions_share(%x: tensor<6x40xf32>) -> (tensor<6x1xf32>, tensor<1x40xf32>, tensor<6x1xf32>) {
  %low = fc.reduce min %x {axes = array<i64: 1>} : (tensor<6x40xf32>) -> tensor<6x1xf32>
  %sum = fc.reduce add %x {axes = array<i64: 0>} : (tensor<6x40xf32>) -> tensor<1x40xf32>
  %high = fc.reduce max %x {axes = array<i64: 1>} : (tensor<6x40xf32>) -> tensor<6x1xf32>
  return %low, %sum, %high : tensor<6x1xf32>, tensor<1x40xf32>, tensor<6x1xf32>
}

// In the product's epilogue, the terms would be stored at full size.
// CHECK-LABEL: @terms_stay_with_their_sum(
// CHECK: fc.contract
// CHECK-NEXT: fc.yield
// CHECK: fc.fused{{.*}}shares a sweep
// CHECK: fc.map
// CHECK: fc.reduce add
// CHECK-NOT: fc.fused
func.func @terms_stay_with_their_sum(%x: tensor<6x6xf32>) -> (tensor<6x6xf32>, tensor<1x6xf32>) {
  %p = fc.contract %x, %x : (tensor<6x6xf32>, tensor<6x6xf32>) -> tensor<6x6xf32>
  %y, %terms = fc.map(%p, %x) : (tensor<6x6xf32>, tensor<6x6xf32>) -> (tensor<6x6xf32>, tensor<6x6xf32>) {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    %t = arith.mulf %a, %b : f32
    fc.yield %r, %t : f32, f32
  }
  %sum = fc.reduce add %terms {axes = array<i64: 0>} : (tensor<6x6xf32>) -> tensor<1x6xf32>
  return %y, %sum : tensor<6x6xf32>, tensor<1x6xf32>
}

// CHECK-LABEL: @nothing_joins_a_scan(
// CHECK: fc.scan
// CHECK: fc.fused{{.*}}scatter, scan or sort
func.func @nothing_joins_a_scan(%x: tensor<6xf32>) -> tensor<6xf32> {
  %s = fc.scan add %x {axis = 0} : (tensor<6xf32>) -> tensor<6xf32>
  %y = fc.map(%s) : (tensor<6xf32>) -> tensor<6xf32> {
  ^bb0(%a: f32):
    %r = math.sqrt %a : f32
    fc.yield %r : f32
  }
  return %y : tensor<6xf32>
}

// The sum reads bytes, a quarter of the memory.
// CHECK-LABEL: @dequantizes_in_the_reduction(
// CHECK: fc.fused
// CHECK: fc.quantize
// CHECK: fc.fused
// CHECK: fc.dequantize
// CHECK: fc.reduce add
func.func @dequantizes_in_the_reduction(%x: tensor<6x40xf32>, %w: tensor<40x40xf32>) -> tensor<6x1xf32> {
  %sums = fc.contract %x, %w : (tensor<6x40xf32>, tensor<40x40xf32>) -> tensor<6x40xf32>
  %bytes = fc.map(%sums) : (tensor<6x40xf32>) -> tensor<6x40xi8> {
  ^bb0(%a: f32):
    %s = arith.constant 0.5 : f32
    %z = arith.constant 3 : i8
    %r = fc.quantize %a, %s, %z : i8
    fc.yield %r : i8
  }
  %floats = fc.map(%bytes) : (tensor<6x40xi8>) -> tensor<6x40xf32> {
  ^bb0(%a: i8):
    %s = arith.constant 0.5 : f32
    %z = arith.constant 3 : i8
    %r = fc.dequantize %a, %s, %z : i8
    fc.yield %r : f32
  }
  %y = fc.reduce add %floats {axes = array<i64: 1>} : (tensor<6x40xf32>) -> tensor<6x1xf32>
  return %y : tensor<6x1xf32>
}
