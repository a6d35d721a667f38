// RUN: fusec-opt %s --fc-fuse --fc-inline --fc-outline --fc-schedule=processor=x86-64-v3 \
// RUN:   --fc-share-work --fc-plan-memory > %t
// RUN: FileCheck %s --check-prefix=CHOSEN < %t
// RUN: fusec-emit x86-64-v3 < %t | FileCheck %s
// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=sm_80 | FileCheck %s --check-prefix=GPU

// CHOSEN: #fc.butterflies<lanes = 8
// GPU: #fc.radix<threads = 32

// A power of two needs one table of roots, and one run of butterflies.
// CHECK-LABEL: @fourier_0(
// CHECK: math.cos
// CHECK-NOT: math.cos
// CHECK-COUNT-2: vector.fma {{.*}} : vector<8xf32>
// CHECK-NOT: vector.fma
// CHECK: llvm.intr.bitreverse
func.func @main(%x: tensor<16x64x1xf32>) -> tensor<16x33x2xf32> {
  %y = fc.fourier %x : (tensor<16x64x1xf32>) -> tensor<16x33x2xf32>
  return %y : tensor<16x33x2xf32>
}
