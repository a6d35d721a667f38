// Tells a run's observer of each step.
#include "Host.h"

namespace fusec::codegen {
namespace {

/// As FusecCall::after_step counts them.
Dim operationsOf(FusedOp kernel) {
  bool multiplies =
      kernel.getAnchorAs<ProductOp>() || kernel.getAnchorAs<AttendOp>();
  return product(kernel.getDomain()) *
         kernel.countOperations(multiplies ? 2 : 1);
}

Dim bytesOf(FusedOp kernel) {
  Dim bytes;
  for (Value tensor : tensorsOf(kernel))
    bytes = bytes + byteSize(tensor);
  return bytes;
}

/// report(call, step, operations, bytes, shape) tells the call's observer, if
/// any.
func::FuncOp emitReporter(ModuleOp module, Type pointer, Type integer) {
  Emitter e(module, "report", {pointer, integer, integer, integer, pointer});
  e.when(isNotNull(e, loadField(e, CallField::AfterStep)), [&] {
    e.when(hasField(e, CallField::StepShape), [&] {
      Value place = loadField(e, CallField::StepShape);
      e.when(isNotNull(e, place),
             [&] { e.store(e.argument(4), e.pointer(place, pointer)); });
    });
    callField(e, CallField::AfterStep,
              {loadField(e, CallField::Observer), e.argument(1), e.argument(2),
               e.argument(3)});
  });
  func::ReturnOp::create(e);
  return e.function();
}

/// As FusecCall::step_shape points to it.
Value storeShape(Emitter &e, Pointer to, Shape shape) {
  if (isStatic(shape))
    return LLVM::ZeroOp::create(e, e.pointerType());
  shape.insert(shape.begin(), std::ssize(shape));
  for (auto [place, number] : llvm::enumerate(e.indices(shape)))
    e.store(e.value(number), to + int64_t(place));
  return to.address;
}

} // namespace

Index HostEmitter::shareOf(Emitter &e, const Frame &frame, Dim whole) {
  Index amount = e.index(whole), all = frame.allLines;
  if (all.is(1) || whole == 0)
    return amount;
  Index even = amount / all * frame.lines;
  return even + amount % all * frame.lines / all;
}

void HostEmitter::report(Emitter &e, const Frame &frame, FusedOp kernel,
                         int64_t step, Pointer room) {
  if (!reporter)
    reporter = emitReporter(*program.host, pointer, integer);
  Values arguments{e.argument(0), e.value(step)};
  for (Dim number : {operationsOf(kernel), bytesOf(kernel)})
    arguments.push_back(e.value(shareOf(e, frame, number)));
  arguments.push_back(storeShape(e, room, kernel.getDomain()));
  func::CallOp::create(e, reporter, arguments);
}

} // namespace fusec::codegen
