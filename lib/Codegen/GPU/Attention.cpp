// Attention, in memory that does not grow with the number of scores.
//
// A block has a tile of queries by channels. For each tile's worth of keys:
//
//   dots = queries * keys                        by the multiplier
//   weights = exp(map(dots) - new peak)          by a team for each query
//   totals = totals * exp(old peak - new peak) + weights * values
//
// Each step hands its result to the next through shared memory.
#include "Multiplier.h"
#include "Team.h"

#include "fusec/Target/Instruction.h"

#include <cfloat>

namespace fusec::codegen {
namespace {

class AttentionEmitter {
public:
  AttentionEmitter(BlockAttr tile, const Kernel &kernel, Thread &self,
                   const Multiplier &multiplier)
      : kernel(kernel), self(self), e(kernel.e), tile(tile),
        multiplier(multiplier), op(cast<AttendOp>(kernel.anchor)),
        real(e.getF32Type()), rows(tile.getRows()), columns(tile.getColumns()),
        queries(kernel.domain.end()[-2]), keys(shapeOf(op.getScores()).back()),
        channels(kernel.domain.back()), grid(gridOf(kernel.domain)),
        part(e, tile.getSplit(), fusec::product(grid), self.block),
        batch(delinearize(part.group, e.indices(grid))),
        left(batch.pop_back_val() * columns), top(batch.pop_back_val() * rows),
        team(TeamAttr::get(e.getContext(), tile.getThreads(),
                           tile.getThreads() / rows, /*across=*/false,
                           SplitAttr::none(e.getContext())),
             e, self, rows),
        ownRow(team.number), runs(multiplier.runs()) {
    if (auto all = op->getBlock()->getOps<ContractOp>(); !all.empty())
      product = *all.begin();
    Type element = elementType(e.getContext(),
                               Instruction::named(tile.getInstruction())->left);
    int64_t bytes = (rows + 2 * columns) * tile.getSlice() +
                    rows * (pitch() + 2) * byteWidth(real);
    querySlice = {self.shared(element, bytes),
                  tile.getSlice() / Gpu::VectorBytes};
    keySlice = querySlice.after(rows);
    valueSlice = keySlice.after(columns);
    dots = valueSlice.after(columns).first.as(real);
    notes = dots + rows * pitch();
  }

  Grid emit() {
    Loader values = loaderOf(op.getValues(), /*isLeft=*/false, left, channels);
    Values state(tile.getSums(), number(0));
    state.append({number(-FLT_MAX), number(0)});
    auto [first, end] = part.share(e, ceilDiv(keys, columns));
    state = e.loop(first, end, 1, state, [&](Index step, Values totals) {
      Value sum = totals.pop_back_val(), peak = totals.pop_back_val();
      self.barrier();
      Loader::Pending pending = values.fetch(valueSlice, step * columns);
      if (product)
        computeDots(step * columns);
      values.put(pending);
      commitLoads(e, self.gpu);
      awaitLoads(e, self.gpu, 0);
      self.barrier();
      weigh(step * columns, peak, sum);
      self.barrier();
      for (const Multiplier::Run &run : runs) {
        Value fade = e.load(notes + run.row);
        for (int64_t n : run.sums)
          totals[n] = times(totals[n], fade);
      }
      totals = multiplier.multiply(keySlice, valueSlice, totals);
      totals.append({peak, sum});
      return totals;
    });
    store(keepRolled(state));
    return {{part.groups * part.count}, tile.getThreads(), tile.getResident()};
  }

private:
  /// A member has runs of this many keys.
  static constexpr int64_t KeysAtOnce = 8;
  /// Of the dots. With those runs, it keeps neighbouring rows in other banks.
  int64_t pitch() const { return columns + Gpu::VectorBytes / 4; }

  Shape gridOf(Shape domain) const {
    domain.back() = ceilDiv(channels, columns);
    domain.end()[-2] = ceilDiv(queries, rows);
    return domain;
  }
  Indices coordinates(Index row, Index column) const {
    Indices at = batch;
    at.append({row, column});
    return at;
  }

