#include "Nibbles.h"

#include "ModelFile.h"
#include "Operators/Quantization.h"

namespace fusec::importer {

using onnx::TensorProto;

bool hasNibbles(const TensorProto &proto) {
  return proto.data_type() == TensorProto::INT4 ||
         proto.data_type() == TensorProto::UINT4;
}

Value readNibbles(GraphBuilder &builder, TensorReader &tensors,
                  TensorProto &proto) {
  Shape shape(proto.dims().begin(), proto.dims().end());
  checkSize(shape, builder.getI8Type());
  // Every way of storing them holds two in a byte.
  proto.set_data_type(proto.data_type() == TensorProto::INT4
                          ? TensorProto::INT8
                          : TensorProto::UINT8);
  proto.clear_dims();
  proto.add_dims(ceilDiv(product(shape), 2).constant());
  Value bytes = builder.constant(tensors.read(proto));
  return builder.reshape(unpackBits(builder, bytes, 4, product(shape)), shape);
}

void checkNibbleReaders(ArrayRef<Call> calls, ArrayRef<Slot> outputs,
                        const DenseSet<Slot> &slots) {
  auto anyOf = [&](ArrayRef<Slot> read) {
    return llvm::any_of(read, [&](Slot slot) { return slots.contains(slot); });
  };
  constexpr StringRef Message =
      "{}: int4 and uint4 are supported only for weights that are dequantized";
  if (anyOf(outputs))
    fail(Message, "an output");
  for (const Call &call : calls) {
    if (anyOf(call.inputs) && call.type != "DequantizeLinear" &&
        call.type != "GatherBlockQuantized")
      fail(Message, call.label());
    for (const Subgraph &graph : call.subgraphs)
      checkNibbleReaders(graph.calls, graph.outputs, slots);
  }
}

} // namespace fusec::importer
