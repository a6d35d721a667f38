// Emits each kernel as a GPU function, and the host code that launches them.
#include "../Common/Host.h"
#include "Emitters.h"

#include "fusec/Graph/Dispatch.h"
#include "fusec/Graph/Pixels.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace fusec::codegen {
namespace {

/// Kernels index with 32 bits. The margin covers a tile's overhang.
constexpr int64_t MostElements = INT32_MAX - (1 << 24);

/// Something that a kernel counts up to with an index.
struct Count {
  Dim value;
  /// For a message.
  std::string subject;
  StringRef unit = "elements";
};

/// Not only its tensors in memory: a broadcast that it reads or reduces may be
/// far larger than any of those.
SmallVector<Count> countsOf(FusedOp kernel, const Bounds &bounds) {
  SmallVector<Count> counts;
  auto tensorOf = [](Value x) { return "a tensor of " + toString(shapeOf(x)); };
  for (Value x : tensorsOf(kernel))
    counts.push_back({product(shapeOf(x)), tensorOf(x)});
  kernel->walk([&](Operation *op) {
    auto spans = [&](Value image, PixelsAttr pixels) {
      Shape shape = shapeOf(image);
      counts.push_back({shape[0] * shape[1] * pixels.getPitch().getValue()[0],
                        "an image of " + toString(shape) + " with its pitch",
                        "bytes"});
    };
    if (auto decode = dyn_cast<DecodeOp>(op))
      spans(decode.getSource(), decode.getPixels());
    if (auto encode = dyn_cast<EncodeOp>(op))
      spans(encode, encode.getPixels());
    if (auto view = dyn_cast<ViewOp>(op))
      for (Dim extent : shapeOf(view))
        counts.push_back({extent, tensorOf(view)});
    // A loop's counter may have no bound, but no run lasts that long.
    if (auto size = dyn_cast<DimOp>(op);
        size && !bounds.varies(size.getDims()[0]))
      counts.push_back(
          {size.getDims()[0], "a size of " + size.getDims()[0].str()});
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      Shape terms;
      for (int64_t axis : reduce.getAxes())
        terms.push_back(shapeOf(reduce.getSource())[axis]);
      counts.push_back(
          {product(terms), "a reduction over " + toString(terms), "terms"});
    }
  });
  return counts;
}

/// function(scratch, counters, failure, failure code, round, inputs...,
///          results..., extents...)
struct Function {
  int64_t number;
  Grid grid;
  Shape extents;
  /// It is launched only if none of these is negative.
  Shape margins;
};
constexpr int64_t RoundArgument = 4;

class GpuEmitter : public HostEmitter {
public:
  GpuEmitter(func::FuncOp model, WeightTable &weights, const Gpu &gpu)
      : HostEmitter(model, weights), gpu(gpu) {
    model.getContext()->loadDialect<NVVM::NVVMDialect>();
    program.device = ModuleOp::create(UnknownLoc::get(model.getContext()));
  }

  /// Fails on what never fits a GPU, and guards against what may not.
  llvm::Error checkLimits() {
    SmallVector<StringRef> pitches = pitchesOf(model);
    auto isPitch = [&](StringRef name) {
      return llvm::is_contained(pitches, name);
    };
    for (FusedOp kernel : kernelsOf(model)) {
      Bounds bounds(kernel->getParentOfType<func::FuncOp>());
      std::string nodes = describeNodes(kernel.getLoc());
      for (const Count &count : countsOf(kernel, bounds)) {
        Dim margin = MostElements - count.value;
        std::string message =
            llvm::formatv("{0}: {1} passes the GPU's limit of {2} {3}", nodes,
                          count.subject, MostElements, count.unit);
        if (provablyAtMost(margin, -1))
          return llvm::createStringError(message +
                                         "\n  help: compile with --target cpu");
        auto add = [&](auto &list) {
          if (!llvm::is_contained(llvm::make_first_range(list), margin))
            list.emplace_back(margin, message);
        };
        if (!provablyAtMost(bounds.largest(count.value), MostElements))
          bounds.varies(margin) || mentions(margin, isPitch)
              ? add(kernelGuards[kernel])
              : add(guards);
      }
    }
    return llvm::Error::success();
  }

private:
  struct Code {
    SmallVector<Function, 2> functions;
    Dim scratch;
  };

  Dim addKernel(FusedOp op) override {
    Code &code = kernels[op];
    if (code.functions.empty())
      addSchedule(op, op.getScheduleAttr(), {}, code);
    mostArguments = std::max(mostArguments, std::ssize(op.getDomain()) + 1);
    return code.scratch;
  }

  void addSchedule(FusedOp op, ScheduleAttr schedule, Shape margins,
                   Code &code) {
    if (auto choice = dyn_cast<SwitchAttr>(schedule)) {
      margins.push_back(choice.getLimit() - choice.getRows().getValue()[0]);
      addSchedule(op, choice.getFew(), margins, code);
      margins.back() = -1 - margins.back();
      return addSchedule(op, choice.getMany(), margins, code);
    }
    Dim joinBytes;
    auto add = [&](auto body) {
      code.functions.push_back(emitFunction(op, body, joinBytes));
      code.functions.back().margins = margins;
    };
    Launches launches{gpu, op, add};
    AllAttributes::dispatch(schedule, [&](AlgorithmFor<Gpu> auto algorithm) {
      codegen::emit(algorithm, launches);
    });
    Dim bytes = max(joinBytes, launches.scratchBytes);
    for (Dim margin : margins)
      bytes = bytes * min(max(margin + 1, 0), 1);
    code.scratch = max(code.scratch, bytes);
  }

