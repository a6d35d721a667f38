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

/// function(scratch, failure, failure code, inputs..., results..., extents...)
struct Function {
  int64_t number;
  Grid grid;
  Shape extents;
};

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
    if (!code.functions.empty())
      return code.scratch;
    auto add = [&](auto body) {
      code.functions.push_back(emitFunction(op, body));
    };
    Launches launches{gpu, op, add};
    AllAttributes::dispatch(op.getScheduleAttr(),
                            [&](AlgorithmFor<Gpu> auto algorithm) {
                              codegen::emit(algorithm, launches);
                            });
    return code.scratch = launches.scratchBytes;
  }

  Function
  emitFunction(FusedOp op,
               function_ref<Grid(const Kernel &, const Thread &)> body) {
    Type global = LLVM::LLVMPointerType::get(op.getContext(), GlobalMemory);
    SmallVector<Type> arguments{global, global, integer};
    size_t first = arguments.size(),
           tensors = op.getNumOperands() + op.getNumResults();
    arguments.append(tensors, global);
    Function function{int64_t(program.kernelNames.size())};
    Emitter e(*program.device,
              program.kernelNames.emplace_back(nameKernel(op, function.number)),
              arguments);
    e.receiveExtents(function.extents);
    e.tensorAlignment = FUSEC_DEVICE_ALIGNMENT;
    e.separateBuffers(op);

    // A copy, since each extent that the kernel needs adds an argument.
    Values buffers(e.function().getArguments().drop_front(first));
    Kernel kernel(e, op, buffers, e.argument(1), e.argument(2));
    function.grid =
        body(kernel, {e.index(NVVM::BlockIdXOp::create(e, e.getI32Type())),
                      e.index(NVVM::ThreadIdXOp::create(e, e.getI32Type())),
                      e.pointer(e.argument(0), e.getI8Type())});
    func::ReturnOp::create(e);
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

  void launch(Emitter &e, const Frame &frame, FusedOp kernel, int64_t,
              ValueRange addresses) override {
    if (std::string message = failureOf(kernel); !message.empty())
      program.failures.push_back(message);
    for (const Function &function : kernels.at(kernel).functions) {
      Values arguments{frame.scratch, loadField(e, CallField::Failure),
                       e.value(int64_t(program.failures.size()))};
      llvm::append_range(arguments, addresses);
      for (Index extent : e.indices(function.extents))
        arguments.push_back(e.value(extent, e.getI32Type()));
      for (auto [index, argument] : llvm::enumerate(arguments))
        e.store(argument, frame.slots + int64_t(index));
      Index blocks =
          e.index(function.grid.blocks * min(product(kernel.getDomain()), 1));
      e.when(0 < blocks, [&] {
        callField(e, CallField::Launch,
                  {loadField(e, CallField::Launcher), e.value(function.number),
                   e.value(blocks), e.value(function.grid.threads),
                   tableIn(frame.slots).address});
      });
    }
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
  /// A read borrows the room of two.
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
