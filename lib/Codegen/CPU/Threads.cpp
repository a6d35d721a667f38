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
  for (auto [field, type] :
       llvm::enumerate(kernel.getArgumentTypes().drop_front(arguments.size())))
    arguments.push_back(
        e.load((closure + int64_t(ClosureHeader + field)).as(type)));
  func::CallOp::create(e, kernel, arguments);
  func::ReturnOp::create(e);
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
  enum Argument : uint8_t { To = 5, From, Bytes, Planes, ToStride, FromStride };
  Type pointer = pointerIn(module), integer = integerIn(module);
  SmallVector<Type> types{pointer, integer, integer};
  types.resize(Bytes, pointer);
  types.resize(FromStride + 1, integer);
  Emitter e(module, "copy", types);
  e.cpu = &cpu;
  auto number = [&](unsigned which) { return e.index(e.argument(which)); };
  Task task{number(1), number(2)};
  Index bytes = number(Bytes);
  int64_t width = cpu.vectorBytes;
  std::pair<Index, Index> vectors = task.share(bytes / width);
  e.loop(0, number(Planes), [&](Index plane) {
    auto planeOf = [&](Argument start, Argument stride) {
      return e.pointer(e.argument(start), e.getI8Type()) +
             plane * number(stride);
    };
    Pointer to = planeOf(To, ToStride), from = planeOf(From, FromStride);
    auto copy = [&](Index at, int64_t lanes) {
      Value value = e.load(from + at, lanes);
      e.store(value, to + at, lanes);
    };
    e.loop(vectors.first, vectors.second,
           [&](Index vector) { copy(vector * width, width); });
    e.when(task.part < 1, [&] {
      e.loop(bytes / width * width, bytes, [&](Index at) { copy(at, 1); });
    });
  });
  func::ReturnOp::create(e);
  return e.function();
}

} // namespace fusec::codegen