  Function emitFunction(FusedOp op,
                        function_ref<Grid(const Kernel &, Thread &)> body,
                        Dim &joinBytes) {
    Type global = LLVM::LLVMPointerType::get(op.getContext(), GlobalMemory);
    SmallVector<Type> arguments{global, global, global, integer,
                                IntegerType::get(op.getContext(), 32)};
    size_t first = arguments.size(),
           tensors = op.getNumOperands() + op.getNumResults();
    arguments.append(tensors, global);
    Function function{int64_t(program.kernelNames.size())};
    Emitter e(*program.device,
              program.kernelNames.emplace_back(nameKernel(op, function.number)),
              arguments);
    e.receiveExtents(function.extents);
    e.tensorAlignment = FUSEC_DEVICE_ALIGNMENT;
    // A load that counts as read-only may be moved above the wait for its data.
    if (!gpu.overlapsKernels())
      e.separateBuffers(op);

    // A copy, since each extent that the kernel needs adds an argument.
    Values buffers(e.function().getArguments().drop_front(first));
    Thread self(e, gpu, e.argument(0), e.argument(1),
                e.argument(RoundArgument));
    Kernel kernel(e, op, buffers, e.argument(2), e.argument(3));
    function.grid = body(kernel, self);
    self.awaitInputsAtStart();
    func::ReturnOp::create(e);
    joinBytes = max(joinBytes, self.joinBytes);
    program.kernelSharedBytes.push_back(self.sharedBytes);
    e.function()->setAttr(
        NVVM::NVVMDialect::getReqntidAttrName(),
        e.getDenseI32ArrayAttr(int32_t(function.grid.threads)));
    if (function.grid.resident)
      e.function()->setAttr(
          NVVM::NVVMDialect::getMinctasmAttrName(),
          e.getI32IntegerAttr(int32_t(function.grid.resident)));
    mostArguments =
        std::max<int64_t>(mostArguments, e.function().getNumArguments());
    return function;
  }

  /// The slots are a launch's arguments, and then the table of their addresses.
  Pointer allocateFrame(Emitter &e, Value) override {
    Pointer slots = e.pointer(
        LLVM::AllocaOp::create(e, pointer, integer, e.value(2 * mostArguments)),
        integer);
    for (int64_t argument : llvm::seq(mostArguments)) {
      Value address = (slots + argument).address;
      e.store(address, tableIn(slots) + argument);
    }
    return slots;
  }

  Pointer tableIn(Pointer slots) const {
    return (slots + mostArguments).as(pointer);
  }

  void launch(Emitter &e, const Frame &frame, FusedOp kernel, int64_t step,
              ValueRange addresses) override {
    if (std::string message = failureOf(kernel); !message.empty())
      program.failures.push_back(message);
    for (const Function &function : kernels.at(kernel).functions) {
      Values arguments{frame.scratch, loadField(e, CallField::Counters),
                       loadField(e, CallField::Failure),
                       e.value(int64_t(program.failures.size())), e.value(0)};
      llvm::append_range(arguments, addresses);
      for (Index extent : e.indices(function.extents))
        arguments.push_back(e.value(extent, e.getI32Type()));
      for (auto [index, argument] : llvm::enumerate(arguments))
        e.store(argument, frame.slots + int64_t(index));
      Index isChosen = 0 < e.index(product(kernel.getDomain()));
      for (Index margin : e.indices(function.margins))
        isChosen = isChosen & (0 <= margin);
      for (auto [round, blocks] :
           llvm::enumerate(e.indices(function.grid.blocks)))
        e.when(isChosen & (0 < blocks), [&] {
          e.store(e.value(int64_t(round), e.getI32Type()),
                  frame.slots + RoundArgument);
          callField(e, CallField::Launch,
                    {loadField(e, CallField::Launcher),
                     e.value(function.number), e.value(blocks),
                     e.value(function.grid.threads),
                     tableIn(frame.slots).address});
        });
    }
    report(e, frame, kernel, step, frame.slots);
  }

  Value read(Emitter &e, const Frame &frame, Pointer from) override {
    Pointer stopped = frame.slots + 1;
    callField(e, CallField::Read,
              {loadField(e, CallField::Launcher), frame.slots.address,
               from.address, e.value(byteWidth(from.element)),
               stopped.address});
    Index hasStopped = 0 < e.loadIndex(stopped);
    returnIf(e, hasStopped, text(e, "the GPU stopped"));
    return e.load(frame.slots.as(from.element));
  }

  const Gpu &gpu;
  DenseMap<FusedOp, Code, SameCode> kernels;
  /// A read borrows the room of two, and a report that of its shape.
  int64_t mostArguments = 2;
};

} // namespace
} // namespace fusec::codegen

llvm::Expected<fusec::Program>
fusec::emitProgram(func::FuncOp model, WeightTable &weights, const Gpu &gpu) {
  codegen::GpuEmitter emitter(model, weights, gpu);
  if (llvm::Error error = emitter.checkLimits())
    return error;
  return emitter.emit();
}
