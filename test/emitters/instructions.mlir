// RUN: fusec-opt %s --fc-fuse --fc-schedule='processor=x86-64-v2 prefer=matmul' --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v2 | FileCheck %s -DMULTIPLY=x86.sse2.pmadd.wd
// RUN: fusec-opt %s --fc-fuse --fc-schedule='processor=x86-64-v3 prefer=matmul' --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3 | FileCheck %s -DMULTIPLY=x86.avx2.pmadd.wd
// RUN: fusec-opt %s --fc-fuse --fc-schedule='processor=x86-64-v4 prefer=matmul' --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v4 | FileCheck %s -DMULTIPLY=x86.avx512.pmaddw.d.512
// RUN: fusec-opt %s --fc-fuse --fc-schedule='processor=x86-64-v3+avxvnni prefer=matmul' --fc-share-work \
// RUN:   --fc-plan-memory | fusec-emit x86-64-v3+avxvnni | FileCheck %s -DMULTIPLY=x86.avx512.vpdpbusd.256

// CHECK-LABEL: @contract_0(
// CHECK: scf.for {{.*}} iter_args({{.*}}xi32>
// CHECK-NOT: scf.yield
// CHECK: llvm.call_intrinsic "llvm.[[MULTIPLY]]"
// CHECK: scf.yield
// CHECK-NOT: llvm.store
// CHECK: math.absi
// CHECK-NOT: llvm.store
// CHECK: {{llvm.store|llvm.intr.masked.store}}
// CHECK-NOT: llvm.store
// CHECK: return
func.func @main(%x: tensor<1x64xui8>) -> tensor<1x4xi32> {
  %w = fc.constant dense<1> : tensor<64x4xi8>
  %sums = fc.contract %x, %w : (tensor<1x64xui8>, tensor<64x4xi8>) -> tensor<1x4xi32>
  %y = fc.map(%sums) : (tensor<1x4xi32>) -> tensor<1x4xi32> {
  ^bb0(%a: i32):
    %r = math.absi %a : i32
    fc.yield %r : i32
  }
  return %y : tensor<1x4xi32>
}
