// The cost of a CPU's register tiles, for the algorithms that use them.
#pragma once

#include "Ranking.h"

namespace fusec {

/// What recent cores of every vendor have in common.
constexpr double LoadsPerCycle = 2, MemoryBytesPerCycle = 5;
/// Each row of a tile keeps its address in a general register.
constexpr int64_t MostTileRows = 8;

/// How many pieces of `length` cover `count`. Where that is not exact, a mean
/// over counts like it, so that no length wins by happening to divide it.
inline double piecesOf(int64_t count, int64_t length, bool isExact) {
  return isExact ? double(llvm::divideCeilSigned(count, length))
                 : std::max((double(count) + double(length - 1) / 2) /
                                double(length),
                            1.0);
}

/// An algorithm's work for tiles. It starts as the kernel's product stands.
class TileWork {
public:
  explicit TileWork(CpuRanking &ranking);

  /// Whether the weights are too large to stay in cache beside a band.
  bool streamsWeights() const {
    return weightBytes > ranking.cpu.cacheBytes / 2;
  }
  /// How many rows of `rowBytes` each make a band, within those limits.
  int64_t bandOf(int64_t rowBytes, int64_t least, int64_t most) const;
  /// The band of a product that reads its left operand as that is.
  int64_t directBand() const;

  using Wrap = function_ref<ScheduleAttr(TileAttr)>;
  /// Offers `wrap` of every tile that fits the registers and can run.
  void offer(Wrap wrap, bool narrow = false) const;

  /// Offers the tiles of `Attr`, a product that packs its own operands. A left
  /// operand that `isAcross` has its steps in different cache lines.
  template <typename Attr> void offerBlocked(bool isAcross) {
    // Long enough to pay for packing the right operand, which is then in cache.
    constexpr int64_t Band = 576;
    packs = false;
    weightBytes = 0;
    offer([&](TileAttr tile) {
      return Attr::get(ranking.context, tile, Band,
                       blockingFor(tile, isAcross));
    });
  }

  /// Of the product, at some sizes.
  std::function<int64_t(const Sizes &)> rows;
  int64_t weightBytes;
  /// Whether the tiles read packed weights, and for which size of Winograd's
  /// algorithm, if any. That makes one product for each point, with one tap.
  bool packs = true;
  int64_t winograd = 0;
  /// For an `fc.scaled_contract`: whether two weights share a byte.
  bool nibbles = false;
  /// Beside the multiplications: to finish and store a vector of sums, to
  /// prepare a row, and to convert a vector of weights in each step or just
  /// once.
  double cyclesPerSum = 1.5, cyclesPerRow = 0, cyclesPerLoad = 0,
         cyclesPerWeights = 0;

private:
  int64_t joinedTaps(const Instruction &instruction) const;
  BlockingAttr blockingFor(TileAttr tile, bool isAcross) const;
  double cyclesOf(TileAttr tile, const Instruction &instruction,
                  const Sizes &sizes) const;

  CpuRanking &ranking;
};

} // namespace fusec
