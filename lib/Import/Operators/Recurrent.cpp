// RNN, GRU and LSTM: one product for the inputs of all steps, then a loop.
#include "Loops.h"
#include "Quantization.h"

namespace fusec::importer {
namespace {

struct ActivationKind {
  StringRef name;
  Scalar (*apply)(Scalar x, double alpha, double beta);
  /// The defaults, of those that it takes.
  std::optional<double> alpha, beta;
};

constexpr ActivationKind Kinds[] = {
    {"Sigmoid", [](Scalar x, double, double) { return sigmoid(x); }},
    {"Tanh", [](Scalar x, double, double) { return tanh(x); }},
    {"Relu", [](Scalar x, double, double) { return maximum(x, 0); }},
    {"Softsign", [](Scalar x, double, double) { return x / (1 + abs(x)); }},
    {"Softplus", [](Scalar x, double, double) { return softplus(x); }},
    {"LeakyRelu",
     [](Scalar x, double a, double) { return select(x < 0, x * a, x); }, 0.01},
    {"ThresholdedRelu",
     [](Scalar x, double a, double) { return select(x > a, x, 0); }, 1},
    {"Elu", [](Scalar x, double a, double) { return elu(x, a); }, 1},
    {"Affine", [](Scalar x, double a, double b) { return x * a + b; }, 1, 0},
    {"ScaledTanh", [](Scalar x, double a, double b) { return tanh(x * b) * a; },
     1, 1},
    {"HardSigmoid",
     [](Scalar x, double a, double b) { return clamp(x * a + b, 0, 1); }, 0.2,
     0.5},
};

struct Activation {
  Scalar operator()(Scalar x) const {
    return kind->apply(clip ? clamp(x, -*clip, *clip) : x, alpha, beta);
  }

