// The loads and stores of an Access to an image: see #fc.pixels.
#include "Access.h"

#include "fusec/Graph/Pixels.h"
#include "fusec/Graph/Scalar.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {
namespace {

/// The byte of a pixel that holds its alpha, if it has that many.
constexpr int64_t Alpha = 3;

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
    level = e.subtract(level, perChannel(pixels.getMeans()));
    return arith::DivFOp::create(e, level, perChannel(pixels.getDeviations()));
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
    return e.cpu && bytes > 1 && lanes.width > 1 && stride.is(bytes) &&
           (lanes.active.isConstant() || e.hasFastMasks());
  }

  /// Each pixel becomes a word, from which a shift picks any channel.
  Value loadFromPixels() const {
    constexpr int64_t WordBytes = 4;
    Index byte = byteInPixel();
    Value all =
        e.load(first + (0 - byte), {lanes.width * bytes, lanes.active * bytes});
    SmallVector<int64_t> picks;
    for (int64_t at : llvm::seq(lanes.width * WordBytes))
      picks.push_back(at / WordBytes * bytes +
                      std::min(at % WordBytes, bytes - 1));
    Value words = vector::BitCastOp::create(
        e, e.widen(e.getI32Type(), lanes.width), e.shuffle(all, all, picks));
    words = arith::ShRUIOp::create(e, words, integers(byte * CHAR_BIT));
    return arith::AndIOp::create(e, words, integers(UINT8_MAX));
  }

  Value round(Value value) const {
    auto real = [&](double number) {
      return e.constant(e.getF32FloatAttr(float(number)), lanes.width);
    };
    auto keepIf = [&](arith::CmpFPredicate test, Value x, Value bound) {
      return arith::SelectOp::create(
          e, arith::CmpFOp::create(e, test, x, bound), x, bound);
    };
    Value level =
        arith::MulFOp::create(e, value, perChannel(pixels.getDeviations()));
    if (llvm::any_of(pixels.getMeans().asArrayRef(),
                     [](float mean) { return mean != 0; }))
      level = e.add(level, perChannel(pixels.getMeans()));
    level = keepIf(arith::CmpFPredicate::OGT, level, real(0));
    level = keepIf(arith::CmpFPredicate::OLT, level, real(UINT8_MAX));
    Value bits = arith::BitcastOp::create(
        e, e.widen(e.getI32Type(), lanes.width), e.add(level, real(Rounder)));
    return arith::TruncIOp::create(e, e.widen(e.getI8Type(), lanes.width),
                                   bits);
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
