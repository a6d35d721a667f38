// Runs each kernel as a task on the caller's threads.
#include "../Common/Host.h"
#include "../Common/Progress.h"
#include "Emitters.h"
#include "Threads.h"

#include "fusec/Graph/Dispatch.h"

namespace fusec::codegen {
namespace {

Dim emitBody(ScheduleAttr schedule, const Kernel &kernel, const Task &task) {
  Dim scratch;
  auto add = [&](ScheduleAttr side) {
    scratch = max(scratch, emitBody(side, kernel, task));
  };
  if (auto choice = dyn_cast<SwitchAttr>(schedule))
    kernel.e.when(
        kernel.e.index(choice.getRows().getValue()[0]) <= choice.getLimit(),
        [&] { add(choice.getFew()); }, [&] { add(choice.getMany()); });
  AllAttributes::dispatch(schedule, [&](AlgorithmFor<Cpu> auto algorithm) {
    scratch = emit(algorithm, kernel, task);
  });
  return scratch;
}

class CpuEmitter : public HostEmitter {
public:
  CpuEmitter(func::FuncOp model, WeightTable &weights, const Cpu &cpu,
             bool hasRuntime)
      : HostEmitter(model, weights), cpu(cpu), hasRuntime(hasRuntime) {
    scratchIsPerThread = hasRuntime;
    countsWork = true;
  }

private:
  struct Code {
    func::FuncOp kernel, task;
    Dim scratch;
  };

  /// The numbers of a SharingAttr, for one launch.
  struct Sharing {
    Index most, fine, longParts, perThread = 1, work;
  };

  Dim addKernel(FusedOp kernel) override {
    auto [entry, isNew] = kernels.try_emplace(kernel);
    if (isNew)
      entry->second =
          emitKernel(kernel, nameKernel(kernel, kernels.size() - 1));
    mostSlots = std::max<int64_t>(
        {mostSlots, kernel->getNumOperands() + kernel->getNumResults(),
         std::ssize(kernel.getDomain()) + 1});
    return entry->second.scratch;
  }

  /// kernel(symbols, part, parts, scratch, failure, inputs..., results...)
  Code emitKernel(FusedOp op, StringRef name) {
    SmallVector<Type> arguments{pointer, integer, integer, pointer, pointer};
    size_t tensors = op->getNumOperands() + op->getNumResults();
    arguments.append(tensors, pointer);
    Emitter e(*program.host, name, arguments);
    e.cpu = &cpu;
    e.bindSymbols(symbols, e.argument(0));
    e.separateBuffers(op);

    Task task{e.index(e.argument(1)), e.index(e.argument(2)),
              e.pointer(e.argument(3), e.getI8Type()), e.argument(4)};
    if (PaceAttr pace = op.getPaceAttr()) {
      task.lines = turnIn(e, e.argument(0)).current(pace.getAxis());
      task.isFar = task.lines->count < e.index(op.getDomain()[pace.getAxis()]);
    }
    Kernel kernel(e, op, e.function().getArguments().take_back(tensors),
                  task.failure, e.value(1));
    Dim scratch = emitBody(op.getScheduleAttr(), kernel, task);
    func::ReturnOp::create(e);
    return {e.function(), taskFor(e.function()), scratch};
  }

  func::FuncOp taskFor(func::FuncOp kernel) {
    return hasRuntime ? emitTask(*program.host, kernel) : nullptr;
  }

  /// The slots are a task's closure.
  Pointer allocateFrame(Emitter &e, Value symbols) override {
    if (hasRuntime && !launcher)
      launcher = emitLauncher(*program.host, proceeder);
    Pointer closure =
        e.pointer(LLVM::AllocaOp::create(e, pointer, integer,
                                         e.value(ClosureHeader + mostSlots)),
                  integer);
    auto set = [&](ClosureField field, Value value) {
      e.store(value, closure + field);
    };
    set(SymbolsField, symbols);
    set(FailureField, e.value(0));
    return closure;
  }

  void launch(Emitter &e, const Frame &frame, FusedOp kernel, int64_t step,
              ValueRange addresses) override {
    const Code &code = kernels.at(kernel);
    SharingAttr sharing = kernel.getSharingAttr();
    Indices parts;
    for (Dim whole : sharing.getParts().getValue())
      parts.push_back(shareOf(e, frame, whole));
    // A turn that has lines has a part, unless those are empty.
    if (kernel.getPace())
      parts[0] =
          max(parts[0], min(e.index(sharing.getParts().getValue()[0]), 1));
    if (sharing.getParts().getValue()[0] == 1)
      runHere(e, frame, code.kernel, addresses, 0, 1);
    else
      share(e, frame, code,
            {parts[0], parts[1], parts[2], sharing.getPerThread(),
             shareOf(e, frame, countedWork(kernel))},
            addresses);
    if (hasRuntime)
      report(e, frame, kernel, step, frame.slots + ClosureHeader);
    if (std::string message = failureOf(kernel); !message.empty()) {
      Index failed = 0 < e.loadIndex(frame.slots + FailureField);
      returnIf(e, failed, text(e, message));
    }
  }

