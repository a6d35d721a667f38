// How a run shares a kernel among the caller's threads, and how it stops.
#pragma once

#include "../Common/Call.h"

namespace fusec::codegen {

/// The 64-bit fields of a task's closure. The kernel's tensors follow them.
enum ClosureField : uint8_t {
  SymbolsField,
  ScratchField,
  ScratchStrideField,
  FirstPartField,
  PartsField,
  FailureField,
  ClosureHeader
};

/// The FusecTask that unpacks a closure for
/// kernel(symbols, part, parts, scratch, failure, tensors...).
func::FuncOp emitTask(ModuleOp module, func::FuncOp kernel);

/// launch(call, task, closure, the numbers of a SharingAttr) splits a task over
/// the call's threads. It gives 1 if the run is to stop.
func::FuncOp emitLauncher(ModuleOp module, func::FuncOp proceed);

/// A kernel that takes the fields of a Turn::Copy in place of tensors.
func::FuncOp emitCopier(ModuleOp module, const Cpu &cpu);

} // namespace fusec::codegen
