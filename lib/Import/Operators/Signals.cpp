// Fourier transforms, windows and mel filters. The last
// axis of a signal holds its real part, and any imaginary one.
#include "Parts.h"

#include <numbers>

namespace fusec::importer {
namespace {

constexpr double Turn = 2 * std::numbers::pi;

Scalar real(Node &n, Dim dim) { return n.extent(dim).to(n.getF64Type()); }

bool isPowerOfTwo(Dim length) {
  return length.isConstant() && llvm::isPowerOf2_64(length.constant());
}

/// Other lengths go through two transforms of up to four times the size, and
/// would gather more rounding errors than other engines do.
Type precisionFor(Node &n, Value x, Dim length) {
  return isPowerOfTwo(length) ? widen(elementOf(x)) : n.getF64Type();
}

/// Cuts or pads the last axis but one to `length`, for a transform.
Value fitted(Node &n, Value x, Dim length) {
  Type precision = precisionFor(n, x, length);
  checkSize(join({extentsOf(x, 0, rankOf(x) - 2), {length, 2}}), precision);
  // A map, even one that changes nothing, can read the padding in place.
  return n.apply({paddedAlong(n, x, rankOf(x) - 2, 0, length)},
                 [&](Scalar v) { return v.to(precision); });
}

/// The spectrum of `x`, or its first half, which for a real signal says all.
///
/// A real signal's first and middle frequencies are real, so their phase is 0
/// or pi. But the atan2 that PyTorch exports gives -pi unless the imaginary
/// part is above 0, and a vocoder that reads that phase then crackles. For a
/// power of two, engines agree on exactly 0. Otherwise that part is rounding
/// error, and here it gets the sign that gives pi.
Value spectrumOf(Node &n, Value x, Dim length, bool isHalf) {
  Value y = n.fourier(fitted(n, x, length),
                      isHalf ? floorDiv(length, 2) + 1 : length, 2, false);
  y.getDefiningOp<FourierOp>().setTilts(shapeOf(x).back() == 1 &&
                                        !isPowerOfTwo(length));
  return y;
}

/// The real signal that has these frequencies, and their conjugates.
Value fromFirstHalf(Node &n, Value x, Dim length) {
  int64_t axis = rankOf(x) - 2;
  Value doubled = n.apply({fitted(n, x, length)}, [&](Scalar v) {
    Scalar twice = n.index(axis) * 2, all = n.extent(length);
    return select(twice > all, 0,
                  select((twice > 0) & (twice < all), v * 2, v));
  });
  return n.fourier(doubled, length, 1, true);
}

void requireParts(Node &n, Value x) {
  constexpr StringRef Message = "the last extent of {} must be 1 or 2";
  n.requireAtMost(1, shapeOf(x).back(), Message, x);
  n.requireAtMost(shapeOf(x).back(), 2, Message, x);
}

Results dft(Node &n) {
  n.requireRank("input", 2);
  Value x = n["input"];
  requireParts(n, x);
  int64_t last = rankOf(x) - 2;
  int64_t axis = n.axis(rankOf(x), n.opset() < 20 ? 1 : -2);
  if (axis > last)
    failToFit("axis {} of {} holds the real and imaginary parts", axis, x);
  bool inverse = n.flag("inverse"), isHalf = n.flag("onesided");
  if (isHalf && !inverse)
    n.requireEqual(shapeOf(x).back(), 1,
                   "a onesided transform needs a real signal, not {}", x);
  Dim length = shapeOf(x)[axis];
  if (n["dft_length"])
    length = scalarDim(n, "dft_length");
  else if (inverse && isHalf)
    length = 2 * (length - 1);
  n.requireAtMost(1, length, "the transform's length {} is not positive",
                  length);

  Integers order = axesFrom(0, x);
  std::swap(order[axis], order[last]);
  x = n.transpose(x, order);
  Value y = !inverse ? spectrumOf(n, x, length, isHalf)
            : isHalf ? fromFirstHalf(n, x, length)
                     : n.fourier(fitted(n, x, length), length, 2, true);
  return n.apply({n.transpose(y, order)}, [&](Scalar v) {
    return (inverse ? v / real(n, length).to(v.type()) : v).to(elementOf(x));
  });
}

Results stft(Node &n) {
  n.requireRank("signal", 2, 3);
  Value x = n["signal"], window = n["window"];
  if (rankOf(x) == 2) // As PyTorch exports it.
    x = withUnitAxis(n, x, 2);
  requireParts(n, x);
  if (window)
    n.requireRank("window", 1, 1);
  Dim length = n["frame_length"] ? scalarDim(n, "frame_length")
               : window          ? shapeOf(window)[0]
                                 : shapeOf(x)[1];
  n.requireAtMost(1, length, "the frame's length {} is not positive", length);
  n.requireAtMost(length, shapeOf(x)[1],
                  "signal {} is shorter than a frame of {}", x, length);
  int64_t step = positiveInteger(n, "frame_step");
  Value indices =
      n.generate({1, floorDiv(shapeOf(x)[1] - length, step) + 1, length, 1},
                 [&] { return n.index(1) * double(step) + n.index(2); });
  Value frames = n.convert(
      n.gatherAt(x, indices, {0, GatherOp::Indexed, 3}, {.inRange = true}),
      precisionFor(n, x, length));
  if (window)
    frames = n.apply({frames, withUnitAxis(n, n.shaped("window", length), 1)},
                     [](Scalar v, Scalar w) { return v * w.to(v.type()); });
  return n.convert(spectrumOf(n, frames, length, n.flag("onesided", true)),
                   elementOf(x));
}

/// a0 - a1 cos(t) + a2 cos(2t), over one turn of t.
Value cosineWindow(Node &n, double a0, double a1, double a2) {
  Dim size = scalarDim(n, "size");
  n.requireAtMost(0, size, "the size {} is negative", size);
  Dim period = n.flag("periodic", true) ? size : size - 1;
  Type element = n.type("output_datatype", n.getF32Type());
  return n.generate({size}, [&] {
    Scalar t = n.index(0).to(n.getF64Type()) * Turn / real(n, period);
    return (a0 - a1 * cos(t) + a2 * cos(2 * t)).to(element);
  });
}

Results blackmanWindow(Node &n) { return cosineWindow(n, 0.42, 0.5, 0.08); }
Results hannWindow(Node &n) { return cosineWindow(n, 0.5, 0.5, 0); }
Results hammingWindow(Node &n) {
  if (n.opset() < 29)
    return cosineWindow(n, 25.0 / 46, 21.0 / 46, 0);
  return cosineWindow(n, n.real("alpha", 0.54F), n.real("beta", 0.46F), 0);
}

/// Triangles between whole bins, evenly spaced in log(1 + hertz / 700).
Results melWeightMatrix(Node &n) {
  Dim bands = scalarDim(n, "num_mel_bins"), length = scalarDim(n, "dft_length");
  n.requireAtMost(0, bands, "num_mel_bins {} is negative", bands);
  n.requireAtMost(0, length, "dft_length {} is negative", length);
  Type wide = n.getF64Type();
  Type element = n.type("output_datatype", n.getF32Type());
  auto mel = [&](Scalar hertz) { return log1p(hertz.to(wide) / 700); };
  Value corners = n.apply(
      {positions(n, bands + 2), scalarInput(n, "lower_edge_hertz"),
       scalarInput(n, "upper_edge_hertz"), scalarInput(n, "sample_rate")},
      [&](Scalar i, Scalar low, Scalar high, Scalar rate) {
        Scalar start = mel(low),
               step = (mel(high) - start) / real(n, bands + 2);
        Scalar hertz = 700 * (exp(start + i.to(wide) * step) - 1);
        return floor(real(n, length + 1) * hertz / rate.to(wide));
      });
  auto corner = [&](int64_t k) { return sliceAlong(n, corners, 0, k, bands); };
  Value bins = withUnitAxis(n, positions(n, floorDiv(length, 2) + 1), 1);
  return n.apply({bins, corner(0), corner(1), corner(2)},
                 [&](Scalar i, Scalar left, Scalar peak, Scalar right) {
                   Scalar bin = i.to(wide),
                          foot = select(bin < peak, left, right);
                   Scalar slope = (bin - foot) / (peak - foot);
                   slope = select((bin > left) & (bin < right), slope, 0);
                   return select(equal(bin, peak), 1, slope).to(element);
                 });
}

constexpr Operator Table[] = {
    {"BlackmanWindow", "integer size", blackmanWindow},
    {"DFT", "float input, integer dft_length?, integer axis?", dft},
    {"HammingWindow", "integer size", hammingWindow},
    {"HannWindow", "integer size", hannWindow},
    {"MelWeightMatrix",
     "integer num_mel_bins dft_length sample_rate, "
     "float lower_edge_hertz upper_edge_hertz",
     melWeightMatrix},
    {"STFT",
     "float signal, integer frame_step, float window?, integer frame_length?",
     stft},
};

} // namespace

ArrayRef<Operator> signalOperators() { return Table; }

} // namespace fusec::importer