  /// For an operand of a contraction, from row or column `first` of `count`.
  Loader loaderOf(Value tensor, bool isLeft, Index first, Dim count) const {
    size_t rank = rankOf(tensor), axis = rank - (isLeft ? 1 : 2);
    Dim depth = shapeOf(tensor)[axis];
    auto row = [=, this](Index i) -> Operand::Place {
      Index at = first + (isLeft ? i : multiplier.columnAt(i));
      return {isLeft ? coordinates(at, 0) : coordinates(0, at),
              at < e.index(count)};
    };
    auto step = [=, this](Index k) {
      Operand::Place place{Indices(rank), k < e.index(depth)};
      place.at[axis] = k;
      return place;
    };
    return {kernel,
            self,
            tile.getThreads(),
            {.tensor = tensor,
             .row = row,
             .step = step,
             .axis = axis,
             .run = depth},
            isLeft ? rows : columns,
            querySlice};
  }

  void computeDots(Index key) {
    Loader own = loaderOf(product.getLhs(), /*isLeft=*/true, top, queries);
    Loader others = loaderOf(product.getRhs(), /*isLeft=*/false, key, keys);
    auto addSlice = [&](Index k, const Values &sums) {
      e.when(0 < k, [&] { self.barrier(); });
      Loader::Pending pending = own.fetch(querySlice, k);
      pending.append(others.fetch(keySlice, k));
      own.put(pending);
      commitLoads(e, self.gpu);
      awaitLoads(e, self.gpu, 0);
      self.barrier();
      return multiplier.multiply(querySlice, keySlice, sums);
    };
    Values sums =
        keepRolled(e.loop(0, e.index(product.getTerms()), columns,
                          Values(tile.getSums(), number(0)), addSlice));
    for (const Multiplier::Run &run : runs)
      e.store(vectorAt(e, sums, run.sums), dotsAt(run.row, run.column),
              std::ssize(run.sums));
  }

  Pointer dotsAt(Index row, Index column) const {
    return (dots + (row * pitch() + column)).alignedTo(Gpu::VectorBytes);
  }

  /// Replaces the keys' slice with the weights, and notes how much each query's
  /// earlier totals fade. `sum` is of this member's weights alone.
  void weigh(Index key, Value &peak, Value &sum) {
    int64_t turns = columns / KeysAtOnce / team.members;
    Index query = min(top + ownRow, e.index(queries - 1));
    // Neighbouring rows start at different ends, for the banks' sake.
    auto firstOf = [&](int64_t turn) {
      return ((ownRow + turn) % turns * team.members + team.member) *
             KeysAtOnce;
    };
    auto greater = [&](const Values &a, const Values &b) {
      return Values{combine(e, Combiner::Max, real, a[0], b[0])};
    };
    Lanes lanes = wholeLanes(keys, KeysAtOnce);
    Values scores, greatest{peak};
    for (int64_t turn : llvm::seq(turns)) {
      Value own =
          product ? e.load(dotsAt(ownRow, firstOf(turn)), KeysAtOnce) : Value();
      for (int64_t lane = 0; lane < KeysAtOnce; lane += lanes.width) {
        Index at = key + firstOf(turn) + lane;
        IRMapping known;
        if (product)
          known.map(product.getResult(), lanesOf(own, lane, lanes.width));
        Value some = kernel.fetch(
            op.getScores(),
            {coordinates(query, min(at, e.index(keys - lanes.width))), lanes},
            known);
        for (int64_t n : llvm::seq(lanes.width)) {
          scores.push_back(
              arith::SelectOp::create(e, e.condition(at < e.index(keys)),
                                      e.lane(some, n), number(-INFINITY)));
          greatest = greater(greatest, {scores.back()});
        }
      }
    }
    Value old = std::exchange(peak, team.total(greatest, greater)[0]);
    Value fade = powerOf(old, peak);
    e.when(team.member < 1, [&] { e.store(fade, notes + ownRow); });
    sum = times(sum, fade);
    for (Value &score : scores)
      sum = e.add(sum, score = powerOf(score, peak));

    int64_t length = keySlice.chunkLength();
    for (int64_t first = 0; first < std::ssize(scores); first += length) {
      Index chunk = (firstOf(first / KeysAtOnce) + first % KeysAtOnce) / length;
      e.store(e.convert(e.vectorOf(ArrayRef(scores).slice(first, length)),
                        keySlice.first.element),
              keySlice.chunk(ownRow, chunk), length);
    }
  }

