// Circular and hyperbolic functions, in forms that neither cancel nor overflow
// before their result does.
#include "Node.h"

#include <numbers>

namespace fusec::importer {
namespace {

template <Scalar (*Body)(Scalar)> Results function(Node &n) {
  return n.apply({n["input"]},
                 [](Scalar x) { return Body(x.widened()).to(x.type()); });
}

/// An odd function, from its values for x >= 0.
template <Scalar (*Body)(Scalar)> Scalar odd(Scalar x) {
  Scalar y = Body(select(x < 0, -x, x)); // abs has no gradient at 0.
  return select(x < 0, -y, y);
}

Scalar tan(Scalar x) { return sin(x) / cos(x); }
Scalar asin(Scalar x) { return atan(x / sqrt((1 - x) * (1 + x))); }
Scalar acos(Scalar x) { return 2 * atan(sqrt((1 - x) / (1 + x))); }

Scalar cosh(Scalar x) {
  Scalar root = exp(abs(x) * 0.5), half = root * 0.5 * root;
  return half + 0.25 / half;
}

Scalar sinh(Scalar x) { return tanh(x) * cosh(x); }

/// log(1 + excess), where that is log(2x) to within rounding for a large x.
Scalar inverseHyperbolic(Scalar x, Scalar excess) {
  Scalar isLarge = x > 0x1p28;
  Scalar y = log1p(excess);
  return select(isLarge, log(x) + std::numbers::ln2, y);
}

Scalar asinh(Scalar x) {
  return inverseHyperbolic(x, x + x * x / (1 + sqrt(1 + x * x)));
}

Scalar acosh(Scalar x) {
  return inverseHyperbolic(x, x - 1 + sqrt(x - 1) * sqrt(x + 1));
}

Scalar atanh(Scalar x) { return 0.5 * log1p(2 * x / (1 - x)); }

constexpr Operator Table[] = {
    {"Acos", "float input", function<acos>},
    {"Acosh", "float input", function<acosh>},
    {"Asin", "float input", function<asin>},
    {"Asinh", "float input", function<odd<asinh>>},
    {"Atan", "float input", function<atan>},
    {"Atanh", "float input", function<odd<atanh>>},
    {"Cos", "float input", function<cos>},
    {"Cosh", "float input", function<cosh>},
    {"Sin", "float input", function<sin>},
    {"Sinh", "float input", function<sinh>},
    {"Tan", "float input", function<tan>},
};

} // namespace

ArrayRef<Operator> trigonometricOperators() { return Table; }

} // namespace fusec::importer
