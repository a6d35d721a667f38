// Weights of four bits. No tensor of the graph has that type, so they become
// bytes, which only operators that dequantize may read.
#pragma once

#include "Node.h"

namespace fusec::importer {

bool hasNibbles(const onnx::TensorProto &proto);
/// A byte for each value. Ops unpack them, so that `--small` can store the
/// original.
Value readNibbles(GraphBuilder &builder, TensorReader &tensors,
                  onnx::TensorProto &proto);
/// Fails if any of `slots` is read by anything that would take it for bytes.
void checkNibbleReaders(ArrayRef<Call> calls, ArrayRef<Slot> outputs,
                        const DenseSet<Slot> &slots);

} // namespace fusec::importer