  void store(Values totals) {
    auto add = [&](const Values &a, const Values &b) {
      return Values{e.add(a[0], b[0])};
    };
    Value sum = team.total({totals.pop_back_val()}, add)[0];
    self.barrier();
    e.when(team.member < 1, [&] {
      e.store(totals.back(), notes + ownRow);
      e.store(sum, notes + (rows + ownRow));
    });
    self.barrier();

    // Each run's totals, then the peak and the sum of its query.
    Values own, start;
    int64_t lanes = tile.getLanes();
    for (const Multiplier::Run &run : runs) {
      own.append({vectorAt(e, totals, run.sums), e.load(notes + run.row),
                  e.load(notes + (rows + run.row))});
      start.append({e.zero(real, lanes), number(-FLT_MAX), number(0)});
    }
    auto merge = [&](const Values &a, const Values &b) {
      Values both;
      for (size_t n = 0; n < a.size(); n += 3) {
        Value peak = combine(e, Combiner::Max, real, a[n + 1], b[n + 1]);
        Values fades{powerOf(a[n + 1], peak), powerOf(b[n + 1], peak)};
        auto mix = [&](size_t at) {
          Value first = times(a[at], e.splat(fades[0], widthOf(a[at])));
          return e.multiplyAdd(b[at], e.splat(fades[1], widthOf(b[at])), first);
        };
        both.append({mix(n), peak, mix(n + 2)});
      }
      return both;
    };
    own = self.join(part, {tile.getThreads(), self.thread}, own, start, merge);

    Lanes width = wholeLanes(channels, lanes);
    for (auto [n, run] : llvm::enumerate(runs)) {
      Value means =
          emitAverage(e, op, own[3 * n], e.splat(own[3 * n + 2], lanes));
      for (int64_t first = 0; first < lanes; first += width.width) {
        Index query = top + run.row, channel = left + run.column + first;
        Index exists = query < e.index(queries);
        e.when(exists & (channel < e.index(channels)), [&] {
          kernel.finish({coordinates(query, channel), width},
                        lanesOf(means, first, width.width));
        });
      }
    }
  }

  Value lanesOf(Value vector, int64_t first, int64_t count) {
    return e.vectorOf(
        llvm::map_to_vector(llvm::seq(first, first + count),
                            [&](int64_t n) { return e.lane(vector, n); }));
  }
  Value number(float value) { return e.constant(e.getF32FloatAttr(value)); }
  Value times(Value a, Value b) { return arith::MulFOp::create(e, a, b); }
  Value powerOf(Value score, Value peak) {
    return math::ExpOp::create(e, e.subtract(score, peak));
  }

  const Kernel &kernel;
  Thread &self;
  Emitter &e;
  BlockAttr tile;
  const Multiplier &multiplier;
  AttendOp op;
  /// Null if the kernel reads its scores from memory.
  ContractOp product;
  Type real;
  int64_t rows, columns;
  Dim queries, keys, channels;
  /// The batch, and the tiles of queries and of channels.
  Shape grid;
  Part part;
  Indices batch;
  Index left, top;
  Team team;
  /// The team's query, within the tile.
  Index ownRow;
  SmallVector<Multiplier::Run> runs;
  /// A slice is as deep as the tile is wide.
  Slice querySlice, keySlice, valueSlice;
  /// `notes` has two numbers for each query.
  Pointer dots, notes;
};

} // namespace

Grid emitAttention(BlockAttr tile, const Kernel &kernel, Thread &self,
                   const Multiplier &multiplier) {
  return AttentionEmitter(tile, kernel, self, multiplier).emit();
}

} // namespace fusec::codegen
