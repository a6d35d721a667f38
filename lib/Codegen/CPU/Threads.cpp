#include "Threads.h"

#include "../Common/Host.h"
#include "Emitters.h"

namespace fusec::codegen {

static Type pointerIn(ModuleOp module) {
  return LLVM::LLVMPointerType::get(module.getContext());
}

static Type integerIn(ModuleOp module) {
  return IntegerType::get(module.getContext(), 64);
}

func::FuncOp emitTask(ModuleOp module, func::FuncOp kernel) {
  Type pointer = pointerIn(module), integer = integerIn(module);
  Emitter e(module, (kernel.getName() + "_task").str(),
            {pointer, integer, integer});
  Pointer closure = e.pointer(e.argument(0), integer);
  auto address = [&](int64_t field) {
    return e.load((closure + field).as(pointer));
  };
  Pointer base = e.pointer(address(ScratchField), e.getI8Type());
  Pointer own =
      base + e.index(e.argument(2)) * e.loadIndex(closure + ScratchStrideField);
  Index part = e.index(e.argument(1)) + e.loadIndex(closure + FirstPartField);
  Values arguments{address(SymbolsField), e.value(part),
                   e.load(closure + PartsField), own.address,
                   (closure + FailureField).address};
  for (int64_t field = ClosureHeader;
       arguments.size() < kernel.getNumArguments(); ++field)
    arguments.push_back(address(field));
  func::CallOp::create(e, kernel, arguments);
  func::ReturnOp::create(e);
  return e.function();
}

func::FuncOp emitProceed(ModuleOp module) {
  Type pointer = pointerIn(module), integer = integerIn(module);
  Emitter e(module, "proceed", {pointer, integer, integer}, integer);
  returnIf(e, hasField(e, CallField::Supervisor) < 1, e.value(0));
  Value function = loadField(e, CallField::Proceed);
  returnIf(e, isNotNull(e, function) < 1, e.value(0));
  Values operands{function, loadField(e, CallField::Supervisor), e.argument(1),
                  e.argument(2)};
  auto type = LLVM::LLVMFunctionType::get(integer, {pointer, integer, integer});
  Index answer = e.index(LLVM::CallOp::create(e, type, operands).getResult());
  Index isNegative = answer < 0;
  func::ReturnOp::create(e, e.value(max(isNegative, 0 < answer)));
  return e.function();
}

func::FuncOp emitLauncher(ModuleOp module, func::FuncOp proceed) {
  enum Argument : uint8_t { Call, Task, Closure, Most, Fine, Long, Each, Work };
  SmallVector<Type> types(Most, pointerIn(module));
  types.resize(Work + 1, integerIn(module));
  Emitter e(module, "launch", types, types.back());
  auto number = [&](Argument which) { return e.index(e.argument(which)); };
  returnIf(e, number(Most) < 1, e.value(0));
  Index threads = e.index(loadField(e, CallField::Threads));
  Index rounds = max(number(Long) / threads, 1);
  Index each = select(threads < 2, 1, number(Each));
  // No part of a long kernel is smaller than it must be.
  Index fine = select(1 < rounds, 1, clamp(number(Fine) / threads, 1, each));
  Index parts = min(number(Most), threads * fine);
  Pointer closure = e.pointer(e.argument(Closure), types.back());
  e.store(e.value(parts * rounds), closure + PartsField);
  Values stopped =
      e.loop(0, rounds, 1, {e.value(0)}, [&](Index round, const Values &stops) {
        auto run = [&] {
          e.store(e.value(round * parts), closure + FirstPartField);
          callField(e, CallField::ParallelFor,
                    {loadField(e, CallField::Pool), e.argument(Task),
                     e.argument(Closure), e.value(parts)});
          Values arguments{e.argument(Call), e.value(number(Work) / rounds),
                           e.value(-1)};
          return func::CallOp::create(e, proceed, arguments).getResult(0);
        };
        return Values{e.choose(e.index(stops[0]) < 1, run, stops[0])};
      });
  func::ReturnOp::create(e, stopped[0]);
  return e.function();
}

func::FuncOp emitCopier(ModuleOp module, const Cpu &cpu) {
  Type pointer = pointerIn(module), integer = integerIn(module);
  Emitter e(
      module, "copy",
      {pointer, integer, integer, pointer, pointer, pointer, pointer, pointer});
  e.cpu = &cpu;
  Task task{e.index(e.argument(1)), e.index(e.argument(2))};
  Pointer from = e.pointer(e.argument(5), e.getI8Type()),
          to = e.pointer(e.argument(7), e.getI8Type());
  Index start = toIndex(e, from.address);
  Index bytes = toIndex(e, e.argument(6)) - start;
  auto copy = [&](Index at, int64_t width) {
    Value value = e.load(from + at, width);
    e.store(value, to + at, width);
  };
  int64_t width = cpu.vectorBytes;
  auto [first, end] = task.share(bytes / width);
  e.loop(first, end, [&](Index vector) { copy(vector * width, width); });
  e.when(task.part < 1, [&] {
    e.loop(bytes / width * width, bytes, [&](Index at) { copy(at, 1); });
  });
  func::ReturnOp::create(e);
  return e.function();
}

} // namespace fusec::codegen
