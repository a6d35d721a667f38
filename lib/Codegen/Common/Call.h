// The FusecCall of abi.h, laid out by the target rather than by this machine.
#pragma once

#include "Emitter.h"

namespace fusec::codegen {

/// In the order of the struct.
// clang-format off
enum class CallField : uint8_t {
  StructSize, Symbols, Inputs, Outputs, Workspace, Threads, ParallelFor, Pool,
  Launch, Launcher, Failure, AfterStep, Observer, OutputDims, Read, StepShape,
  Allocate, Allocator, Seed, Proceed, Supervisor, Counters, Count
};
// clang-format on
static_assert(sizeof(FusecCall) ==
              3 * sizeof(int64_t) +
                  (size_t(CallField::Count) - 3) * sizeof(void *));

inline LLVM::LLVMStructType callType(Emitter &e) {
  SmallVector<Type> types(size_t(CallField::Count), e.pointerType());
  for (CallField integer :
       {CallField::StructSize, CallField::Threads, CallField::Seed})
    types[size_t(integer)] = e.getI64Type();
  return LLVM::LLVMStructType::getLiteral(e.getContext(), types);
}

inline Pointer findField(Emitter &e, Value call, CallField field) {
  Value address =
      LLVM::GEPOp::create(e, e.pointerType(), callType(e), call,
                          ArrayRef<LLVM::GEPArg>{0, int32_t(field)});
  return e.pointer(address, callType(e).getBody()[size_t(field)]);
}

// The rest are for the call that is the first argument of `e`'s function.

inline Value loadField(Emitter &e, CallField field) {
  return e.load(findField(e, e.argument(0), field));
}

inline Index toIndex(Emitter &e, Value pointer) {
  return e.index(LLVM::PtrToIntOp::create(e, e.getI64Type(), pointer));
}
inline Index isNotNull(Emitter &e, Value pointer) {
  return 0 < toIndex(e, pointer);
}

/// For those after `Read`, which an older runtime lacks.
inline Index hasField(Emitter &e, CallField field) {
  Index offset = toIndex(e, findField(e, e.argument(0), field).address) -
                 toIndex(e, e.argument(0));
  return offset < e.index(loadField(e, CallField::StructSize));
}

/// Calls the C function `void (*field)(arguments...)`.
inline void callField(Emitter &e, CallField field, ValueRange arguments) {
  Values operands{loadField(e, field)};
  llvm::append_range(operands, arguments);
  LLVM::CallOp::create(
      e,
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(e.getContext()),
                                  llvm::to_vector(arguments.getTypes())),
      operands);
}

} // namespace fusec::codegen
