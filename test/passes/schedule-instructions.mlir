// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=x86-64-v3 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=x86-64-v3+avxvnni | FileCheck %s --check-prefixes=CHECK,VNNI
// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=armv8-a+dotprod | FileCheck %s --check-prefixes=CHECK,DOT

// CHECK-LABEL: @unsigned_by_signed(
// CHECK: fc.constant {{.*}}xi8>
// AVX2: instruction = "pmaddwd"
// AVX2: step = 2
// VNNI: instruction = "vpdpbusd"
// VNNI: step = 4
// DOT: instruction = "imul"
func.func @unsigned_by_signed(%x: tensor<60x64xui8>) -> tensor<60x64xi32> {
  %w = fc.constant dense<1> : tensor<64x64xi8>
  %y = fc.contract %x, %w : (tensor<60x64xui8>, tensor<64x64xi8>) -> tensor<60x64xi32>
  return %y : tensor<60x64xi32>
}

// CHECK-LABEL: @signed(
// VNNI: instruction = "pmaddwd"
// DOT: instruction = "sdot"
func.func @signed(%x: tensor<60x64xi8>) -> tensor<60x64xi32> {
  %w = fc.constant dense<1> : tensor<64x64xi8>
  %y = fc.contract %x, %w : (tensor<60x64xi8>, tensor<64x64xi8>) -> tensor<60x64xi32>
  return %y : tensor<60x64xi32>
}

// CHECK-LABEL: @odd_depth(
// CHECK: instruction = "imul"
func.func @odd_depth(%x: tensor<60x63xi8>) -> tensor<60x64xi32> {
  %w = fc.constant dense<1> : tensor<63x64xi8>
  %y = fc.contract %x, %w : (tensor<60x63xi8>, tensor<63x64xi8>) -> tensor<60x64xi32>
  return %y : tensor<60x64xi32>
}
