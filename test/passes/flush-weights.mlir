// RUN: fusec-opt %s --fc-flush-weights | FileCheck %s

// The least normal number, and NaN, stay.
// CHECK-LABEL: @subnormal(
// CHECK-NEXT: dense<[0.000000e+00, 0.000000e+00, 1.17549435E-38, 0x7FC00000]>
// CHECK-NEXT: return
func.func @subnormal() -> tensor<4xf32> {
  %w = fc.constant dense<[0x007FFFFF, 0x80000001, 0x00800000, 0x7FC00000]> : tensor<4xf32>
  return %w : tensor<4xf32>
}

// Those of half precision are ordinary data.
// CHECK-LABEL: @half(
// CHECK-NEXT: dense<[5.960460e-08, 1.000000e+00]>
func.func @half() -> tensor<2xf16> {
  %w = fc.constant dense<[0x0001, 1.0]> : tensor<2xf16>
  return %w : tensor<2xf16>
}
