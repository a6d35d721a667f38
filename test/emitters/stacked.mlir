// RUN: fusec-opt %s --fc-fuse --fc-schedule=processor=x86-64-v3+avxvnni --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3+avxvnni | FileCheck %s

// Each pixel loads one new stack of three bytes, and multiplies three stacks.
// CHECK-LABEL: @conv_0(
// CHECK: scf.for {{.*}} iter_args({{.*}}vector<32xi8>, vector<32xi8>)
// CHECK-COUNT-3: llvm.load {{.*}} -> vector<8xi8>
// CHECK-NOT: llvm.load
// CHECK-COUNT-3: vpdpbusd
// CHECK-NOT: vpdpbusd
// CHECK: math.absi
// CHECK: llvm.store
// CHECK: scf.yield
func.func @main(%x: tensor<1x3x12x8xui8>) -> tensor<1x1x10x8xi32> {
  %w = fc.constant dense<1> : tensor<3x3x1x8xi8>
  %sums = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<0, 0, 0, 0>, groups = 8}
      : (tensor<1x3x12x8xui8>, tensor<3x3x1x8xi8>) -> tensor<1x1x10x8xi32>
  %y = fc.map(%sums) : (tensor<1x1x10x8xi32>) -> tensor<1x1x10x8xi32> {
  ^bb0(%a: i32):
    %r = math.absi %a : i32
    fc.yield %r : i32
  }
  return %y : tensor<1x1x10x8xi32>
}
