// The loads and stores of an Access to an image: see #fc.pixels.
#include "Access.h"

#include "fusec/Graph/Pixels.h"
#include "fusec/Graph/Scalar.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

namespace fusec::codegen {
namespace {

/// The byte of a pixel that holds its alpha, if it has that many.
constexpr int64_t Alpha = 3;
constexpr int64_t WordBytes = 4;

/// The floats at one position of an image.
class Samples {
public:
  Samples(Emitter &e, const Access &image, const Position &position)
      : e(e), pixels(image.pixels), bytes(bytesOf(pixels)),
        lanes(position.lanes), first(image.at(position.coordinates)),
        stride(image.laneStride(position)) {
    const auto &[axis, start, step] = image.channel;
    channel = e.index(start);
    if (step)
      channel = channel + position.coordinates[axis] * step;
    channelStep = axis == position.laneAxis() ? step : 0;
  }

  Value load() const {
    Value level = arith::SIToFPOp::create(
        e, e.widen(e.getF32Type(), lanes.width),
        arePixels() ? loadFromPixels()
                    : e.loadAs(e.getI32Type(), first, lanes, stride));
    return divide(e.subtract(level, perChannel(pixels.getMeans())));
  }

  void store(Value value) const {
    Value levels = round(value);
    int64_t copies = pixels.getMeans().size() == 1 ? std::min(bytes, Alpha) : 1;
    for (int64_t copy : llvm::seq(copies))
      e.store(levels, first + copy, lanes, stride);
    if (bytes <= Alpha)
      return;
    Lanes each = channelStep ? 1 : lanes;
    e.when(channel < 1, [&] {
      e.store(e.constant(e.getI8IntegerAttr(-1), each.width),
              first + (Alpha - byteInPixel()), each, stride);
    });
  }

private:
  Index byteInPixel() const {
    ChannelOrder order = orderOf(pixels);
    return order.first + channel * order.step;
  }

  /// Whether the lanes are neighbouring pixels, which one load can fetch.
  bool arePixels() const {
    return e.cpu && bytes > 1 && lanes.width % 4 == 0 && stride.is(bytes) &&
           (lanes.active.isConstant() || e.hasFastMasks());
  }

  /// Each pixel becomes a word, from which a shift picks any channel.
  Value loadFromPixels() const {
    Index byte = byteInPixel();
    Value all =
        e.load(first + (0 - byte), {lanes.width * bytes, lanes.active * bytes});
    Value words =
        bytes == WordBytes ? recast(all, e.getI32Type()) : spread(all);
    words = arith::ShRUIOp::create(e, words, integers(byte * CHAR_BIT));
    return arith::AndIOp::create(e, words, integers(UINT8_MAX));
  }

  /// A word for each three of `all`. Processors move single bytes only within
  /// 128 bits, so each four pixels first get there as three words.
  Value spread(Value all) const {
    auto pick = [&](Value vector, int64_t count, auto source) {
      return e.shuffle(vector, vector,
                       llvm::map_to_vector(llvm::seq(count), source));
    };
    all = pick(recast(all, e.getI32Type()), lanes.width, [](int64_t i) {
      return i / 4 * 3 + std::min<int64_t>(i % 4, 2);
    });
    all = pick(recast(all, e.getI8Type()), lanes.width * WordBytes,
               [](int64_t i) { return i / 16 * 16 + i % 16 / 4 * 3 + i % 4; });
    return recast(all, e.getI32Type());
  }

  Value recast(Value vector, Type integer) const {
    int64_t all = widthOf(vector) * byteWidth(getElementTypeOrSelf(vector));
    return vector::BitCastOp::create(
        e, e.widen(integer, all / byteWidth(integer)), vector);
  }

  /// By the deviation. Dividing is slow, and a plain reciprocal would move the
  /// ties of a model that quantizes its input. So the reciprocal has two parts,
  /// the first so short that its product with a level is exact.
  Value divide(Value level) const {
    constexpr int ShortBits = 15;
    SmallVector<float, 3> highs, lows;
    for (double deviation : pixels.getDeviations().asArrayRef()) {
      double unit = std::ldexp(1, std::ilogb(1 / deviation) + 1 - ShortBits);
      highs.push_back(float(std::trunc(1 / deviation / unit) * unit));
      lows.push_back(float(1 / deviation - highs.back()));
    }
    Value rest = arith::MulFOp::create(e, level, perChannel(lows));
    return e.multiplyAdd(level, perChannel(highs), rest);
  }

  Value round(Value value) const {
    auto keepIf = [&](arith::CmpFPredicate test, Value x, double level) {
      Value bound = perChannel(float(Rounder + level));
      return arith::SelectOp::create(
          e, arith::CmpFOp::create(e, test, x, bound), x, bound);
    };
    // Means that are whole numbers can do the rounding too.
    SmallVector<float, 3> means(pixels.getMeans().asArrayRef());
    bool areWhole = llvm::all_of(means, [](float mean) {
      return float(Rounder + mean) == Rounder + mean;
    });
    for (float &mean : means)
      mean += areWhole ? float(Rounder) : 0;
    Value level = e.multiplyAdd(value, perChannel(pixels.getDeviations()),
                                perChannel(means));
    if (!areWhole)
      level = e.add(level, perChannel(float(Rounder)));
    level = keepIf(arith::CmpFPredicate::OGT, level, 0);
    level = keepIf(arith::CmpFPredicate::OLT, level, UINT8_MAX);
    level = arith::BitcastOp::create(e, e.widen(e.getI32Type(), lanes.width),
                                     level);
    return arith::TruncIOp::create(e, e.widen(e.getI8Type(), lanes.width),
                                   level);
  }

  Value integers(Index number) const {
    return e.splat(e.value(number, e.getI32Type()), lanes.width);
  }

  /// In each lane, the one of `numbers` for its channel.
  Value perChannel(ArrayRef<float> numbers) const {
    auto constant = [&](float number) {
      return e.constant(e.getF32FloatAttr(number), lanes.width);
    };
    Value chosen = constant(numbers[0]);
    if (llvm::all_equal(numbers))
      return chosen;
    Value steps = e.iota(e.getI32Type(), lanes.width);
    steps = arith::MulIOp::create(e, steps, integers(channelStep));
    Value channels = e.add(steps, integers(channel));
    for (int64_t other : llvm::seq<int64_t>(1, std::ssize(numbers))) {
      Value matches = arith::CmpIOp::create(e, arith::CmpIPredicate::eq,
                                            channels, integers(other));
      chosen =
          arith::SelectOp::create(e, matches, constant(numbers[other]), chosen);
    }
    return chosen;
  }

  Emitter &e;
  PixelsAttr pixels;
  int64_t bytes;
  Lanes lanes;
  /// The first lane's byte and channel, and how far on the next lane's are.
  Pointer first;
  Index stride, channel;
  int64_t channelStep = 0;
};

} // namespace

Value Access::decode(const Position &position) const {
  return e->convert(Samples(*e, *this, position).load(), element);
}

void Access::encode(Value value, const Position &position) const {
  value = e->convert(value, element);
  Samples(*e, *this, position).store(e->convert(value, e->getF32Type()));
}

} // namespace fusec::codegen
