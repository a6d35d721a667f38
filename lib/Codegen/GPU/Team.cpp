// FFTs, with the threads of a block sharing each stage of one signal.
#include "../Common/Fourier.h"
#include "Emitters.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace fusec::codegen {

template <> void emit(TeamAttr schedule, Launches &launches) {
  auto op = launches.op.getAnchorAs<FourierOp>();
  Shape signals = launches.op.getDomain();
  signals.back() = signals.end()[-2] = 1;
  Dim blocks = min(product(signals), schedule.getBlocks());
  Dim bytes = FourierEmitter::scratchBytes(op, op.getLength(), /*lanes=*/1);
  launches.scratchBytes = blocks * bytes;
  launches.add([&](const Kernel &kernel, const Thread &self) -> Grid {
    Emitter &e = kernel.e;
    // In cache lines, since all the bytes may be too many for an index.
    Type line = LLVM::LLVMArrayType::get(e.getI8Type(), Cpu::CacheLineBytes);
    Pointer own = self.scratch.as(line) +
                  self.block * e.index(floorDiv(bytes, Cpu::CacheLineBytes));
    FourierEmitter fourier(kernel, own, [&](Index count, Emitter::Body body) {
      e.loop(self.thread, count, schedule.getThreads(), body);
      NVVM::Barrier0Op::create(e);
    });
    e.loop(self.block, e.index(product(signals)), e.index(blocks),
           [&](Index signal) {
             fourier.transform({delinearize(signal, e.indices(signals)), {}});
           });
    return {blocks, schedule.getThreads()};
  });
}

} // namespace fusec::codegen
