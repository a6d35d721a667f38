// A transposed convolution is one ordinary convolution for each phase of its
// output (the position modulo the spread), over the taps that meet no zeros.
// Any other convolution has a single phase.
#pragma once

#include "Emitter.h"

namespace fusec::codegen {

/// Along one spatial axis, output `q*spread + r` reads, for j < phases[r].taps,
/// tap `phases[r].tap + j*tapStep` at source position
/// `lowest + q*stride + phases[r].offset + j*sourceStep`.
struct PhasedAxis {
  struct Phase {
    int64_t taps = 0, tap = 0, offset = 0;
  };
  SmallVector<Phase> phases;
  int64_t stride, tapStep, sourceStep;
  Dim lowest;
  /// How many positions from `lowest` on the phases read.
  int64_t reach = 1;
  /// How many values `q` takes.
  Dim steps;

  PhasedAxis(const WindowAxis &axis, Dim outputs)
      : stride(axis.stride), tapStep(axis.tapStep()),
        sourceStep(axis.dilation * tapStep / axis.spread),
        lowest(floorDiv(-axis.before, axis.spread)),
        steps(ceilDiv(outputs, axis.spread)) {
    int64_t shift = (-axis.before - lowest * axis.spread).constant();
    int64_t least = INT64_MAX, most = 0;
    for (int64_t r : llvm::seq(axis.spread)) {
      Phase &phase = phases.emplace_back();
      for (int64_t k = axis.size; k-- > 0;)
        if (int64_t at = shift + r + k * axis.dilation; at % axis.spread == 0) {
          phase = {phase.taps + 1, k, at / axis.spread};
          least = std::min(least, phase.offset);
          most = std::max(most, phase.offset);
        }
    }
    for (Phase &phase : phases)
      phase.offset -= least;
    lowest = lowest + least;
    reach = most - least + 1;
  }

  int64_t spread() const { return int64_t(phases.size()); }
  /// The source positions that `count` steps read.
  template <typename T> T span(T count) const {
    return (count - 1) * stride + reach;
  }

  Index lookup(Index r, int64_t Phase::*field) const {
    Index value = phases.back().*field;
    for (int64_t other = spread() - 1; other-- > 0;)
      value = select(r <= other, phases[other].*field, value);
    return value;
  }
};

} // namespace fusec::codegen
