// FFTs. The threads that share a signal take turns at each pass over it, and
// then wait for each other: at a barrier, or if staged at the end of a launch.
#include "../Common/Fourier.h"
#include "Emitters.h"

namespace fusec::codegen {

template <> void emit(RadixAttr schedule, Launches &launches) {
  auto op = launches.op.getAnchorAs<FourierOp>();
  Shape signals = launches.op.getDomain();
  signals.back() = signals.end()[-2] = 1;
  int64_t threads = schedule.getThreads();
  Dim teams = min(product(signals), schedule.getBlocks());
  Dim blocks = schedule.getStaged() ? ceilDiv(op.getLength(), threads) : 1;
  Dim bytes = FourierEmitter::scratchBytes(op, op.getLength(), /*lanes=*/1);
  launches.scratchBytes = teams * bytes;
  launches.add([&](const Kernel &kernel, Thread &self) -> Grid {
    Emitter &e = kernel.e;
    Index team = self.block / e.index(blocks),
          members = e.index(blocks * threads);
    // In cache lines, since all the bytes may be too many for an index.
    Type line = LLVM::LLVMArrayType::get(e.getI8Type(), Cpu::CacheLineBytes);
    Pointer own = self.scratch.as(line) +
                  team * e.index(floorDiv(bytes, Cpu::CacheLineBytes));
    // A staged launch goes through all the passes, and skips all but its own.
    Pointer passes = e.allocate(e.indexType(), 1);
    e.store(e.value(0), passes);
    FourierEmitter fourier(kernel, own, [&](Index count, Emitter::Body body) {
      Index pass = e.loadIndex(passes);
      e.store(e.value(pass + 1), passes);
      e.when(schedule.getStaged() ? (pass ^ self.round) < 1 : 1, [&] {
        e.loop(self.number(threads) % members, count, members, body);
      });
      if (!schedule.getStaged())
        self.barrier();
    });
    e.loop(team, e.index(product(signals)), e.index(teams), [&](Index signal) {
      fourier.transform({delinearize(signal, e.indices(signals)), {}});
    });
    Shape rounds =
        schedule.getStaged() ? FourierEmitter::passesFor(op) : Shape{1};
    for (Dim &round : rounds)
      round = round * teams * blocks;
    return {rounds, threads};
  });
}

} // namespace fusec::codegen