  void copy(Emitter &e, const Frame &frame, const Turn::Copy &copy) override {
    // Less is copied before another thread could have joined in.
    constexpr int64_t LeastBytes = 32 << 10;
    if (copy.bytes.is(0))
      return;
    if (!copier.kernel) {
      copier.kernel = emitCopier(*program.host, cpu);
      copier.task = taskFor(copier.kernel);
    }
    skipUnless(e, 0 < copy.bytes, [&] {
      Values fields{copy.to.address, copy.from.address};
      for (Index number :
           {copy.bytes, copy.planes, copy.toStride, copy.fromStride})
        fields.push_back(e.value(number));
      share(e, frame, copier,
            {.most = ceilDiv(copy.bytes * copy.planes, LeastBytes)}, fields);
    });
  }

  /// The way through the pool would take as long as a recurrent step does.
  static void runHere(Emitter &e, const Frame &frame, func::FuncOp kernel,
                      ValueRange addresses, Index part, Index parts) {
    Values arguments{frame.symbols, e.value(part), e.value(parts),
                     frame.scratch, (frame.slots + FailureField).address};
    llvm::append_range(arguments, addresses);
    func::CallOp::create(e, kernel, arguments);
  }

  void share(Emitter &e, const Frame &frame, const Code &code,
             const Sharing &sharing, ValueRange addresses) {
    stopIf(e, hasRuntime
                  ? runOnThreads(e, frame, code.task, sharing, addresses)
                  : runInTurn(e, frame, code.kernel, sharing, addresses));
  }

  /// A WebAssembly engine starts with slow code, and brings in its fast code
  /// only between calls. So a long kernel is several.
  Value runInTurn(Emitter &e, const Frame &frame, func::FuncOp kernel,
                  const Sharing &sharing, ValueRange addresses) {
    constexpr int64_t FinePartsPerCall = 16, MostCalls = 32;
    Index calls = clamp(sharing.fine / FinePartsPerCall, 1, MostCalls);
    Index parts = min(sharing.most, max(calls, sharing.longParts));
    return e.loop(
        0, parts, 1, {e.value(0)}, [&](Index part, const Values &stops) {
          auto run = [&] {
            runHere(e, frame, kernel, addresses, part, parts);
            return ask(e, sharing.work / parts, -1);
          };
          return Values{e.choose(e.index(stops[0]) < 1, run, stops[0])};
        })[0];
  }

  Value runOnThreads(Emitter &e, const Frame &frame, func::FuncOp task,
                     const Sharing &sharing, ValueRange addresses) {
    Pointer closure = frame.slots;
    e.store(frame.scratch, closure + ScratchField);
    e.store(frame.scratchStride, closure + ScratchStrideField);
    for (auto [index, address] : llvm::enumerate(addresses))
      e.store(address, closure + int64_t(ClosureHeader + index));
    Value function =
        func::ConstantOp::create(e, task.getFunctionType(), task.getName());
    Values arguments{
        e.argument(0),
        UnrealizedConversionCastOp::create(e, pointer, function).getResult(0),
        closure.address};
    for (Index number : {sharing.most, sharing.fine, sharing.longParts,
                         sharing.perThread, sharing.work})
      arguments.push_back(e.value(number));
    return func::CallOp::create(e, launcher, arguments).getResult(0);
  }

  Value read(Emitter &e, const Frame &, Pointer from) override {
    return e.load(from);
  }

  const Cpu &cpu;
  /// Whether the call has threads and an observer.
  bool hasRuntime;
  DenseMap<FusedOp, Code, SameCode> kernels;
  /// After a closure's header: for a kernel's tensors, and then for its shape.
  /// A copy has six fields.
  int64_t mostSlots = 6;
  func::FuncOp launcher;
  Code copier;
};

} // namespace

Program emitForCpu(func::FuncOp model, WeightTable &weights, const Cpu &cpu,
                   bool hasRuntime) {
  return CpuEmitter(model, weights, cpu, hasRuntime).emit();
}

} // namespace fusec::codegen

fusec::Program fusec::emitProgram(func::FuncOp model, WeightTable &weights,
                                  const System &system, const Cpu &cpu) {
  return codegen::emitForCpu(model, weights, cpu, !system.isWeb());
}
