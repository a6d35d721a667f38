// The FFT of one signal, or of one in each lane.
#pragma once

#include "Kernel.h"

namespace fusec::codegen {

/// Vectors of complex numbers.
struct Complex {
  Value real, imaginary;
};

/// exp(-2 pi i * power / order), or for an `inverse` its conjugate, as `type`.
/// Both are `i64`.
Complex rootOfUnity(Emitter &e, Value power, Value order, bool inverse,
                    Type type);
Complex multiply(Emitter &e, Complex a, Complex b);
/// Frequency `k`, or a term of it, as `op` tilts that.
Complex tilt(Emitter &e, FourierOp op, Index k, Complex z);
/// The elements of the anchor's source at `at`, whose last coordinate is unset.
Complex loadSample(const Kernel &kernel, Position at);

/// A length that is a power of two takes radix-2 butterflies, in place. Any
/// other becomes a convolution of such a length, by Bluestein's algorithm:
///
///   X[k] = c[k] * sum over j of (x[j] * c[j]) * conj(c[k - j]),
///
/// where the chirp c[j] is exp(-pi i j^2 / length).
class FourierEmitter {
public:
  /// Runs `body` for each number below a count, in any order.
  using ForEach = std::function<void(Index, Emitter::Body)>;

  /// Fills the tables, in `scratch`.
  FourierEmitter(const Kernel &kernel, Pointer scratch, ForEach forEach);

  /// For signals of up to `length`, in `lanes`.
  static Dim scratchBytes(FourierOp op, Dim length, int64_t lanes);

  /// For each call of `forEach` that one signal may take, the tables included:
  /// 1, or 0 at the lengths for which there are fewer.
  static Shape passesFor(FourierOp op);

  /// The last two coordinates of `signals` don't matter.
  void transform(Position signals);

private:
  /// Complex vectors in memory, each as its real lanes and its imaginary ones.
  struct Array {
    Pointer first;
    int64_t lanes = 1;
  };
  Complex load(const Array &array, Index at, int64_t lanes);
  void store(Complex value, const Array &array, Index at);

  /// From natural to bit-reversed order, or if `backwards` the reverse, with
  /// conjugate roots.
  void runButterflies(const Array &array, bool backwards);

  const Kernel &kernel;
  Emitter &e;
  FourierOp op;
  Type type;
  ForEach forEach;
  /// The butterflies work on `size` elements, which is 2 to the `stages`.
  Index length, size, stages, isChirped;
  /// `response` is the spectrum of the conjugate chirp, over the size.
  Array roots, chirp, response;
  Pointer work;
};

} // namespace fusec::codegen
