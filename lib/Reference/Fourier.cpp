// The discrete Fourier transform, by the length's prime factors.
#include "Primitives.h"

#include <complex>
#include <numbers>

namespace fusec::reference {

using Signal = std::vector<std::complex<double>>;

/// With p the least factor of the length, X[k] is the sum over r < p of w^(r k)
/// times frequency k of the samples r, r + p, ... `roots` are the powers of a
/// root of unity whose order the length divides.
static Signal spectrumOf(const Signal &x, const Signal &roots) {
  size_t length = x.size(), factor = 2;
  if (length < 2)
    return x;
  while (length % factor != 0)
    ++factor;
  Signal sums(length), some(length / factor);
  for (size_t r : llvm::seq(factor)) {
    for (auto [i, sample] : llvm::enumerate(some))
      sample = x[i * factor + r];
    Signal part = spectrumOf(some, roots);
    for (auto [k, sum] : llvm::enumerate(sums))
      sum += roots[r * k % length * (roots.size() / length)] *
             part[k % part.size()];
  }
  return sums;
}

void transform(FourierOp op, const HostTensor &source,
               const HostTensor &result) {
  int64_t length = source.shape().end()[-2], parts = source.shape().back();
  Signal roots(length), signal(length);
  for (auto [power, root] : llvm::enumerate(roots)) {
    // Whole quarter turns are exact.
    std::complex<double> quarter(0, op.getInverse() ? 1 : -1);
    root = 4 * power >= roots.size() && length % 4 == 0
               ? roots[power - length / 4] * quarter
           : 2 * power == roots.size()
               ? -1
               : std::exp(quarter * (2 * std::numbers::pi * double(power) /
                                     double(length)));
  }
  std::vector<double> samples = source.values<double>(), values;
  for (size_t next = 0; next < samples.size();) {
    for (std::complex<double> &sample : signal) {
      sample = {samples[next], parts > 1 ? samples[next + 1] : 0};
      next += parts;
    }
    Signal spectrum = spectrumOf(signal, roots);
    for (int64_t k : {int64_t(0), length / 2})
      if (op.getTilts() && 2 * k % length == 0)
        spectrum[k].imag(spectrum[k].real() * FourierOp::Tilt);
    for (int64_t k : llvm::seq(result.shape().end()[-2]))
      for (int64_t part : llvm::seq(result.shape().back()))
        values.push_back(part ? spectrum[k].imag() : spectrum[k].real());
  }
  result.write(0, values);
}

} // namespace fusec::reference
