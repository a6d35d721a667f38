// Attention, in memory that does not grow with the number of scores.
//
// The lanes run along a block of queries, so that a query's greatest score and
// the sum of its weights are one lane each. Only the queries and the results
// are transposed; tiles read the keys and the values where they are. For each
// block of keys:
//
//   scores = map(keys * queries)
//   fade = exp(old peak - new peak)
//   totals = totals * fade + values * exp(scores - new peak)
#include "Emitters.h"
#include "Staging.h"

#include <cfloat>

namespace fusec::codegen {
namespace {

class AttentionEmitter {
public:
  AttentionEmitter(OnlineAttr schedule, const Kernel &kernel, const Task &task)
      : schedule(schedule), kernel(kernel), task(task), e(kernel.e),
        op(cast<AttendOp>(kernel.anchor)), real(e.getF32Type()),
        lanes(schedule.getLanes()), width(lanes * schedule.getColumns()),
        keys(shapeOf(op.getScores()).back()), channels(kernel.domain.back()) {
    if (auto all = op->getBlock()->getOps<ContractOp>(); !all.empty()) {
      product = *all.begin();
      depth = product.getTerms();
    }
  }

  Dim emit() {
    Dim widest = roundUp(max(depth, channels), lanes), used;
    auto allocate = [&](Dim count) {
      Dim start = std::exchange(used, used + count * byteWidth(real));
      return (task.scratch + e.index(start)).as(real);
    };
    queries = allocate(widest * width);
    totals = allocate(channels * width);
    converted = allocate(widest * schedule.getKeys());
    scores = allocate(max(roundUp(keys, width), schedule.getKeys() * width));

    Indices pieces = e.indices(ArrayRef(kernel.domain).drop_back());
    Index rows = pieces.back(), blocks = rows / width;
    Index areFew = rows <= schedule.getFew();
    pieces.back() = select(areFew, rows, blocks + ceilDiv(rows % width, lanes));
    auto [begin, end] = task.share(codegen::product(pieces));
    e.loop(begin, end, [&](Index number) {
      batch = delinearize(number, pieces);
      Index piece = batch.pop_back_val();
      Index first = blocks * width + (piece - blocks) * lanes;
      auto emitRest = [&] {
        if (!(rows % width).is(0))
          emitBlock(first, 1, {lanes, min(rows - first, lanes)});
      };
      e.when(
          areFew, [&] { emitRow(piece); },
          [&] {
            e.when(
                blocks.is(0) ? 0 : piece < blocks,
                [&] { emitBlock(piece * width, schedule.getColumns(), lanes); },
                emitRest);
          });
    });
    return used;
  }

private:
  /// `columns` vectors of queries from `first` on.
  void emitBlock(Index first, int64_t columns, Lanes active) {
    Index count = active.active * columns;
    if (product)
      stageRows(e, transposed(matrixOf(product.getLhs()).from(first, 0)),
                e.index(depth), count, queries, width, lanes);
    e.loop(0, e.index(channels * width), lanes,
           [&](Index at) { e.store(e.zero(real, lanes), totals + at, lanes); });
    Values state(columns, number(-FLT_MAX, lanes));
    state.append(columns, e.zero(real, lanes));
    state = e.loop(
        0, e.index(keys), schedule.getKeys(), state,
        [&](Index key, const Values &old) {
          Index some = min(e.index(keys) - key, schedule.getKeys());
          Values peaks(ArrayRef(old).take_front(columns)), fades, sums;
          peaks = computeScores(first, active, key, some, peaks);
          for (auto [column, peak] : llvm::enumerate(peaks)) {
            fades.push_back(powerOf(old[column], peak));
            sums.push_back(times(old[columns + column], fades.back()));
          }
          sums = e.loop(0, some, 1, sums, [&](Index k, Values next) {
            for (auto [column, sum] : llvm::enumerate(next)) {
              Pointer place = scores + (k * width + int64_t(column) * lanes);
              Value weight = powerOf(e.load(place, lanes), peaks[column]);
              e.store(weight, place, lanes);
              sum = e.add(sum, weight);
            }
            return next;
          });
          addValues(key, some, fades);
          peaks.append(sums);
          return peaks;
        });

    e.loop(0, e.index(channels), [&](Index channel) {
      for (int64_t column : llvm::seq(columns)) {
        Pointer place = totals + (channel * width + column * lanes);
        e.store(
            emitAverage(e, op, e.load(place, lanes), state[columns + column]),
            place, lanes);
      }
    });
    // The queries are no longer needed.
    Index pitch = e.index(roundUp(channels, lanes));
    stageRows(e, {totals, 1, width}, count, e.index(channels), queries, pitch,
              lanes);
    e.loop(0, count, [&](Index row) {
      e.forEachVector(0, e.index(channels), lanes, [&](Index at, Lanes some) {
        kernel.finish({coordinates(first + row, at), some},
                      e.load(queries + (row * pitch + at), lanes));
      });
    });
  }

