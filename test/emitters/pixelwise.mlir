// RUN: fusec-opt %s --fc-fuse --fc-inline --fc-outline --fc-schedule=processor=x86-64-v3 \
// RUN:   --fc-share-work --fc-plan-memory > %t
// RUN: FileCheck %s --check-prefix=CHOSEN < %t
// RUN: fusec-emit x86-64-v3 < %t | FileCheck %s

// CHOSEN: #fc.pixelwise<lanes = 8, vectors = 8

// Each tap is one weight for eight vectors of samples.
// CHECK-LABEL: @conv_0(
// CHECK: llvm.load {{.*}} -> f32
// CHECK-COUNT-8: vector.fma {{.*}} : vector<8xf32>
// CHECK-NEXT: scf.yield
func.func @main(%x: tensor<1x1123x1xf32>, %w: tensor<100x1x1xf32>) -> tensor<1x1024x1xf32> {
  %y = fc.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, spreads = array<i64: 1>, pads = #fc.dims<0, 0>, groups = 1}
      : (tensor<1x1123x1xf32>, tensor<100x1x1xf32>) -> tensor<1x1024x1xf32>
  return %y : tensor<1x1024x1xf32>
}
