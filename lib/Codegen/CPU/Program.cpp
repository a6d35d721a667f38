// Runs each kernel as a task on the caller's threads.
#include "../Common/Host.h"
#include "Emitters.h"
#include "Halves.h"

#include "fusec/abi.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace fusec::codegen {
namespace {

/// Less work than this is done before another thread could have joined in.
constexpr int64_t LeastWork = 4000;
/// Work is cut finer than one part per thread, so that a slow thread holds the
/// others up less, only while the parts stay this large.
constexpr int64_t AmpleWork = 400000, MostPartsPerThread = 4;

/// The 64-bit fields of a task's closure. The kernel's tensors follow them.
enum ClosureField : uint8_t {
  SymbolsField,
  ScratchField,
  ScratchStrideField,
  PartsField,
  FailureField,
  ClosureHeader
};

/// How many terms the anchor of `op` combines for each element.
Dim termsOf(FusedOp op) {
  return TypeSwitch<Operation *, Dim>(op.getAnchor() ? op.getAnchor() : op)
      .Case([](ConvOp conv) {
        return ceilDiv(
            product(ArrayRef(shapeOf(conv.getWeights())).drop_back()),
            llvm::product_of(conv.getSpreads()));
      })
      .Case(
          [](ContractOp contract) { return shapeOf(contract.getLhs()).back(); })
      .Case([](CorrelateOp correlation) {
        return product(ArrayRef(shapeOf(correlation.getFactors())).drop_back());
      })
      .Case([](WindowOp pool) { return llvm::product_of(pool.getSizes()); })
      .Case([](ReduceOp reduce) { return reduce.getTerms(); })
      .Case([](SortOp sort) {
        constexpr int64_t Comparisons = 32;
        return Comparisons * ceilDiv(shapeOf(sort.getSource())[sort.getAxis()],
                                     max(shapeOf(sort)[sort.getAxis()], 1));
      })
      .Default(Dim(0));
}

int64_t scalarOpsOf(FusedOp op) {
  int64_t count = 0;
  for (MapOp map : op.getBody().getOps<MapOp>())
    count += int64_t(map.getBody().getOperations().size()) - 1;
  return count;
}

/// For one element of the result, with `perTerm` to combine each term.
Dim operationsPerElement(FusedOp op, int64_t perTerm) {
  // A reduction's maps run on its terms.
  return isa_and_present<ReduceOp>(op.getAnchor())
             ? termsOf(op) * (scalarOpsOf(op) + perTerm)
             : termsOf(op) * perTerm + scalarOpsOf(op);
}

/// Roughly the vector instructions that `op` takes; 0 only if it has no result.
Dim workOf(FusedOp op) {
  ScheduleAttr schedule = op.getScheduleAttr();
  int64_t lanes = schedule ? schedule.getLanes() : 1;
  Dim each = operationsPerElement(op, 1) + 3;
  if (schedule && isa_and_present<ReduceOp>(op.getAnchor()))
    return ceilDiv(product(op.getDomain()) * each, lanes * schedule.getRows());
  return ceilDiv(product(op.getDomain()), lanes) * each;
}

/// As FusecCall::after_step counts them.
Dim operationsOf(FusedOp op) {
  int64_t perTerm =
      isa_and_present<ConvOp, CorrelateOp, ContractOp>(op.getAnchor()) ? 2 : 1;
  return product(op.getDomain()) * operationsPerElement(op, perTerm);
}

Dim bytesOf(FusedOp op) {
  Dim bytes;
  for (Value tensor : llvm::concat<Value>(op.getOperands(), op.getResults()))
    bytes = bytes + byteSize(tensor);
  return bytes;
}

Dim emitBody(const Kernel &kernel, const Task &task) {
  Algorithm algorithm =
      kernel.schedule ? kernel.schedule.getAlgorithm() : Algorithm::Loops;
  if (algorithm != Algorithm::Loops && isa<CorrelateOp>(kernel.anchor))
    return emitCorrelation(kernel, task);
  switch (algorithm) {
  case Algorithm::Loops:
    return emitLoops(kernel, task);
  case Algorithm::Sliding:
    return emitSliding(kernel, task);
  case Algorithm::Winograd2:
  case Algorithm::Winograd4:
    return emitWinograd(kernel, task);
  case Algorithm::Tiled:
  case Algorithm::Narrow:
    return isa<ConvOp>(kernel.anchor) ? emitConv(kernel, task)
                                      : emitMatmul(kernel, task);
  default:
    llvm_unreachable("a GPU's schedule");
  }
}

class CpuEmitter : public HostEmitter {
public:
  CpuEmitter(func::FuncOp model, const Cpu &cpu)
      : HostEmitter(model), cpu(cpu) {
    scratchIsPerThread = true;
  }

private:
  struct Code {
    func::FuncOp kernel, task;
    Dim scratch;
  };

