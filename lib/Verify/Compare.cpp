#include "Compare.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/Format.h"

#include <cmath>

namespace fusec::verification {
namespace {

/// A sum can cancel to nearly nothing, so no magnitude counts as less.
constexpr double LeastMagnitude = 1e-3;

double errorOf(double got, double want, double magnitude, double slack) {
  if (got == want || (std::isnan(got) && std::isnan(want)))
    return 0;
  return std::isfinite(got - want) ? (std::abs(got - want) - slack) / magnitude
                                   : INFINITY;
}

std::string show(double value, Type element) {
  std::string text;
  llvm::raw_string_ostream(text)
      << llvm::format("%.*g", element.isF64() ? 17 : 9, value);
  return text;
}

std::string show(int64_t value, Type element) {
  return element.isUnsignedInteger() ? std::to_string(uint64_t(value))
                                     : std::to_string(value);
}

template <typename Number>
Comparison compareAs(const HostTensor &actual, const HostTensor &expected,
                     Tolerance tolerance, ArrayRef<Span> box) {
  std::vector<Number> got = actual.values<Number>(),
                      want = expected.values<Number>();
  SmallVector<int64_t> strides = computeStrides(expected.shape());
  auto inside =
      llvm::make_filter_range(llvm::seq(expected.size()), [&](int64_t at) {
        for (auto [span, stride, extent] :
             llvm::zip(box, strides, expected.shape()))
          if (int64_t i = at / stride % extent; i < span.start || i >= span.end)
            return false;
        return true;
      });
  double magnitude = LeastMagnitude;
  for (int64_t at : inside)
    if (std::isfinite(double(want[at])))
      magnitude = std::max(magnitude, std::abs(double(want[at])));

  Comparison result;
  int64_t first = 0, wrong = 0, total = 0;
  for (int64_t at : inside) {
    ++total;
    bool differs = got[at] != want[at];
    if (std::is_floating_point_v<Number> || tolerance.coversIntegers) {
      double error = errorOf(double(got[at]), double(want[at]), magnitude,
                             tolerance.slack);
      result.largestError = std::max(result.largestError, error);
      differs = error > tolerance.error;
    }
    if (differs && wrong++ == 0)
      first = at;
  }
  if (double(wrong) > std::ceil(tolerance.strays * double(total)) ||
      std::isinf(result.largestError)) {
    SmallVector<int64_t> index = delinearize(first, strides);
    result.difference = llvm::formatv(
        "at {0} of {1} it is {2}, but the reference has {3}; {4} of {5} values "
        "differ",
        toString(Shape(ArrayRef(index))), toString(Shape(expected.shape())),
        show(got[first], actual.element()),
        show(want[first], expected.element()), wrong, total);
  }
  return result;
}

} // namespace

Comparison compare(const HostTensor &actual, const HostTensor &expected,
                   Tolerance tolerance, ArrayRef<Span> box) {
  if (actual.size() != expected.size())
    return {"its shape is " + toString(Shape(actual.shape())) +
            ", but the reference has " + toString(Shape(expected.shape()))};
  if (expected.size() == 0)
    return {};
  return expected.element().isFloat()
             ? compareAs<double>(actual, expected, tolerance, box)
             : compareAs<int64_t>(actual, expected, tolerance, box);
}

} // namespace fusec::verification
