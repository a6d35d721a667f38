// Convolutions, correlations and contractions as implicit matrix products.
//
// A thread block computes one tile. Slices of both operands travel through a
// ring of stages in shared memory, so that later ones load while the current
// one is multiplied, with one barrier for each slice.
#include "Matrices.h"
#include "Multiplier.h"

namespace fusec::codegen {
namespace {

class ProductEmitter {
public:
  ProductEmitter(BlockAttr tile, const Kernel &kernel, Thread &self,
                 const Multiplier &multiplier)
      : kernel(kernel), self(self), e(kernel.e), tile(tile),
        multiplier(multiplier), matrices(kernel.matrices()),
        grid(matrices.tiles(tile.getRows(), tile.getColumns())),
        part(e, tile.getSplit(), product(grid), self.block),
        place(delinearize(part.group, e.indices(grid))),
        top(place[1] * tile.getRows()), left(place[2] * tile.getColumns()),
        indexer(kernel, tile, place[0]) {}

  Grid emit() {
    // With few sums there are registers for the epilogue's operands, whose
    // loads then take no time of their own.
    constexpr int64_t FewSums = 32;
    std::vector<Output> outputs;
    Values sums = multiplyAll([&] {
      if (tile.getSums() <= FewSums && !innerAnchorOf(kernel.op))
        preload(outputs = findOutputs());
    });
    store(joinParts(sums), outputs);
    return {{part.groups * part.count}, tile.getThreads(), tile.getResident()};
  }

private:
  /// A vector of the result, with what has been loaded for its epilogue.
  struct Output {
    Position position;
    Index exists;
    SmallVector<int64_t, 8> sums;
    IRMapping operands;
  };

  /// Calls `meanwhile` when the first slices are on their way.
  Values multiplyAll(function_ref<void()> meanwhile) {
    Type element = elementOf(kernel.anchor->getOperand(0));
    int64_t stages = tile.getStages(), ahead = stages - 1;
    int64_t rows = tile.getRows() + tile.getColumns();
    Dim slices =
        ceilDiv(matrices.depth() * byteWidth(element), tile.getSlice());
    bool allFit = provablyAtMost(ceilDiv(slices, part.count), ahead);
    Slice ring{self.shared(element,
                           (allFit ? ahead : stages) * rows * tile.getSlice()),
               tile.getSlice() / Gpu::VectorBytes};
    auto pixelsAt = [&](Index stage) { return ring.after(stage * rows); };
    auto weightsAt = [&](Index stage) {
      return pixelsAt(stage).after(tile.getRows());
    };
    Loader pixels(kernel, self, tile.getThreads(),
                  indexer.pixels([&](Index row) { return top + row; }),
                  tile.getRows(), ring);
    Loader weights(kernel, self, tile.getThreads(),
                   indexer.weights([&](Index row) {
                     return left + multiplier.columnAt(row);
                   }),
                   tile.getColumns(), ring);
    auto [first, end] = part.share(e, slices);
    auto fetch = [&](const Loader &loader, Slice to, Index step) {
      return loader.fetch(to, (first + step) * ring.length(),
                          first + step < end);
    };

    if (tile.getEarly())
      for (int64_t stage : llvm::seq(ahead))
        weights.put(fetch(weights, weightsAt(stage), stage));
    self.awaitInputs();
    for (int64_t stage : llvm::seq(ahead)) {
      Loader::Pending pending;
      if (!tile.getEarly())
        pending = fetch(weights, weightsAt(stage), stage);
      pending.append(fetch(pixels, pixelsAt(stage), stage));
      commitLoads(e, self.gpu);
      pixels.put(pending);
    }
    meanwhile();

    auto multiplyOne = [&](Index step, const Values &sums) {
      awaitLoads(e, self.gpu, ahead - 1);
      // Past it, this slice is complete and the previous one's stage is free.
      self.barrier();
      Loader::Pending pending;
      if (Index next = step + ahead; !allFit) {
        pending = fetch(weights, weightsAt(next % stages), next);
        pending.append(fetch(pixels, pixelsAt(next % stages), next));
      }
      commitLoads(e, self.gpu);
      Values updated = multiplier.multiply(pixelsAt(step % stages),
                                           weightsAt(step % stages), sums);
      pixels.put(pending);
      return updated;
    };
    Values sums = keepRolled(e.loop(
        0, end - first, 1, Values(tile.getSums(), e.zero(kernel.sumType(), 1)),
        multiplyOne));
    awaitLoads(e, self.gpu, 0);
    return sums;
  }

  Values joinParts(const Values &sums) {
    int64_t width = Gpu::VectorBytes / byteWidth(kernel.sumType());
    Values vectors, joined;
    for (size_t first = 0; first < sums.size(); first += width)
      vectors.push_back(e.vectorOf(ArrayRef(sums).slice(first, width)));
    auto add = [&](Values totals, const Values &more) {
      for (auto [total, term] : llvm::zip(totals, more))
        total = e.add(total, term);
      return totals;
    };
    Values zeros(vectors.size(), e.zero(kernel.sumType(), width));
    for (Value vector :
         self.join(part, {tile.getThreads(), self.thread}, vectors, zeros, add))
      for (int64_t lane : llvm::seq(width))
        joined.push_back(e.lane(vector, lane));
    return joined;
  }

  std::vector<Output> findOutputs() const {
    Lanes lanes = wholeLanes(matrices.columns, tile.getLanes());
    int64_t width = lanes.width;
    std::vector<Output> outputs;
    for (const Multiplier::Run &run : multiplier.runs())
      for (int64_t first = 0; first < tile.getLanes(); first += width) {
        auto [at, exists] =
            indexer.result(top + run.row, left + run.column + first);
        outputs.push_back(
            {{at, lanes},
             exists,
             llvm::to_vector<8>(ArrayRef(run.sums).slice(first, width))});
      }
    return outputs;
  }

  void preload(MutableArrayRef<Output> outputs) const {
    for (Output &output : outputs)
      output.operands = kernel.preload(kernel.domain, output.position);
  }

  void store(const Values &sums, std::vector<Output> outputs) const {
    // Their loads overlap.
    constexpr size_t Together = 4;
    bool isLoaded = !outputs.empty();
    if (!isLoaded)
      outputs = findOutputs();
    for (MutableArrayRef<Output> rest = outputs; !rest.empty();) {
      MutableArrayRef<Output> some = rest.take_front(Together);
      rest = rest.drop_front(some.size());
      if (!isLoaded)
        preload(some);
      for (Output &output : some)
        e.when(output.exists, [&] {
          output.operands.map(kernel.anchor->getResult(0),
                              vectorAt(e, sums, output.sums));
          kernel.finish(output.position, output.operands);
        });
    }
  }

  const Kernel &kernel;
  Thread &self;
  Emitter &e;
  BlockAttr tile;
  const Multiplier &multiplier;
  Matrices matrices;
  /// Products, row tiles and column tiles, and this block's among them.
  Shape grid;
  Part part;
  Indices place;
  Index top, left;
  MatrixIndexer indexer;
};

} // namespace

Grid emitProduct(BlockAttr tile, const Kernel &kernel, Thread &self,
                 const Multiplier &multiplier) {
  return ProductEmitter(tile, kernel, self, multiplier).emit();
}

} // namespace fusec::codegen
