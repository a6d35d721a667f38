// FusecVariant::pack, as a run of a model whose outputs are the packed weights.
#include "../Common/Call.h"
#include "Emitters.h"

namespace fusec {

using namespace codegen; // NOLINT(google-build-using-namespace)

Program emitPacker(func::FuncOp model, WeightTable &weights,
                   const WeightTable &packed, const Cpu &cpu) {
  Program program = emitForCpu(model, weights, cpu, /*hasRuntime=*/false);
  Type pointer = LLVM::LLVMPointerType::get(model.getContext());
  Emitter e(*program.host, Program::Pack, {pointer, pointer, pointer});
  e.leaveUnoptimized();
  auto allocate = [&](Type type, size_t count) -> Value {
    return LLVM::AllocaOp::create(e, pointer, type, e.value(int64_t(count)));
  };
  Value call = allocate(callType(e), 1);
  Pointer outputs =
      e.pointer(allocate(pointer, packed.weights().size()), pointer);
  for (auto [number, weight] : llvm::enumerate(packed.weights()))
    e.store((e.pointer(e.argument(1), e.getI8Type()) + weight.offset).address,
            outputs + int64_t(number));
  // So that the run asks nobody whether to proceed.
  e.store(e.value(0), findField(e, call, CallField::StructSize));
  e.store(outputs.address, findField(e, call, CallField::Outputs));
  e.store(e.argument(2), findField(e, call, CallField::Workspace));
  // The compiler has computed the same once, so no index is out of range.
  func::CallOp::create(e, Program::Run, pointer,
                       ValueRange{call, e.argument(0)});
  func::ReturnOp::create(e);
  return program;
}

} // namespace fusec
