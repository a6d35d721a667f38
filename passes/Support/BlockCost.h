// How long a GPU takes over a product.
#pragma once

#include "Ranking.h"

namespace fusec {

struct BlockCost {
  /// The cycles of the launch.
  double operator()(const Sizes &sizes) const;

  const Gpu *gpu;
  BlockAttr block;
  Matrices matrices;
  int64_t elementBytes;
  /// As in Sharing.
  int64_t rowsRead;
  /// The loads that one chunk of the left operand takes through registers, or
  /// 0.
  int64_t loadsPerChunk;
};

} // namespace fusec
