// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=sm_80 | FileCheck %s
// RUN: fusec-opt %s --fc-outline --fc-schedule='processor=sm_80 tf32=true' | FileCheck %s --check-prefix=TENSOR
// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=sm_75 | FileCheck %s --check-prefix=TURING

// CHECK-LABEL: @large(
// CHECK: fc.constant {{.*}} : tensor<1x128x32x1xf32>
// CHECK: #fc.shared<block = <instruction = "ffma", {{.*}}most = <1>>>
// TENSOR: #fc.mma<block = <instruction = "mma.tf32"
// TENSOR: fc.unpack {{.*}}tf32 = true
func.func @large(%x: tensor<1x224x224x3xf32>) -> (tensor<1x224x224x128xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x3x128xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x224x224x3xf32>, tensor<3x3x3x128xf32>) -> tensor<1x224x224x128xf32>
  return %y : tensor<1x224x224x128xf32>
}

// CHECK-LABEL: @small_output(
// CHECK: #fc.shared<{{.*}}split = <fill = {{[0-9][0-9]+}}, most = <18>>
func.func @small_output(%x: tensor<1x7x7x128xf32>) -> (tensor<1x7x7x64xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x128x64xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x7x7x128xf32>, tensor<3x3x128x64xf32>) -> tensor<1x7x7x64xf32>
  return %y : tensor<1x7x7x64xf32>
}

// The launch decides, since the depth may be anything.
// CHECK-LABEL: @symbolic_depth(
// CHECK: #fc.shared<{{.*}}split = <fill = 432, most = <{{.*}}K
func.func @symbolic_depth(%x: tensor<4x?xf32, #fc.dims<K>>, %w: tensor<?x4xf32, #fc.dims<K>>) -> tensor<4x4xf32> {
  %y = fc.contract %x, %w : (tensor<4x?xf32, #fc.dims<K>>, tensor<?x4xf32, #fc.dims<K>>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @bfloat(
// CHECK: #fc.mma<block = <instruction = "mma.bf16"
// TURING-LABEL: @bfloat(
// TURING: #fc.shared<{{.*}}stages = 2
func.func @bfloat(%x: tensor<1x56x56x32xbf16>) -> (tensor<1x56x56x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x32x32xbf16>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<1x56x56x32xbf16>, tensor<3x3x32x32xbf16>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// CHECK-LABEL: @depthwise(
// CHECK: #fc.threads<lanes = 4, threads = 256, resident = 1>
func.func @depthwise(%x: tensor<1x56x56x32xf32>) -> (tensor<1x56x56x32xf32>) {
  %w = fc.constant dense<1.0> : tensor<3x3x1x32xf32>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 32}
      : (tensor<1x56x56x32xf32>, tensor<3x3x1x32xf32>) -> tensor<1x56x56x32xf32>
  return %y : tensor<1x56x56x32xf32>
}

// CHECK-LABEL: @long_rows(
// CHECK: #fc.tree<team = <threads = 256, members = 16, {{.*}}most = <1>>>, lanes = 4
func.func @long_rows(%x: tensor<4x64xf32>) -> (tensor<4x1xf32>) {
  %y = fc.reduce add %x {axes = array<i64: 1>}
      : (tensor<4x64xf32>) -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// CHECK-LABEL: @short_rows(
// CHECK: #fc.threads<lanes = 1, threads = 256>
func.func @short_rows(%x: tensor<64x2xf32>) -> (tensor<64x1xf32>) {
  %y = fc.reduce add %x {axes = array<i64: 1>}
      : (tensor<64x2xf32>) -> tensor<64x1xf32>
  return %y : tensor<64x1xf32>
}

// CHECK-LABEL: @filter_gradient(
// CHECK-NEXT: fc.fused(%arg0, %arg1){{.*}}#fc.shared<{{.*}}split = <fill = {{[0-9][0-9]+}}
// CHECK-NOT: fc.unpack
func.func @filter_gradient(%x: tensor<64x56x56x64xf32>, %dy: tensor<64x56x56x64xf32>) -> (tensor<3x3x64x64xf32>) {
  %dw = fc.correlate %x, %dy {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<64x56x56x64xf32>, tensor<64x56x56x64xf32>) -> tensor<3x3x64x64xf32>
  return %dw : tensor<3x3x64x64xf32>
}

// Few images get a small tile, and many a large one.
// CHECK-LABEL: @symbolic_batch(
// CHECK: #fc.switch<rows = <784*N>, {{.*}}few = #fc.mma<{{.*}}rows = {{16|32}},{{.*}}many = {{.*}}rows = {{64|128|256}},
func.func @symbolic_batch(%x: tensor<?x28x28x128xf16, #fc.dims<N>>) -> tensor<?x28x28x128xf32, #fc.dims<N>> {
  %w = fc.constant dense<1.0> : tensor<3x3x128x128xf16>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 1}
      : (tensor<?x28x28x128xf16, #fc.dims<N>>, tensor<3x3x128x128xf16>) -> tensor<?x28x28x128xf32, #fc.dims<N>>
  return %y : tensor<?x28x28x128xf32, #fc.dims<N>>
}

// A warp takes a short row, and any number of blocks a long one.
// CHECK-LABEL: @symbolic_rows(
// CHECK: #fc.switch<rows = <T>, limit = 256, few = #fc.tree<{{.*}}members = 32, {{.*}}many = #fc.tree<{{.*}}members = 256, {{.*}}most = <T/2048>
func.func @symbolic_rows(%x: tensor<4x?xf32, #fc.dims<T>>) -> tensor<4x1xf32> {
  %y = fc.reduce add %x {axes = array<i64: 1>} : (tensor<4x?xf32, #fc.dims<T>>) -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// CHECK-LABEL: @lines(
// CHECK: #fc.prefix<team = <threads = 256, members = 256, split = <fill = 1728, most = <4>>>>
// CHECK: #fc.merging<
// CHECK: #fc.claims<
// CHECK: #fc.threads<
func.func @lines(%x: tensor<9000xf32>) -> tensor<9000xf32> {
  %sums = fc.scan add %x {axis = 0} : (tensor<9000xf32>) -> tensor<9000xf32>
  %order = fc.sort %sums {axis = 0} : (tensor<9000xf32>) -> tensor<9000xi64>
  %moved = fc.scatter %x, %order, %sums {axis = 0} : (tensor<9000xf32>, tensor<9000xi64>, tensor<9000xf32>) -> tensor<9000xf32>
  %y = fc.scatter add %moved, %order, %x {axis = 0} : (tensor<9000xf32>, tensor<9000xi64>, tensor<9000xf32>) -> tensor<9000xf32>
  return %y : tensor<9000xf32>
}

// A team shares a large window's taps, but only where the results are few.
// CHECK-LABEL: @large_windows(
// CHECK: #fc.threads<
// CHECK: #fc.terms<team = <threads = 256, members = 32, across = true,
func.func @large_windows(%x: tensor<1x64x64x512xf32>, %y: tensor<1x7x7x512xf32>) -> (tensor<1x58x58x512xf32>, tensor<1x1x1x512xf32>) {
  %w = fc.constant dense<1.0> : tensor<7x7x1x512xf32>
  %many = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 512}
      : (tensor<1x64x64x512xf32>, tensor<7x7x1x512xf32>) -> tensor<1x58x58x512xf32>
  %few = fc.conv %y, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 512}
      : (tensor<1x7x7x512xf32>, tensor<7x7x1x512xf32>) -> tensor<1x1x1x512xf32>
  return %many, %few : tensor<1x58x58x512xf32>, tensor<1x1x1x512xf32>
}