  Dim addKernel(FusedOp kernel) override {
    Code &code = distinctKernels[fingerprint(kernel)];
    if (!code.kernel)
      code = emitKernel(kernel, nameKernel(kernel, distinctKernels.size() - 1));
    kernels[kernel] = &code;
    mostTensors =
        std::max(mostTensors, kernel.getNumOperands() + kernel.getNumResults());
    return code.scratch;
  }

  /// kernel(symbols, part, parts, scratch, failure, inputs..., results...)
  Code emitKernel(FusedOp op, StringRef name) {
    SmallVector<Type> arguments{pointer, integer, integer, pointer, pointer};
    size_t tensors = op.getNumOperands() + op.getNumResults();
    arguments.append(tensors, pointer);
    Emitter e(*program.host, name, arguments);
    e.fastMaskedStores = cpu.fastMaskedStores;
    e.bindSymbols(symbols, e.argument(0));
    for (size_t tensor : llvm::seq(tensors))
      e.function().setArgAttr(arguments.size() - 1 - tensor,
                              LLVM::LLVMDialect::getNoAliasAttrName(),
                              e.getUnitAttr());

    auto emitStage = [&](FusedOp stage, ValueRange addresses,
                         const Task &task) {
      return emitBody(Kernel(e, stage, addresses, e.argument(4), e.value(1)),
                      task);
    };
    ValueRange addresses = e.function().getArguments().take_back(tensors);
    Task task{e.index(e.argument(1)), e.index(e.argument(2)),
              e.pointer(e.argument(3), e.getI8Type())};
    Dim scratch = op.getStages().size() > 1
                      ? emitChain(e, op, addresses, task, emitStage)
                      : emitStage(op, addresses, task);
    func::ReturnOp::create(e);
    return {e.function(), emitTask(e.function()), scratch};
  }

  /// The FusecTask that unpacks a closure for `kernel`.
  func::FuncOp emitTask(func::FuncOp kernel) {
    Emitter e(*program.host, (kernel.getName() + "_task").str(),
              {pointer, integer, integer});
    Pointer addresses = e.pointer(e.argument(0), pointer),
            numbers = addresses.as(integer);
    Pointer base = e.pointer(e.load(addresses + ScratchField), e.getI8Type());
    Pointer own = base + e.index(e.argument(2)) *
                             e.loadIndex(numbers + ScratchStrideField);
    Values arguments{e.load(addresses + SymbolsField), e.argument(1),
                     e.load(numbers + PartsField), own.address,
                     (numbers + FailureField).address};
    for (int64_t field = ClosureHeader;
         arguments.size() < kernel.getNumArguments(); ++field)
      arguments.push_back(e.load(addresses + field));
    func::CallOp::create(e, kernel, arguments);
    func::ReturnOp::create(e);
    return e.function();
  }

  /// launch(call, task, closure, work) splits a task over the call's threads.
  func::FuncOp emitLauncher() {
    Emitter e(*program.host, "launch", {pointer, pointer, pointer, integer});
    auto field = [&](size_t offset, Type type) {
      return loadField(e, e.argument(0), offset, type);
    };
    Index work = e.index(e.argument(3));
    e.when(0 < work, [&] {
      Index threads = e.index(field(offsetof(FusecCall, threads), integer));
      Index most = select(threads < 2, 1, MostPartsPerThread);
      Index limit = threads * clamp(work / AmpleWork / threads, 1, most);
      Value parts = e.value(clamp(work / LeastWork, 1, limit));
      e.store(parts, e.pointer(e.argument(2), integer) + PartsField);
      Value pool = field(offsetof(FusecCall, pool), pointer);
      callIndirect(e, field(offsetof(FusecCall, parallel_for), pointer),
                   {pool, e.argument(1), e.argument(2), parts});
    });
    func::ReturnOp::create(e);
    return e.function();
  }

