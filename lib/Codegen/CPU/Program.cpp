// Runs each kernel as a task on the caller's threads.
#include "../Common/Host.h"
#include "Emitters.h"

#include "fusec/Graph/Dispatch.h"

namespace fusec::codegen {
namespace {

/// The 64-bit fields of a task's closure. The kernel's tensors follow them.
enum ClosureField : uint8_t {
  SymbolsField,
  ScratchField,
  ScratchStrideField,
  PartsField,
  FailureField,
  ClosureHeader
};

/// As FusecCall::after_step counts them.
Dim operationsOf(KernelOp kernel) {
  Dim operations;
  for (FusedOp stage : stagesOf(kernel))
    operations = operations + product(stage.getDomain()) *
                                  stage.countOperations(
                                      stage.getAnchorAs<ProductOp>() ? 2 : 1);
  return operations;
}

Dim bytesOf(KernelOp kernel) {
  Dim bytes;
  for (Value tensor : tensorsOf(kernel))
    bytes = bytes + byteSize(tensor);
  return bytes;
}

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
  }

private:
  struct Code {
    func::FuncOp kernel, task;
    Dim scratch;
  };

  Dim addKernel(KernelOp kernel) override {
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
  Code emitKernel(KernelOp op, StringRef name) {
    SmallVector<Type> arguments{pointer, integer, integer, pointer, pointer};
    size_t tensors = op->getNumOperands() + op->getNumResults();
    arguments.append(tensors, pointer);
    Emitter e(*program.host, name, arguments);
    e.cpu = &cpu;
    e.bindSymbols(symbols, e.argument(0));
    e.separateBuffers(op);

    SmallVector<Buffer> buffers;
    for (Value address : e.function().getArguments().take_back(tensors))
      buffers.push_back({address});
    Task task{e.index(e.argument(1)), e.index(e.argument(2)),
              e.pointer(e.argument(3), e.getI8Type()), e.argument(4)};
    auto chain = dyn_cast<ChainOp>(*op);
    Dim scratch = chain ? emitChain(e, chain, buffers, task)
                        : emitFused(e, cast<FusedOp>(*op), buffers, task);
    func::ReturnOp::create(e);
    return {e.function(), hasRuntime ? emitTask(e.function()) : nullptr,
            scratch};
  }

  /// The FusecTask that unpacks a closure for `kernel`.
  func::FuncOp emitTask(func::FuncOp kernel) {
    Emitter e(*program.host, (kernel.getName() + "_task").str(),
              {pointer, integer, integer});
    Pointer closure = e.pointer(e.argument(0), integer);
    auto address = [&](int64_t field) {
      return e.load((closure + field).as(pointer));
    };
    Pointer base = e.pointer(address(ScratchField), e.getI8Type());
    Pointer own = base + e.index(e.argument(2)) *
                             e.loadIndex(closure + ScratchStrideField);
    Values arguments{address(SymbolsField), e.argument(1),
                     e.load(closure + PartsField), own.address,
                     (closure + FailureField).address};
    for (int64_t field = ClosureHeader;
         arguments.size() < kernel.getNumArguments(); ++field)
      arguments.push_back(address(field));
    func::CallOp::create(e, kernel, arguments);
    func::ReturnOp::create(e);
    return e.function();
  }

  /// launch(call, task, closure, the numbers of a SharingAttr) splits a task
  /// over the call's threads.
  func::FuncOp emitLauncher() {
    Emitter e(*program.host, "launch",
              {pointer, pointer, pointer, integer, integer, integer});
    Index most = e.index(e.argument(3)), fine = e.index(e.argument(4));
    e.when(0 < most, [&] {
      Index threads = e.index(loadField(e, CallField::Threads));
      Index each = select(threads < 2, 1, e.index(e.argument(5)));
      Value parts =
          e.value(min(most, threads * clamp(fine / threads, 1, each)));
      e.store(parts, e.pointer(e.argument(2), integer) + PartsField);
      callField(
          e, CallField::ParallelFor,
          {loadField(e, CallField::Pool), e.argument(1), e.argument(2), parts});
    });
    func::ReturnOp::create(e);
    return e.function();
  }

  /// report(call, step, operations, bytes, shape) tells the call's observer, if
  /// any.
  func::FuncOp emitReporter() {
    Emitter e(*program.host, "report",
              {pointer, integer, integer, integer, pointer});
    e.when(isNotNull(e, loadField(e, CallField::AfterStep)), [&] {
      e.when(hasField(e, CallField::StepShape), [&] {
        Value place = loadField(e, CallField::StepShape);
        e.when(isNotNull(e, place),
               [&] { e.store(e.argument(4), e.pointer(place, pointer)); });
      });
      callField(e, CallField::AfterStep,
                {loadField(e, CallField::Observer), e.argument(1),
                 e.argument(2), e.argument(3)});
    });
    func::ReturnOp::create(e);
    return e.function();
  }

  /// The slots are a task's closure.
  Pointer allocateFrame(Emitter &e, Value symbols) override {
    if (hasRuntime && !launcher)
      std::tie(launcher, reporter) = std::pair{emitLauncher(), emitReporter()};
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

  void launch(Emitter &e, const Frame &frame, KernelOp kernel, int64_t step,
              ValueRange addresses) override {
    const Code &code = kernels.at(kernel);
    SharingAttr sharing = kernel.getSharingAttr();
    if (sharing.getParts().getValue()[0] == 1)
      runHere(e, frame, code.kernel, addresses, 0, 1);
    else if (!hasRuntime)
      runInTurn(e, frame, code.kernel, sharing, addresses);
    else
      runOnThreads(e, frame, code.task, sharing, addresses);
    if (hasRuntime)
      report(e, frame, kernel, step);
    if (std::string message = failureOf(kernel); !message.empty()) {
      Index failed = 0 < e.loadIndex(frame.slots + FailureField);
      returnIf(e, failed, text(e, message));
    }
  }

  void report(Emitter &e, const Frame &frame, KernelOp kernel, int64_t step) {
    Values arguments{e.argument(0)};
    for (Dim number : {Dim(step), operationsOf(kernel), bytesOf(kernel)})
      arguments.push_back(e.value(e.index(number)));
    arguments.push_back(
        storeShape(e, frame.slots + ClosureHeader, kernel.getDomain()));
    func::CallOp::create(e, reporter, arguments);
  }

  /// As FusecCall::step_shape points to it.
  Value storeShape(Emitter &e, Pointer to, Shape shape) const {
    if (isStatic(shape))
      return LLVM::ZeroOp::create(e, pointer);
    shape.insert(shape.begin(), std::ssize(shape));
    for (auto [place, number] : llvm::enumerate(e.indices(shape)))
      e.store(e.value(number), to + int64_t(place));
    return to.address;
  }

  /// The way through the pool would take as long as a recurrent step does.
  static void runHere(Emitter &e, const Frame &frame, func::FuncOp kernel,
                      ValueRange addresses, Index part, Index parts) {
    Values arguments{frame.symbols, e.value(part), e.value(parts),
                     frame.scratch, (frame.slots + FailureField).address};
    llvm::append_range(arguments, addresses);
    func::CallOp::create(e, kernel, arguments);
  }

  /// A WebAssembly engine starts with slow code, and brings in its fast code
  /// only between calls. So a long kernel is several.
  static void runInTurn(Emitter &e, const Frame &frame, func::FuncOp kernel,
                        SharingAttr sharing, ValueRange addresses) {
    constexpr int64_t FinePartsPerCall = 16, MostCalls = 32;
    Indices limits = e.indices(sharing.getParts().getValue());
    Index parts =
        min(limits[0], clamp(limits[1] / FinePartsPerCall, 1, MostCalls));
    e.loop(0, parts, [&](Index part) {
      runHere(e, frame, kernel, addresses, part, parts);
    });
  }

  void runOnThreads(Emitter &e, const Frame &frame, func::FuncOp task,
                    SharingAttr sharing, ValueRange addresses) {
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
    for (Dim parts : sharing.getParts().getValue())
      arguments.push_back(e.value(e.index(parts)));
    arguments.push_back(e.value(sharing.getPerThread()));
    func::CallOp::create(e, launcher, arguments);
  }

  Value read(Emitter &e, const Frame &, Pointer from) override {
    return e.load(from);
  }

  const Cpu &cpu;
  /// Whether the call has threads and an observer.
  bool hasRuntime;
  DenseMap<KernelOp, Code, SameCode> kernels;
  /// After a closure's header: for a kernel's tensors, and then for its shape.
  int64_t mostSlots = 0;
  func::FuncOp launcher, reporter;
};

} // namespace

Dim emitFused(Emitter &e, FusedOp op, ArrayRef<Buffer> buffers,
              const Task &task) {
  Kernel kernel(e, op, buffers, task.failure, e.value(1));
  return emitBody(op.getScheduleAttr(), kernel, task);
}

Program emitForCpu(func::FuncOp model, WeightTable &weights, const Cpu &cpu,
                   bool hasRuntime) {
  return CpuEmitter(model, weights, cpu, hasRuntime).emit();
}

} // namespace fusec::codegen

fusec::Program fusec::emitProgram(func::FuncOp model, WeightTable &weights,
                                  const System &system, const Cpu &cpu) {
  return codegen::emitForCpu(model, weights, cpu, !system.isWeb());
}
