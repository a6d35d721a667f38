// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=x86-64-v3 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=x86-64-v3+avxvnni | FileCheck %s --check-prefixes=CHECK,VNNI
// RUN: fusec-opt %s --fc-outline --fc-schedule=processor=armv8-a+dotprod | FileCheck %s --check-prefixes=CHECK,DOT

// CHECK-LABEL: @unsigned_by_signed(
// CHECK: fc.constant {{.*}}xi8>
// AVX2: instruction = "pmaddwd"
// AVX2: step = 2
// VNNI: instruction = "vpdpbusd"
// VNNI: step = 4
// DOT: instruction = "sdot"
func.func @unsigned_by_signed(%x: tensor<60x64xui8>) -> tensor<60x64xi32> {
  %w = fc.constant dense<1> : tensor<64x64xi8>
  %y = fc.contract %x, %w : (tensor<60x64xui8>, tensor<64x64xi8>) -> tensor<60x64xi32>
  return %y : tensor<60x64xi32>
}

// The instruction takes unsigned bytes, so the weights' totals make up for an offset.
// CHECK-LABEL: @signed(
// VNNI: instruction = "vpdpbusd"
// VNNI: fc.unpack %{{.*}}, %{{.*}}xi32>)
// DOT: instruction = "sdot"
func.func @signed(%x: tensor<60x64xi8>) -> tensor<60x64xi32> {
  %w = fc.constant dense<1> : tensor<64x64xi8>
  %y = fc.contract %x, %w : (tensor<60x64xi8>, tensor<64x64xi8>) -> tensor<60x64xi32>
  return %y : tensor<60x64xi32>
}

// CHECK-LABEL: @odd_depth(
// AVX2: channel_unit = 2
// VNNI: channel_unit = 4
func.func @odd_depth(%x: tensor<60x63xi8>) -> tensor<60x64xi32> {
  %w = fc.constant dense<1> : tensor<63x64xi8>
  %y = fc.contract %x, %w : (tensor<60x63xi8>, tensor<63x64xi8>) -> tensor<60x64xi32>
  return %y : tensor<60x64xi32>
}

// CHECK-LABEL: @depthwise(
// AVX2: #fc.stacked<instruction = "pmaddwd"
// VNNI: #fc.stacked<instruction = "vpdpbusd"
// DOT: #fc.stacked<instruction = "sdot"
func.func @depthwise(%x: tensor<1x8x8x16xui8>) -> tensor<1x8x8x16xi32> {
  %w = fc.constant dense<1> : tensor<3x3x1x16xi8>
  %y = fc.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, spreads = array<i64: 1, 1>, pads = #fc.dims<1, 1, 1, 1>, groups = 16}
      : (tensor<1x8x8x16xui8>, tensor<3x3x1x16xi8>) -> tensor<1x8x8x16xi32>
  return %y : tensor<1x8x8x16xi32>
}

// CHECK-LABEL: @four_bits_and_one_row(
// CHECK-NOT: expands
// CHECK: nibbles
func.func @four_bits_and_one_row(%x: tensor<1x64xf32>) -> tensor<1x32xf32> {
  %w = fc.constant dense<7> : tensor<64x32xi8>
  %s = fc.constant dense<0.5> : tensor<2x32xf32>
  %z = fc.constant dense<0> : tensor<1x1xi8>
  %y = fc.scaled_contract %x, %w, %s, %z {block = 32}
      : (tensor<1x64xf32>, tensor<64x32xi8>, tensor<2x32xf32>, tensor<1x1xi8>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}

// CHECK-LABEL: @eight_bits_and_many_rows(
// CHECK: expands
// CHECK-NOT: nibbles
func.func @eight_bits_and_many_rows(%x: tensor<256x64xf32>) -> tensor<256x32xf32> {
  %w = fc.constant dense<100> : tensor<64x32xi8>
  %s = fc.constant dense<0.5> : tensor<2x32xf32>
  %z = fc.constant dense<0> : tensor<1x1xi8>
  %y = fc.scaled_contract %x, %w, %s, %z {block = 32}
      : (tensor<256x64xf32>, tensor<64x32xi8>, tensor<2x32xf32>, tensor<1x1xi8>) -> tensor<256x32xf32>
  return %y : tensor<256x32xf32>
}