  /// report(call, step, operations, bytes) tells the call's observer, if any.
  func::FuncOp emitReporter() {
    Emitter e(*program.host, "report", {pointer, integer, integer, integer});
    auto field = [&](size_t offset, Type type) {
      return loadField(e, e.argument(0), offset, type);
    };
    constexpr size_t Hook = offsetof(FusecCall, after_step);
    e.when(0 < e.index(field(Hook, integer)), [&] {
      Value observer = field(offsetof(FusecCall, observer), pointer);
      callIndirect(e, field(Hook, pointer),
                   {observer, e.argument(1), e.argument(2), e.argument(3)});
    });
    func::ReturnOp::create(e);
    return e.function();
  }

  void beginFunction(Emitter &e, Value symbols, Value scratch) override {
    if (!launcher)
      std::tie(launcher, reporter) = std::pair{emitLauncher(), emitReporter()};
    symbolTable = symbols;
    firstScratch = scratch;
    closure =
        e.pointer(LLVM::AllocaOp::create(e, pointer, integer,
                                         e.value(ClosureHeader + mostTensors)),
                  integer);
    auto set = [&](ClosureField field, Value value) {
      e.store(value, closure + field);
    };
    set(SymbolsField, symbols);
    set(ScratchField, scratch);
    set(ScratchStrideField, e.value(e.index(scratchBytes)));
    set(FailureField, e.value(0));
  }

  void launch(Emitter &e, FusedOp kernel, int64_t step,
              ValueRange addresses) override {
    Dim work, operations;
    for (FusedOp stage : kernel.getStages()) {
      work = work + workOf(stage);
      operations = operations + operationsOf(stage);
    }
    work = work * min(product(kernel.getDomain()), 1);
    const Code &code = *kernels.at(kernel);
    if (work.isConstant() && work.constant() < 2 * LeastWork)
      runHere(e, code.kernel, addresses);
    else
      runOnThreads(e, code.task, work, addresses);

    Values report{e.argument(0)};
    for (Dim number : {Dim(step), operations, bytesOf(kernel)})
      report.push_back(e.value(e.index(number)));
    func::CallOp::create(e, reporter, report);
    if (std::string message = failureOf(kernel); !message.empty()) {
      Index failed = 0 < e.loadIndex(closure + FailureField);
      returnIf(e, failed, text(e, message));
    }
  }

  /// The way through the pool would take as long as a recurrent step does.
  void runHere(Emitter &e, func::FuncOp kernel, ValueRange addresses) {
    Values arguments{symbolTable, e.value(0), e.value(1), firstScratch,
                     (closure + FailureField).address};
    llvm::append_range(arguments, addresses);
    func::CallOp::create(e, kernel, arguments);
  }

  void runOnThreads(Emitter &e, func::FuncOp task, Dim work,
                    ValueRange addresses) {
    for (auto [index, address] : llvm::enumerate(addresses))
      e.store(address, closure + int64_t(ClosureHeader + index));
    Value function =
        func::ConstantOp::create(e, task.getFunctionType(), task.getName());
    Values arguments{
        e.argument(0),
        UnrealizedConversionCastOp::create(e, pointer, function).getResult(0),
        closure.address, e.value(e.index(work))};
    func::CallOp::create(e, launcher, arguments);
  }

  Value read(Emitter &e, Pointer from) override { return e.load(from); }

  const Cpu &cpu;
  std::map<Fingerprint, Code> distinctKernels;
  DenseMap<Operation *, const Code *> kernels;
  unsigned mostTensors = 0;
  func::FuncOp launcher, reporter;
  /// Of the function that is being written.
  Value symbolTable, firstScratch;
  Pointer closure;
};

} // namespace
} // namespace fusec::codegen

fusec::Program fusec::emitProgram(func::FuncOp model, const Cpu &cpu) {
  Program program = codegen::CpuEmitter(model, cpu).emit();
  codegen::emulateHalves(*program.host, cpu);
  return program;
}