  /// Fills `scores` for `count` keys from `key` on, and raises `peaks` to them.
  Values computeScores(Index query, Lanes active, Index key, Index count,
                       const Values &peaks) {
    auto columns = std::ssize(peaks);
    if (product) {
      Matrix some = asFloats(
          transposed(matrixOf(product.getRhs())).from(key, 0), count, depth);
      int64_t height = schedule.getRows();
      e.loop(0, count, height, [&](Index top) {
        SmallVector<Pointer> rows;
        for (int64_t row : llvm::seq(height))
          rows.push_back(some.from(min(top + row, count - 1), 0).first);
        Values sums =
            multiply(rows, some.columnStride, queries, e.index(depth), columns);
        for (auto [place, sum] :
             llvm::zip(placesOf(scores, top, sums, columns), sums))
          e.store(sum, place, lanes);
      });
    }
    return e.loop(0, count, 1, peaks, [&](Index k, Values next) {
      for (auto [column, peak] : llvm::enumerate(next)) {
        int64_t across = int64_t(column) * lanes;
        Value score = scoreAt(
            {coordinates(query + across, key + k), active, /*trailing=*/1},
            scores + (k * width + across));
        peak = combine(e, Combiner::Max, real, peak, score);
      }
      return next;
    });
  }

  /// Adds `count` values from `key` on, weighted by `scores`, to the totals.
  void addValues(Index key, Index count, const Values &fades) {
    auto columns = std::ssize(fades);
    Matrix some =
        asFloats(matrixOf(op.getValues()).from(key, 0), count, channels);
    auto addRows = [&](Index top, int64_t height) {
      SmallVector<Pointer> rows;
      for (int64_t row : llvm::seq(height))
        rows.push_back(some.from(0, top + row).first);
      Values sums = multiply(rows, some.rowStride, scores, count, columns);
      for (auto [n, place, sum] :
           llvm::enumerate(placesOf(totals, top, sums, columns), sums))
        e.store(e.multiplyAdd(e.load(place, lanes), fades[n % columns], sum),
                place, lanes);
    };
    Index all = e.index(channels), rest = all % schedule.getRows();
    e.loop(0, all - rest, schedule.getRows(),
           [&](Index top) { addRows(top, schedule.getRows()); });
    int64_t last =
        rest.isConstant() ? std::max<int64_t>(rest.constant(), 1) : 1;
    e.loop(all - rest, all, last, [&](Index top) { addRows(top, last); });
  }

  /// For each of `rows`, whose elements lie `stride` apart: its products with
  /// the `columns` vectors in each of the `steps` rows of `panel`.
  Values multiply(ArrayRef<Pointer> rows, Index stride, Pointer panel,
                  Index steps, int64_t columns) {
    Values zeros(rows.size() * columns, e.zero(real, lanes));
    return e.loop(0, steps, 1, zeros, [&](Index k, Values sums) {
      Values factors;
      for (int64_t column : llvm::seq(columns))
        factors.push_back(e.load(panel + (k * width + column * lanes), lanes));
      for (auto [row, first] : llvm::enumerate(rows)) {
        Value x = e.load(first + k * stride, lanes, 0);
        for (auto [sum, factor] : llvm::zip(
                 MutableArrayRef(sums).drop_front(row * columns), factors))
          sum = e.multiplyAdd(x, factor, sum);
      }
      return sums;
    });
  }

  /// Where a tile's `sums` belong in `panel`, from row `top` on.
  SmallVector<Pointer> placesOf(Pointer panel, Index top, const Values &sums,
                                int64_t columns) {
    Pointer corner = panel + top * width;
    return llvm::map_to_vector(llvm::seq(std::ssize(sums)), [&](int64_t n) {
      return corner + (n / columns * width + n % columns * lanes);
    });
  }