  const ActivationKind *kind;
  double alpha, beta;
  std::optional<double> clip;
};

/// Those of all directions. Each takes the next alpha and beta if it uses one.
SmallVector<Activation> activationsOf(Node &n, ArrayRef<StringRef> defaults,
                                      int64_t directions) {
  SmallVector<StringRef> names;
  for (int64_t count = 0; count < directions; ++count)
    llvm::append_range(names, defaults);
  if (n.has("activations")) {
    size_t needed = names.size();
    names = n.texts("activations");
    // RNN's default lists two, whatever the direction.
    if (names.size() != needed && names.size() != 2 * defaults.size())
      fail("it has {} activations, but needs {}", names.size(), needed);
  }
  auto list = [&](StringRef name) {
    return n.has(name) ? n.reals(name) : std::vector<double>();
  };
  std::vector<double> alphas = list("activation_alpha"),
                      betas = list("activation_beta");
  auto take = [](std::vector<double> &given, std::optional<double> fallback) {
    if (!fallback || given.empty())
      return fallback.value_or(0);
    double first = given.front();
    given.erase(given.begin());
    return first;
  };
  std::optional<double> clip;
  if (n.has("clip"))
    clip = n.real("clip");

  SmallVector<Activation> activations;
  for (StringRef name : names) {
    const auto *kind = llvm::find_if(Kinds, [&](const ActivationKind &known) {
      return known.name.equals_insensitive(name);
    });
    if (kind == std::end(Kinds))
      fail("the activation {} is not supported", quote(name));
    activations.push_back(
        {kind, take(alphas, kind->alpha), take(betas, kind->beta), clip});
  }
  return activations;
}

/// What the three operators share. Inside, sequences are [T, N, features], a
/// state is [1, N, H], and a direction's gates lie side by side: [.., gates*H].
class Recurrence {
public:
  Recurrence(Node &n, int64_t gates, ArrayRef<StringRef> defaults)
      : n(n), batchFirst(n.flag("layout")),
        direction(
            n.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions(direction == "bidirectional" ? 2 : 1),
        activationCount(defaults.size()),
        activations(activationsOf(n, defaults, directions)) {
    n.ignore({"output_sequence"});
    for (StringRef name : {"B", "initial_h", "initial_c", "P"})
      if (n[name])
        requireSameType(n, name, n["X"]);
    n.requireRank("X", 3, 3);
    n.requireRank("R", 3, 3);
    x = timeFirst(n.widened(n["X"]));
    Shape shape = shapeOf(x);
    std::tie(steps, batch) = std::pair(shape[0], shape[1]);
    // Quantized weights are stored transposed.
    auto weights = [&](StringRef name, Dim features) {
      if (!elementOf(n[name]).isInteger())
        return n.shaped(name, {directions, width, features});
      return n.transpose(n.shaped(name, {directions, features, width}),
                         {0, 2, 1});
    };
    hidden = n.has("hidden_size")
                 ? n.integer("hidden_size")
                 : shapeOf(n["R"])[elementOf(n["R"]).isInteger() ? 1 : 2];
    width = hidden * gates;
    // Weights keep their fixed shape, and so can be packed at compile time.
    w = n.widened(weights("W", shape[2]));
    Dim features = shapeOf(w)[2];
    w = n.reshape(w, {directions, width, features});
    x = n.reshape(x, {steps, batch, features});
    r = n.widened(n.reshape(weights("R", hidden), {directions, width, hidden}));
    if (n["sequence_lens"])
      lengths = n.reshape(n.shaped("sequence_lens", {batch}), {1, batch, 1});
  }

  /// Gives the next states, from this step's input product and the last ones.
  using Cell = std::function<SmallVector<Value>(Value, ArrayRef<Value>)>;
  struct Direction {
    /// Added to the input product, unless it is null.
    Value bias;
    Cell cell;
  };

  /// `prepare(d)` does once what direction `d` needs in every step.
  Results run(ArrayRef<StringRef> stateNames,
              function_ref<Direction(int64_t)> prepare) {
    SmallVector<SmallVector<Value, 2>> parts(1 + stateNames.size());
    for (int64_t d : llvm::seq(directions)) {
      SmallVector<Value> states;
      for (StringRef name : stateNames)
        states.push_back(initialState(name, d));
      for (auto [part, value] :
           llvm::zip(parts, runDirection(d, prepare(d), states)))
        part.push_back(value);
    }
    Value y = n.concat(parts[0], 1);
    Results results = batchFirst ? n.transpose(y, {2, 0, 1, 3}) : y;
    for (ArrayRef<Value> state : llvm::drop_begin(parts))
      results.push_back(timeFirst(n.concat(state, 0)));
    for (Value &result : results)
      result = n.convert(result, elementOf(n["X"]));
    return results;
  }

  ArrayRef<Activation> activationsFor(int64_t d) const {
    return ArrayRef(activations).slice(d * activationCount, activationCount);
  }
  /// `count` gates of `all`, from number `first` on.
  Value gate(Value all, int64_t first, int64_t count = 1) const {
    return sliceAlong(n, all, 2, hidden * first, hidden * count);
  }
  /// [1, H, gates*H]
  Value recurrentWeights(int64_t d) const { return matrixOf(r, d); }
  /// `x` times `matrix`, which is direction `d` of the input `name`. If that is
  /// quantized, `x` is too, by its own range.
  Value multiply(Value x, Value matrix, const std::string &name,
                 int64_t d) const {
    if (elementOf(matrix).isFloat())
      return n.contract(x, matrix);
    requireSameType(n, name + "_zero_point", matrix);
    auto parameter = [&](const std::string &input) {
      Dim count = rankOf(n[input]) == 1 ? 1 : width;
      Value all = rankOf(n[input]) == 1 ? n.shaped(input, {directions})
                                        : n.shaped(input, {directions, width});
      return n.reshape(sliceAlong(n, all, 0, d, 1), {count});
    };
    return realProduct(
        n, quantizeDynamically(n, x),
        {matrix, parameter(name + "_scale"), parameter(name + "_zero_point")});
  }
  /// Direction `d` of the optional input `name`, as [1, 1, length].
  Value row(StringRef name, int64_t d, Dim length) const {
    if (!n[name])
      return {};
    Value all = input(name, {directions, length});
    return n.raiseRank(sliceAlong(n, all, 0, d, 1), 3);
  }
  /// That of the input product and that of the recurrent one, or two nulls.
  std::pair<Value, Value> biases(int64_t d) const {
    Value both = row("B", d, 2 * width);
    if (!both)
      return {};
    return {sliceAlong(n, both, 2, 0, width),
            sliceAlong(n, both, 2, width, width)};
  }
  Value summedBias(int64_t d) const {
    auto [input, recurrent] = biases(d);
    return plus(input, recurrent);
  }
  Value plus(Value a, Value b) const {
    return b ? n.apply({a, b}, std::plus()) : a;
  }

  Dim hidden;

private:
  /// Spelled as `shape`, even where that has a symbol and the input does not.
  Value input(StringRef name, ArrayRef<Dim> shape) const {
    return n.widened(n.reshape(n.shaped(name, shape), shape));
  }
  /// Its own inverse.
  Value timeFirst(Value tensor) const {
    return batchFirst ? n.transpose(tensor, {1, 0, 2}) : tensor;
  }
  Value matrixOf(Value weights, int64_t d) const {
    return n.transpose(sliceAlong(n, weights, 0, d, 1), {0, 2, 1});
  }
  Value zeros(ArrayRef<Dim> shape) const {
    return filled(n, shape, 0, elementOf(x));
  }

  Value initialState(StringRef name, int64_t d) const {
    if (!n[name])
      return zeros({1, batch, hidden});
    Shape shape{directions, batch, hidden};
    if (batchFirst)
      std::swap(shape[0], shape[1]);
    return sliceAlong(n, timeFirst(input(name, shape)), 0, d, 1);
  }

  /// `inside` for the sequences that reach `time`, and `past` for the others.
  Value untilEnd(Dim time, Value inside, Value past) const {
    return n.apply(
        {lengths, inside, past}, [&](Scalar end, Scalar a, Scalar b) {
          return select(n.extent(time) < end.to(n.getI64Type()), a, b);
        });
  }

  /// The hidden state of every step, as [T, 1, N, H], then the last states.
  SmallVector<Value> runDirection(int64_t d, const Direction &prepared,
                                  const SmallVector<Value> &initial) {
    bool backwards = d == 1 || direction == "reverse";
    Value inputs = plus(multiply(x, matrixOf(w, d), "W", d), prepared.bias);
    Iteration last =
        buildLoop(n, {.limit = steps, .initial = initial},
                  [&](Dim step, ArrayRef<Value> states) {
                    Dim time = backwards ? steps - 1 - step : step;
                    Iteration next{prepared.cell(
                        sliceAlong(n, inputs, 0, time, 1), states)};
                    // As a map of its own, this is a second result of the
                    // cell's kernel.
                    Value h = next.carried[0];
                    if (n.isRead(0))
                      next.stacked = {lengths ? untilEnd(time, h, zeros({}))
                                              : n.apply({h}, std::identity())};
                    if (lengths)
                      for (auto [state, old] : llvm::zip(next.carried, states))
                        state = untilEnd(time, state, old);
                    return next;
                  });
    Value y = n.isRead(0) ? last.stacked[0] : zeros({steps, 1, batch, hidden});
    SmallVector<Value> results{backwards ? reversedAlong(n, y, 0) : y};
    // The standard is silent on an empty sequence; ONNX Runtime gives zeros.
    for (Value state : last.carried)
      results.push_back(lengths ? untilEnd(0, state, zeros({})) : state);
    return results;
  }

  Node &n;
  bool batchFirst;
  StringRef direction;
  int64_t directions;
  size_t activationCount;
  SmallVector<Activation> activations;
  Dim steps, batch, width;
  Value x, w, r, lengths;
};

/// H' = f(X W + H R + B)
Results rnn(Node &n) {
  Recurrence layer(n, 1, {"Tanh"});
  return layer.run({"initial_h"}, [&](int64_t d) -> Recurrence::Direction {
    Value r = layer.recurrentWeights(d);
    Activation f = layer.activationsFor(d)[0];
    return {layer.summedBias(d), [=, &n](Value x, ArrayRef<Value> states) {
              return SmallVector<Value>{
                  n.apply({n.contract(states[0], r), x},
                          [&](Scalar a, Scalar b) { return f(a + b); })};
            }};
  });
}

/// With gates z, r and h: H' = (1 - z) g(Xh + r H Rh) + z H, where the reset r
/// scales H either before that product or, with its bias, after it.
Results gru(Node &n) {
  Recurrence layer(n, 3, {"Sigmoid", "Tanh"});
  bool resetsProduct = n.flag("linear_before_reset");
  return layer.run({"initial_h"}, [&](int64_t d) -> Recurrence::Direction {
    Activation f = layer.activationsFor(d)[0], g = layer.activationsFor(d)[1];
    auto open = [=, &n, &layer](Value x, Value product, int64_t gate) {
      return n.apply({layer.gate(x, gate), layer.gate(product, gate)},
                     [&](Scalar a, Scalar b) { return f(a + b); });
    };
    auto update = [=, &n, &layer](Value x, Value recalled, Value z, Value h) {
      return SmallVector<Value>{
          n.apply({recalled, layer.gate(x, 2), z, h},
                  [&](Scalar a, Scalar b, Scalar keep, Scalar old) {
                    return (1 - keep) * g(a + b) + keep * old;
                  })};
    };
    Value r = layer.recurrentWeights(d);
    if (resetsProduct) {
      auto [inputBias, bias] = layer.biases(d);
      return {inputBias, [=, &n, &layer](Value x, ArrayRef<Value> h) {
                Value all = layer.plus(n.contract(h[0], r), bias);
                Value z = open(x, all, 0);
                Value recalled = n.apply({open(x, all, 1), layer.gate(all, 2)},
                                         std::multiplies());
                return update(x, recalled, z, h[0]);
              }};
    }
    Value rGates = layer.gate(r, 0, 2), rHidden = layer.gate(r, 2);
    return {layer.summedBias(d), [=, &n](Value x, ArrayRef<Value> h) {
              Value gates = n.contract(h[0], rGates);
              Value reset =
                  n.apply({open(x, gates, 1), h[0]}, std::multiplies());
              Value recalled = n.contract(reset, rHidden);
              return update(x, recalled, open(x, gates, 0), h[0]);
            }};
  });
}

/// With gates i, o, f and c: C' = f C + i g(c), and H' = o h(C'). Through the
/// peepholes, i and f also see C, and o sees C'.
Results lstm(Node &n) {
  Recurrence layer(n, 4, {"Sigmoid", "Tanh", "Tanh"});
  bool coupled = n.flag("input_forget");
  auto prepare = [&](int64_t d) -> Recurrence::Direction {
    ArrayRef<Activation> activations = layer.activationsFor(d);
    Activation f = activations[0], g = activations[1], h = activations[2];
    h.clip.reset(); // Only the gates are clipped.
    Value r = layer.recurrentWeights(d);
    Value peepholes = layer.row("P", d, layer.hidden * 3);
    auto cell = [=, &n, &layer](Value x, ArrayRef<Value> states) {
      Value all = layer.plus(layer.multiply(states[0], r, "R", d), x),
            c = states[1];
      auto open = [&](int64_t gate) {
        if (!peepholes)
          return n.apply({layer.gate(all, gate)}, f);
        return n.apply(
            {layer.gate(all, gate), layer.gate(peepholes, gate), c},
            [&](Scalar a, Scalar p, Scalar seen) { return f(a + p * seen); });
      };
      Value input = open(0);
      Value forget =
          coupled ? n.apply({input}, [](Scalar i) { return 1 - i; }) : open(2);
      c = n.apply({input, layer.gate(all, 3), forget, c},
                  [&](Scalar i, Scalar fresh, Scalar keep, Scalar old) {
                    return keep * old + i * g(fresh);
                  });
      Value shown = n.apply(
          {open(1), c}, [&](Scalar o, Scalar memory) { return o * h(memory); });
      return SmallVector<Value>{shown, c};
    };
    return {layer.summedBias(d), cell};
  };
  return layer.run({"initial_h", "initial_c"}, prepare);
}

constexpr Operator Table[] = {
    {"GRU", "float X W R B?, integer sequence_lens?, float initial_h?", gru},
    {"LSTM",
     "float X W R B?, integer sequence_lens?, float initial_h? initial_c? P?",
     lstm},
    {"RNN", "float X W R B?, integer sequence_lens?, float initial_h?", rnn},
    {"com.microsoft.DynamicQuantizeLSTM",
     "float X, 8-bit W, 8-bit R, float B?, integer sequence_lens?, "
     "float initial_h? initial_c? P?, float W_scale, 8-bit W_zero_point, "
     "float R_scale, 8-bit R_zero_point",
     lstm},
};

} // namespace

ArrayRef<Operator> recurrentOperators() { return Table; }

} // namespace fusec::importer
