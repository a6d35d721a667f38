// Products on the ordinary cores. Thread (y, x) has rows y, y + down, ..., and
// runs of `run` columns that lie `run * across` apart.
#include "Multiplier.h"

namespace fusec::codegen {
namespace {

class FmaMultiplier : public Multiplier {
public:
  FmaMultiplier(SharedAttr schedule, const Kernel &kernel, Index thread)
      : e(kernel.e), run(schedule.getBlock().getLanes()),
        columns(schedule.getThreadColumns()) {
    BlockAttr tile = schedule.getBlock();
    int64_t threads = tile.getThreads();
    rows = tile.getRows() * tile.getColumns() / threads / columns;
    across = tile.getColumns() / columns;
    down = threads / across;
    // Neighbouring threads write neighbouring addresses.
    bool alongColumns =
        kernel.writesChannelsLast() || isa<AttendOp>(kernel.anchor);
    x = alongColumns ? thread % across : thread / down;
    y = alongColumns ? thread / across : thread % down;
  }

  Index columnAt(Index row) const override {
    Index own = row / across, owner = row % across;
    Index first = own / run * across;
    return (first + owner) * run + own % run;
  }

  /// ptxas loads all of a loop's factors at its top, so they must fit.
  Values multiply(Slice pixels, Slice weights, Values start) const override {
    constexpr int64_t FactorRegisters = 128;
    int64_t depth = pixels.chunkLength();
    int64_t together = std::clamp<int64_t>(
        llvm::bit_floor(uint64_t((FactorRegisters - rows * columns / 2) /
                                 ((rows + columns) * depth))),
        1, pixels.chunks);
    auto addChunks = [&](Index first, Values sums) {
      auto load = [&](Slice slice, Index row, int64_t further, int64_t chunk) {
        Value vector =
            e.convert(e.load(slice.chunk(row, first, further, chunk), depth),
                      getElementTypeOrSelf(sums[0]));
        return llvm::map_to_vector<12>(
            llvm::seq(depth), [&](int64_t k) { return e.lane(vector, k); });
      };
      for (int64_t chunk : llvm::seq(together)) {
        SmallVector<Values> held;
        for (int64_t row : llvm::seq(rows))
          held.push_back(load(pixels, y, row * down, chunk));
        for (int64_t column : llvm::seq(columns)) {
          Values weight = load(weights, x, column * across, chunk);
          for (int64_t k : llvm::seq(depth))
            for (int64_t row : llvm::seq(rows)) {
              Value &sum = sums[row * columns + column];
              sum = e.multiplyAdd(held[row][k], weight[k], sum);
            }
        }
      }
      return sums;
    };
    return keepRolled(e.loop(0, pixels.chunks, together, start, addChunks));
  }

  SmallVector<Run> runs() const override {
    SmallVector<Run> all;
    for (int64_t row : llvm::seq(rows))
      for (int64_t column = 0; column < columns; column += run) {
        Index at = y + row * down;
        int64_t first = row * columns + column;
        all.push_back({at, x * run + column * across,
                       llvm::to_vector<8>(llvm::seq(first, first + run))});
      }
    return all;
  }

private:
  Emitter &e;
  int64_t run;
  /// Of one thread, and how many threads lie along each.
  int64_t columns, rows, down, across;
  Index x, y;
};

} // namespace

template <> void emit(SharedAttr schedule, Launches &launches) {
  emitBlocks<FmaMultiplier>(schedule, launches);
}

} // namespace fusec::codegen
