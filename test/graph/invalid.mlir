// RUN: fusec-opt %s --split-input-file --verify-diagnostics

func.func @map_does_not_broadcast(%x: tensor<3xf32>) {
  // expected-error @below {{input [3] does not broadcast to [4]}}
  %y = fc.map(%x) : (tensor<3xf32>) -> tensor<4xf32> {
  ^bb0(%a: f32):
    fc.yield %a : f32
  }
  return
}

// -----

func.func @view_pads_without_fill(%x: tensor<3xf32>) {
  // expected-error @below {{leaves its source, but has no fill}}
  %y = fc.view %x {axes = array<i64: 0>, starts = #fc.dims<1>, steps = array<i64: 1>}
      : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @reshape_loses_elements(%x: tensor<3x4xf32>) {
  // expected-error @below {{turns 12 elements into 10}}
  %y = fc.reshape %x : (tensor<3x4xf32>) -> tensor<10xf32>
  return
}

// -----

func.func @conv_channels(%x: tensor<1x8x5xf32>, %w: tensor<3x2x4xf32>) {
  // expected-error @below {{can't apply [3,2,4] in 2 groups to [1,8,5]}}
  %y = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>,
                       spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 2}
      : (tensor<1x8x5xf32>, tensor<3x2x4xf32>) -> tensor<1x6x4xf32>
  return
}

// -----

func.func @contract_depths(%a: tensor<2x?xf32, #fc.dims<K>>, %b: tensor<?x2xf32, #fc.dims<L>>) {
  // expected-error @below {{can't multiply}}
  %y = fc.contract %a, %b
      : (tensor<2x?xf32, #fc.dims<K>>, tensor<?x2xf32, #fc.dims<L>>) -> tensor<2x2xf32>
  return
}

// -----

func.func @two_anchors(%x: tensor<2x2xf32>) {
  %y = fc.fused(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32> {
  ^bb0(%a: tensor<2x2xf32>):
    // expected-error @below {{has no place in this kernel}}
    %b = fc.contract %a, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %c = fc.contract %b, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    fc.yield %c : tensor<2x2xf32>
  }
  return
}

// -----

func.func @product_sums_halves(%x: tensor<2x2xf16>) {
  // expected-error @below {{can't sum products of 'f16' in 'f16'}}
  %y = fc.contract %x, %x : (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf16>
  return
}

// -----

func.func @kernel_converts_silently(%x: tensor<4xf16>) {
  // expected-error @below {{has a body whose types are not its own}}
  %y = fc.fused(%x) : (tensor<4xf16>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %r = fc.scan add %a {axis = 0} : (tensor<4xf32>) -> tensor<4xf32>
    fc.yield %r : tensor<4xf32>
  }
  return
}

// -----

func.func @schedule_for_another_op(%x: tensor<4xf32>) {
  // expected-error @below {{can't be computed as #fc.sliding}}
  %y = fc.fused(%x) {schedule = #fc.sliding<lanes = 8, pixels = 2>} : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %r = fc.scan add %a {axis = 0} : (tensor<4xf32>) -> tensor<4xf32>
    fc.yield %r : tensor<4xf32>
  }
  return
}

// -----

// expected-error @below {{failed to verify 'lanes': a positive count}}
func.func private @no_lanes() attributes {schedule = #fc.loops<lanes = 0>}

// -----

func.func @packed_otherwise(%x: tensor<2x3xf32>, %w: tensor<1x1x3x8xf32>) {
  // expected-error @below {{expected 'tensor<1x2x3x4xf32>'}}
  %u = fc.unpack %w {packing = #fc.packing<width = 4>} : (tensor<1x1x3x8xf32>) -> tensor<3x8xf32>
  %y = fc.contract %x, %u : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @packed_for_another_instruction(%x: tensor<2x4xi8>, %w: tensor<1x1x4x8xi8>) {
  // expected-error @below {{can't be computed as}}
  %y = fc.fused(%x, %w) {schedule = #fc.matmul<tile = <instruction = "pmaddwd", lanes = 8, rows = 2, columns = 1, unroll = 4, straight = 12>, band = 48>} : (tensor<2x4xi8>, tensor<1x1x4x8xi8>) -> tensor<2x8xi32> {
  ^bb0(%a: tensor<2x4xi8>, %b: tensor<1x1x4x8xi8>):
    %u = fc.unpack %b {packing = #fc.packing<width = 8>} : (tensor<1x1x4x8xi8>) -> tensor<4x8xi8>
    %c = fc.contract %a, %u : (tensor<2x4xi8>, tensor<4x8xi8>) -> tensor<2x8xi32>
    fc.yield %c : tensor<2x8xi32>
  }
  return
}

// -----

func.func @unknown_instruction(%x: tensor<2x4xf32>, %w: tensor<4x8xf32>) {
  // expected-error @below {{can't be computed as}}
  %y = fc.fused(%x, %w) {schedule = #fc.blocked<tile = <instruction = "fmb", lanes = 8, rows = 2, columns = 1, unroll = 4, straight = 12>, band = 48, blocking = <depth = 4, panels = 1, streams = 8, strip = 8, least_blocks = 4>>} : (tensor<2x4xf32>, tensor<4x8xf32>) -> tensor<2x8xf32> {
  ^bb0(%a: tensor<2x4xf32>, %b: tensor<4x8xf32>):
    %c = fc.contract %a, %b : (tensor<2x4xf32>, tensor<4x8xf32>) -> tensor<2x8xf32>
    fc.yield %c : tensor<2x8xf32>
  }
  return
}

// -----

func.func @gather_without_indices_for_an_axis(%x: tensor<4x2xf32>, %i: tensor<3x1xi64>) {
  // expected-error @below {{needs an axis or indices for each axis of its source}}
  %y = fc.gather %x, %i {axes = array<i64: -1, -1>} : (tensor<4x2xf32>, tensor<3x1xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @gather_from_a_map(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  %y = fc.fused(%x, %i) : (tensor<4xf32>, tensor<4xi64>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>, %j: tensor<4xi64>):
    %b = fc.map(%a) : (tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%v: f32):
      fc.yield %v : f32
    }
    // expected-error @below {{has no place in this kernel}}
    %c = fc.gather %b, %j {axes = array<i64: -1>} : (tensor<4xf32>, tensor<4xi64>) -> tensor<4xf32>
    fc.yield %c : tensor<4xf32>
  }
  return
}

// -----

func.func @too_many_frequencies(%x: tensor<8x1xf32>) {
  // expected-error @below {{no more frequencies than samples}}
  %y = fc.fourier %x : (tensor<8x1xf32>) -> tensor<9x2xf32>
  return
}
