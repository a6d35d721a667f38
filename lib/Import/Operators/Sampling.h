// Reads images between their pixels.
#pragma once

#include "Parts.h"

namespace fusec::importer {

/// The triangle, and Keys' cubic, at a distance `d` that is not negative.
inline Scalar linearFilter(Scalar d) { return maximum(1 - d, 0); }
Scalar cubicFilter(Scalar d, double a);

struct Sampler {
  /// Along each axis: 1 for the nearest pixel, 2 for linear, 4 for cubic.
  int64_t taps = 2;
  /// What lies outside. The mirrors are on the outer pixels' centres or edges.
  enum Padding { Zeros, Border, MirrorCentres, MirrorEdges } padding = Zeros;
  /// How the weighted taps are combined.
  Combiner combiner = Combiner::Add;
};

/// Samples `x`. Its `axes` are as in `fc.gather`, with one of `places` for each
/// that is indexed: floats are pixel coordinates, and an integer is exact.
Value sample(Node &n, Value x, ArrayRef<Value> places, ArrayRef<int64_t> axes,
             const Sampler &sampler);

} // namespace fusec::importer
