// Operators that are one map each: arithmetic, logic and activations.
#include "Node.h"

#include <numbers>

namespace fusec::importer {
namespace {

/// Half-precision floats are rounded once, at the end.
Value activation(Node &n, function_ref<Scalar(Scalar)> body) {
  return n.apply({n["X"]},
                 [&](Scalar x) { return body(x.widened()).to(x.type()); });
}

template <Scalar (*Body)(Scalar)> Results function(Node &n) {
  return activation(n, Body);
}

/// For bodies that are exact in any type, or that give another type.
template <auto Body> Results unary(Node &n) { return n.apply({n["X"]}, Body); }

/// Before opset 7, `axis` says where B's axes start among A's.
Value secondOperand(Node &n) {
  Value a = n.inputs()[0], b = n.inputs()[1];
  if (n.opset() >= 7)
    return b;
  n.ignore({"broadcast"});
  if (!n.has("axis"))
    return b;
  Shape shape = shapeOf(b);
  int64_t axis = n.axis(rankOf(a)), trailing = rankOf(a) - axis - rankOf(b);
  if (trailing < 0)
    failToFit("{} does not broadcast to {} from axis {}", b, a, axis);
  shape.append(trailing, 1);
  return n.reshape(b, shape);
}

template <Scalar (*Body)(Scalar, Scalar)> Results binary(Node &n) {
  return n.apply({n.inputs()[0], secondOperand(n)}, Body);
}

/// Half-precision floats give f32.
Value foldInputs(Node &n, Scalar (*body)(Scalar, Scalar)) {
  Value total = n.widened(n.inputs()[0]);
  for (Value input : n.inputs().drop_front())
    total = n.apply({total, n.widened(input)}, body);
  return total;
}

template <Scalar (*Body)(Scalar, Scalar)> Results variadic(Node &n) {
  return n.convert(foldInputs(n, Body), elementOf(n.inputs()[0]));
}

Results mean(Node &n) {
  return n.apply({foldInputs(n, operator+)}, [&](Scalar sum) {
    return (sum / double(n.inputs().size())).to(elementOf(n.inputs()[0]));
  });
}

Results mod(Node &n) {
  bool likeC = n.flag("fmod");
  return n.apply({n["A"], n["B"]}, [&](Scalar a, Scalar b) {
    Scalar rest = a % b;
    if (likeC || a.isUnsigned())
      return rest;
    // The result takes the divisor's sign.
    Scalar moved = rest + b, isNegative = b < 0;
    Scalar corrected = select(equal(rest, 0), rest, moved);
    Scalar y = select((rest < 0) ^ isNegative, corrected, rest);
    return a.isFloat() ? select(isNegative, -abs(y), abs(y)) : y;
  });
}

Results power(Node &n) {
  Value exponent = secondOperand(n);
  int64_t small = 0;
  if (product(shapeOf(exponent)) == 1)
    if (HostTensor known = n.constantOf(n.convert(exponent, n.getF64Type())))
      for (int64_t candidate : {2, 3})
        if (known.values<double>()[0] == double(candidate))
          small = candidate;
  return n.apply({n["X"], exponent}, [&](Scalar x, Scalar y) {
    if (small) {
      Scalar w = x.widened();
      return (small == 2 ? w * w : w * w * w).to(x.type());
    }
    Scalar base = x.to(realType(x.type()));
    return pow(base, y.to(base.type())).to(x.type());
  });
}

Results where(Node &n) {
  return n.apply({n["condition"], n["X"], n["Y"]},
                 [](Scalar c, Scalar x, Scalar y) { return select(c, x, y); });
}

Results castTo(Node &n) {
  n.ignore({"saturate", "round_mode"}); // They concern only float8.
  Value like = n["target_type"];
  return n.convert(n["input"],
                   like ? elementOf(like)
                        : elementType(n.getContext(), n.integer("to")));
}

Results bitCast(Node &n) {
  Type from = elementOf(n["input"]);
  Type to = elementType(n.getContext(), n.integer("to"));
  if (byteWidth(from) != byteWidth(to))
    fail("{} and {} differ in width", from, to);
  return n.apply({n["input"]}, [&](Scalar x) { return x.bitsAs(to); });
}

Results bitShift(Node &n) {
  if (!n.has("direction"))
    fail("'direction' is missing");
  bool left = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return n.apply({n["X"], n["Y"]}, [&](Scalar x, Scalar count) {
    double last = x.type().getIntOrFloatBitWidth() - 1;
    Scalar fits = (count >= 0) & (count <= last);
    if (!left && !x.isUnsigned())
      return x.apply<arith::ShRSIOp>(select(fits, count, last));
    Scalar moved =
        left ? x.apply<arith::ShLIOp>(count) : x.apply<arith::ShRUIOp>(count);
    return select(fits, moved, 0);
  });
}

Results isInf(Node &n) {
  bool positive = n.flag("detect_positive", true);
  bool negative = n.flag("detect_negative", true);
  return n.apply({n["X"]}, [&](Scalar x) {
    // Nothing equals NaN.
    Scalar high = equal(x, positive ? INFINITY : NAN);
    return high | equal(x, negative ? -INFINITY : NAN);
  });
}

Results clip(Node &n) {
  Value x = n["input"];
  SmallVector<Value> inputs = {x};
  for (StringRef name : {"min", "max"}) {
    if (n[name])
      inputs.push_back(n.broadcastable(name, shapeOf(x)));
    else if (n.has(name))
      inputs.push_back(n.scalar(n.real(name), elementOf(x)));
  }
  if (inputs.size() == 1)
    return x;
  return n.applyToAll(inputs, [&](ArrayRef<Scalar> v) {
    // As in PyTorch's relu6, `x` gets no gradient at a bound.
    Scalar y = n.has("min") ? select(v[0] <= v[1], v[1], v[0]) : v[0];
    return n.has("max") ? select(y >= v.back(), v.back(), y) : y;
  });
}

Scalar erf(Scalar x) { return x.apply<math::ErfOp>(); }
Scalar reciprocal(Scalar x) { return 1 / x; }
Scalar softsign(Scalar x) { return x / (1 + abs(x)); }
Scalar hardSwish(Scalar x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }
Scalar mish(Scalar x) { return x * tanh(softplus(x)); }

Scalar sign(Scalar x) {
  // The floor keeps zeros and NaN, and has no gradient.
  Scalar same = x.isFloat() ? floor(x) : x;
  Scalar rest = x.isUnsigned() ? x : select(x < 0, -1, same);
  return select(x > 0, 1, rest);
}

Scalar leaky(Scalar x, Scalar slope) {
  if (x.isFloat())
    return x.apply<PReluOp>(slope);
  Scalar scaled = x * slope;
  return select(x < 0, scaled, x);
}

Results prelu(Node &n) {
  Value x = n["X"], slope = n["slope"];
  Shape shape = shapeOf(x), slopes = shapeOf(slope);
  if (slopes.size() == 1 && shape.size() > 2 && slopes[0] != 1) {
    Shape perChannel(shape.size() - 1, 1);
    perChannel[0] = slopes[0];
    Dim channels = shape[1], last = shape.back();
    // A slope that can only be for the last axis stays there.
    bool mayBeChannels = slopes[0] == channels || slopes[0] != last;
    if (n.opset() < 7 || (n.slopesAreChannels() && mayBeChannels))
      return n.apply({x, n.reshape(n.shaped("slope", {channels}), perChannel)},
                     leaky);
    constexpr StringRef Advice =
        "\n  note: since opset 7 a 1-D slope runs along the last axis; {} is "
        "the channel count\n"
        "  help: pass --prelu-slope=channel to read it per channel";
    if (slopes[0] == channels && last != channels && isStatic({channels, last}))
      fail("slope {} does not broadcast to {}{}", slope, x,
           phrase(Advice, channels));
    if (slopes[0] == channels)
      n.warn("slope {} runs along the last axis of {}, not its channels{}",
             slope, x, phrase(Advice, channels));
  }
  return n.apply({x, n.broadcastable("slope", shape)}, leaky);
}

Results leakyRelu(Node &n) {
  double alpha = n.real("alpha", 0.01);
  return n.apply({n["X"]}, [&](Scalar x) { return leaky(x, alpha); });
}

Results celu(Node &n) {
  double alpha = n.real("alpha", 1);
  return activation(
      n, [&](Scalar x) { return select(x < 0, alpha * expm1(x / alpha), x); });
}

Results selu(Node &n) {
  double alpha = n.real("alpha", 1.6732631921768188);
  double gamma = n.real("gamma", 1.0507010221481323);
  return activation(n, [&](Scalar x) { return gamma * elu(x, alpha); });
}

/// The standard writes each gate as (1 + f) / 2, which cancels where f nears
/// -1.
Scalar geluOf(Node &n, Scalar x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (n.choice("approximate", {"none", "tanh"}) == "tanh")
    return x * sigmoid(2 * sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x));
  return (x * (-1 / sqrt2)).apply<math::ErfcOp>() * 0.5 * x;
}

Scalar eluOf(Node &n, Scalar x) { return elu(x, n.real("alpha", 1)); }

Scalar swishOf(Node &n, Scalar x) {
  return x * sigmoid(x * n.real("alpha", 1));
}

/// For a body that reads the node's attributes.
template <Scalar (*Body)(Node &, Scalar)> Results configured(Node &n) {
  return activation(n, [&](Scalar x) { return Body(n, x); });
}

/// Body(A) * B
template <Scalar (*Body)(Node &, Scalar)> Results gated(Node &n) {
  return n.apply({n["A"], n.shaped("B", shapeOf(n["A"]))},
                 [&](Scalar a, Scalar b) {
                   return (Body(n, a.widened()) * b.widened()).to(a.type());
                 });
}

Results hardSigmoid(Node &n) {
  double alpha = n.real("alpha", 0.2), beta = n.real("beta", 0.5);
  return activation(n, [&](Scalar x) { return clamp(x * alpha + beta, 0, 1); });
}

Results shrink(Node &n) {
  double bias = n.real("bias", 0), limit = n.real("lambd", 0.5);
  return n.apply({n["X"]}, [&](Scalar value) {
    Scalar x = value.to(realType(value.type()));
    Scalar above = select(x > limit, x - bias, 0);
    return select(x < -limit, x + bias, above).to(value.type());
  });
}

Results thresholdedRelu(Node &n) {
  double alpha = n.real("alpha", 1);
  return activation(n, [&](Scalar x) { return select(x > alpha, x, 0); });
}

constexpr Operator Table[] = {
    {"Abs", "number X", unary<[](Scalar x) { return abs(x); }>},
    {"Add", "number A B", binary<(operator+)>},
    {"And", "bool A B", binary<(operator&)>},
    {"BitCast", "any input", bitCast},
    {"BitShift", "integer X Y", bitShift},
    {"BitwiseAnd", "integer A B", binary<(operator&)>},
    {"BitwiseNot", "integer X", unary<[](Scalar x) { return x ^ -1; }>},
    {"BitwiseOr", "integer A B", binary<(operator|)>},
    {"BitwiseXor", "integer A B", binary<(operator^)>},
    {"Cast", "any input", castTo},
    {"CastLike", "any input, any target_type", castTo},
    {"Ceil", "float X", function<ceil>},
    {"Celu", "float X", celu},
    {"Clip", "number input min? max?", clip},
    {"Div", "number A B", binary<(operator/)>},
    {"Elu", "float X", configured<eluOf>},
    {"Equal", "any A B", binary<equal>},
    {"Erf", "float X", function<erf>},
    {"Exp", "float X", function<exp>},
    {"Expm1", "float X", function<expm1>},
    {"Floor", "float X", function<floor>},
    {"GeGLU", "float A B", gated<geluOf>},
    {"Gelu", "float X", configured<geluOf>},
    {"Greater", "number A B", binary<(operator>)>},
    {"GreaterOrEqual", "number A B", binary<(operator>=)>},
    {"HardSigmoid", "float X", hardSigmoid},
    {"HardSwish", "float X", function<hardSwish>},
    {"IsInf", "float X", isInf},
    {"IsNaN", "float X", unary<[](Scalar x) { return unequal(x, x); }>},
    {"LeakyRelu", "float X", leakyRelu},
    {"Less", "number A B", binary<(operator<)>},
    {"LessOrEqual", "number A B", binary<(operator<=)>},
    {"Log", "float X", function<log>},
    {"Log1p", "float X", function<log1p>},
    {"Max", "number data...", variadic<maximum>},
    {"Mean", "float data...", mean},
    {"Min", "number data...", variadic<minimum>},
    {"Mish", "float X", function<mish>},
    {"Mod", "number A B", mod},
    {"Mul", "number A B", binary<(operator*)>},
    {"Neg", "number X", unary<[](Scalar x) { return -x; }>},
    {"Not", "bool X", unary<(operator!)>},
    {"Or", "bool A B", binary<(operator|)>},
    {"PRelu", "number X slope", prelu},
    {"Pow", "number X, number Y", power},
    {"Reciprocal", "float X", function<reciprocal>},
    {"Relu", "number X", unary<relu>},
    {"Round", "float X", function<roundEven>},
    {"Selu", "float X", selu},
    {"Shrink", "number X", shrink},
    {"Sigmoid", "float X", function<sigmoid>},
    {"Sign", "number X", unary<sign>},
    {"Softplus", "float X", function<softplus>},
    {"Softsign", "float X", function<softsign>},
    {"Sqrt", "float X", function<sqrt>},
    {"Sub", "number A B", binary<(operator-)>},
    {"Sum", "float data...", variadic<(operator+)>},
    {"SwiGLU", "float A B", gated<swishOf>},
    {"Swish", "float X", configured<swishOf>},
    {"Tanh", "float X", function<tanh>},
    {"ThresholdedRelu", "float X", thresholdedRelu},
    {"Where", "bool condition, any X Y", where},
    {"Xor", "bool A B", binary<(operator^)>},
};

} // namespace

ArrayRef<Operator> elementwiseOperators() { return Table; }

} // namespace fusec::importer
