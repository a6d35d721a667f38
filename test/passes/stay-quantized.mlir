// RUN: fusec-opt %s --fc-stay-quantized | FileCheck %s

// CHECK-LABEL: @pool(
// CHECK-NEXT: %[[P:.*]] = fc.window max %arg0 {{.*}} -> tensor<1x4x4xui8>
// CHECK-NEXT: return %[[P]]
func.func @pool(%x: tensor<1x8x4xui8>) -> tensor<1x4x4xui8> {
  %s = fc.constant dense<0.5> : tensor<1x1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1x1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<1x8x4xui8>, tensor<1x1x1xf32>, tensor<1x1x1xui8>) -> tensor<1x8x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %p = fc.window max %f {sizes = array<i64: 2>, strides = array<i64: 2>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x8x4xf32>) -> tensor<1x4x4xf32>
  %y = fc.map(%p, %s, %z) : (tensor<1x4x4xf32>, tensor<1x1x1xf32>, tensor<1x1x1xui8>) -> tensor<1x4x4xui8> {
  ^bb0(%a: f32, %b: f32, %c: i8):
    %r = fc.quantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : i8
  }
  return %y : tensor<1x4x4xui8>
}

// CHECK-LABEL: @another_scale(
// CHECK: fc.window max %arg0
// CHECK: fc.dequantize
// CHECK: fc.quantize
func.func @another_scale(%x: tensor<1x8x4xui8>) -> tensor<1x4x4xui8> {
  %s = fc.constant dense<0.5> : tensor<1x1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1x1xui8>
  %t = fc.constant dense<0.25> : tensor<1x1x1xf32>
  %f = fc.map(%x, %s, %z) : (tensor<1x8x4xui8>, tensor<1x1x1xf32>, tensor<1x1x1xui8>) -> tensor<1x8x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %p = fc.window max %f {sizes = array<i64: 2>, strides = array<i64: 2>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x8x4xf32>) -> tensor<1x4x4xf32>
  %y = fc.map(%p, %t, %z) : (tensor<1x4x4xf32>, tensor<1x1x1xf32>, tensor<1x1x1xui8>) -> tensor<1x4x4xui8> {
  ^bb0(%a: f32, %b: f32, %c: i8):
    %r = fc.quantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : i8
  }
  return %y : tensor<1x4x4xui8>
}

// The greatest byte would be the least value.
// CHECK-LABEL: @negative_scale(
// CHECK: fc.dequantize
// CHECK: fc.window max {{.*}}xf32>
func.func @negative_scale(%x: tensor<1x8x4xui8>) -> tensor<1x4x4xf32> {
  %s = fc.constant dense<-0.5> : tensor<1x1x1xf32>
  %z = fc.constant dense<3> : tensor<1x1x1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<1x8x4xui8>, tensor<1x1x1xf32>, tensor<1x1x1xui8>) -> tensor<1x8x4xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %y = fc.window max %f {sizes = array<i64: 2>, strides = array<i64: 2>, dilations = array<i64: 1>, pads = #fc.dims<0, 0>}
      : (tensor<1x8x4xf32>) -> tensor<1x4x4xf32>
  return %y : tensor<1x4x4xf32>
}

// CHECK-LABEL: @zeros(
// CHECK: fc.view %arg0 {{.*}}fill = 3 :
// CHECK: fc.dequantize
func.func @zeros(%x: tensor<8xui8>) -> tensor<10xf32> {
  %s = fc.constant dense<0.5> : tensor<1xf32>
  %z = fc.constant dense<3> : tensor<1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<8xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %y = fc.view %f {axes = array<i64: 0>, starts = #fc.dims<-1>, steps = array<i64: 1>, fill = 0.0 : f32}
      : (tensor<8xf32>) -> tensor<10xf32>
  return %y : tensor<10xf32>
}

// CHECK-LABEL: @ones(
// CHECK: fc.dequantize
// CHECK: fc.view {{.*}}xf32>
func.func @ones(%x: tensor<8xui8>) -> tensor<10xf32> {
  %s = fc.constant dense<0.5> : tensor<1xf32>
  %z = fc.constant dense<3> : tensor<1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<8xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %y = fc.view %f {axes = array<i64: 0>, starts = #fc.dims<-1>, steps = array<i64: 1>, fill = 1.0 : f32}
      : (tensor<8xf32>) -> tensor<10xf32>
  return %y : tensor<10xf32>
}

// CHECK-LABEL: @concat(
// CHECK: %[[Q:.*]] = fc.map(%arg1,
// CHECK: %[[J:.*]] = fc.concat %arg0, %[[Q]]
// CHECK-NEXT: return %[[J]]
func.func @concat(%x: tensor<8xui8>, %other: tensor<2xf32>) -> tensor<10xui8> {
  %s = fc.constant dense<0.5> : tensor<1xf32>
  %z = fc.constant dense<3> : tensor<1xui8>
  %f = fc.map(%x, %s, %z) : (tensor<8xui8>, tensor<1xf32>, tensor<1xui8>) -> tensor<8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : f32
  }
  %j = fc.concat %f, %other {axis = 0} : (tensor<8xf32>, tensor<2xf32>) -> tensor<10xf32>
  %y = fc.map(%j, %s, %z) : (tensor<10xf32>, tensor<1xf32>, tensor<1xui8>) -> tensor<10xui8> {
  ^bb0(%a: f32, %b: f32, %c: i8):
    %r = fc.quantize %a, %b, %c {is_unsigned} : i8
    fc.yield %r : i8
  }
  return %y : tensor<10xui8>
}

// CHECK-LABEL: @table(
// CHECK: fc.gather %arg0, {{.*}} -> tensor<3x8xi8>
// CHECK: fc.gather %arg1, {{.*}} -> tensor<3x1xf32>
// CHECK: fc.dequantize
func.func @table(%table: tensor<100x8xi8>, %s: tensor<100x1xf32>, %i: tensor<3x1xi64>) -> tensor<3x8xf32> {
  %z = fc.constant dense<0> : tensor<1x1xi8>
  %f = fc.map(%table, %s, %z) : (tensor<100x8xi8>, tensor<100x1xf32>, tensor<1x1xi8>) -> tensor<100x8xf32> {
  ^bb0(%a: i8, %b: f32, %c: i8):
    %r = fc.dequantize %a, %b, %c : i8
    fc.yield %r : f32
  }
  %y = fc.gather %f, %i {axes = array<i64: -1, 1>} : (tensor<100x8xf32>, tensor<3x1xi64>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}