  /// One query, whose scores all wait in scratch.
  void emitRow(Index query) {
    Index length = e.index(keys);
    if (product)
      multiplyRow(query);
    auto total = [&](Combiner combiner, Value start,
                     function_ref<Value(Index, Lanes)> term) {
      auto join = [&](Value a, Value b) {
        return combine(e, combiner, real, a, b);
      };
      Value all = e.foldVectors(length, lanes, start,
                                [&](Index key, Lanes active, Value sum) {
                                  return join(sum, term(key, active));
                                });
      return e.foldLanes(all, join);
    };
    Value peak = total(
        Combiner::Max, number(-FLT_MAX, lanes), [&](Index key, Lanes active) {
          return scoreAt({coordinates(query, key), active}, scores + key);
        });
    Value sum =
        total(Combiner::Add, e.zero(real, lanes), [&](Index key, Lanes) {
          Value weight =
              powerOf(e.load(scores + key, lanes), e.splat(peak, lanes));
          e.store(weight, scores + key, lanes);
          return weight;
        });
    combineRows({scores, 0, 1}, matrixOf(op.getValues()), length, channels,
                [&](Index channel, Lanes active, Value sums) {
                  kernel.finish({coordinates(query, channel), active},
                                emitAverage(e, op, sums, e.splat(sum, width)));
                });
  }

  void multiplyRow(Index query) {
    Matrix own = matrixOf(product.getLhs()).from(query, 0),
           others = matrixOf(product.getRhs());
    if (!others.rowStride.is(1))
      return combineRows(own, others, e.index(depth), keys,
                         [&](Index key, Lanes, Value sums) {
                           e.store(sums, scores + key, width);
                         });
    e.loop(0, e.index(keys), [&](Index key) {
      Value sums = e.foldVectors(
          e.index(depth), lanes, e.zero(real, lanes),
          [&](Index k, Lanes active, Value sum) {
            Value x =
                e.loadAs(real, own.from(0, k).first, active, own.columnStride);
            return e.multiplyAdd(
                x, e.loadAs(real, others.from(k, key).first, active), sum);
          });
      e.store(e.foldLanes(sums, [&](Value a, Value b) { return e.add(a, b); }),
              scores + key);
    });
  }

  /// The row `factors` times `count` rows of `matrix`, a `width` at a time.
  void combineRows(const Matrix &factors, const Matrix &matrix, Index count,
                   Dim columns, function_ref<void(Index, Lanes, Value)> take) {
    e.forEachVector(0, e.index(columns), width, [&](Index at, Lanes active) {
      auto add = [&](Index k, const Values &sums) {
        Value x = e.loadAs(real, factors.from(0, k).first, width, 0);
        return Values{e.multiplyAdd(x,
                                    e.loadAs(real, matrix.from(k, at).first,
                                             active, matrix.columnStride),
                                    sums[0])};
      };
      take(at, active, e.loop(0, count, 1, {e.zero(real, width)}, add)[0]);
    });
  }

  /// Replaces the product at `place` with its score.
  Value scoreAt(const Position &at, Pointer place) {
    IRMapping values;
    if (product)
      values.map(product.getResult(), e.load(place, lanes));
    Value score = kernel.fetch(op.getScores(), at, values);
    e.store(score, place, lanes);
    return score;
  }

  Matrix matrixOf(Value tensor) const {
    const Access &access = kernel.input(tensor);
    return {access.at(batch), e.index(access.strides.end()[-2]),
            e.index(access.strides.back())};
  }
  static Matrix transposed(const Matrix &matrix) {
    return {matrix.first, matrix.columnStride, matrix.rowStride};
  }
  Matrix asFloats(const Matrix &matrix, Index rows, Dim columns) {
    if (matrix.first.element == real)
      return matrix;
    Index pitch = e.index(roundUp(columns, lanes));
    stageRows(e, matrix, rows, e.index(columns), converted, pitch, lanes);
    return {converted, pitch, 1};
  }
  Indices coordinates(Index row, Index column) const {
    Indices at = batch;
    at.append({row, column});
    return at;
  }

  Value number(float value, int64_t count) {
    return e.constant(e.getF32FloatAttr(value), count);
  }
  Value times(Value a, Value b) { return arith::MulFOp::create(e, a, b); }
  Value powerOf(Value score, Value peak) {
    return math::ExpOp::create(e, e.subtract(score, peak));
  }

  OnlineAttr schedule;
  const Kernel &kernel;
  const Task &task;
  Emitter &e;
  AttendOp op;
  /// Null if the kernel reads its scores from memory.
  ContractOp product;
  Type real;
  int64_t lanes, width;
  Dim keys, channels, depth;
  /// Rows of `width`, for each step of the depth, each channel and each key.
  Pointer queries, totals, scores;
  /// Keys or values that are stored in half precision.
  Pointer converted;
  /// The position of the matrices that are being multiplied.
  Indices batch;
};

} // namespace

template <>
Dim emit(OnlineAttr schedule, const Kernel &kernel, const Task &task) {
  return AttentionEmitter(schedule, kernel, task).emit();
}

} // namespace fusec::codegen
