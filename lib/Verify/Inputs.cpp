#include "Inputs.h"

#include "fusec/Graph/Ranges.h"
#include "fusec/runtime.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <random>

namespace fusec::verification {
namespace {

using Tensors = ArrayRef<Signature::Tensor>;

/// Beyond this, drawing an input is a mistake in a size.
constexpr int64_t MaxDrawnElements = int64_t(1) << 32;

std::string describe(const HostArray &array) {
  return fusec_type_name(array.type) + toString(Shape(ArrayRef(array.shape)));
}

/// The given array of each input, or null.
llvm::Expected<std::vector<const HostArray *>>
assign(Tensors declared, const VerifyOptions &settings) {
  std::vector<const HostArray *> arrays(declared.size());
  for (bool named : {true, false})
    for (const auto &[name, array] : settings.inputs) {
      if (name.empty() == named)
        continue;
      size_t index =
          named ? std::ranges::find(declared, name, &Signature::Tensor::name) -
                      declared.begin()
                : llvm::find(arrays, nullptr) - arrays.begin();
      if (index == arrays.size())
        return llvm::createStringError(
            named ? "-i: the model has no input '" + name + "'"
                  : "-i: there are more files than the model has inputs");
      if (std::exchange(arrays[index], &array))
        return llvm::createStringError("-i: input '" + name +
                                       "' is given twice");
    }
  return arrays;
}

llvm::Error bindSymbols(const Signature::Tensor &input, const HostArray &array,
                        Symbols &symbols) {
  std::string problem = "-i: input '" + input.name + "' is " +
                        input.describe() + ", but the array is " +
                        describe(array);
  if (array.type != input.type)
    return llvm::createStringError(
        problem + "\n  help: convert the array with .astype('" +
        fusec_type_name(input.type) + "') before saving it");
  if (array.shape.size() != input.dims.size())
    return llvm::createStringError(Twine(problem));
  for (auto [fixed, name, extent] :
       llvm::zip(input.dims, input.dimNames, array.shape)) {
    int64_t wanted =
        fixed < 0 ? symbols.try_emplace(name, extent).first->second : fixed;
    if (wanted == extent)
      continue;
    if (fixed < 0)
      problem += llvm::formatv("\n  note: '{0}' is already {1}", name, wanted);
    return llvm::createStringError(Twine(problem));
  }
  return llvm::Error::success();
}

/// The message of the first guard that refuses these sizes, or "".
StringRef refusalOf(func::FuncOp model, const Inputs &inputs) {
  for (GuardOp guard : model.getOps<GuardOp>())
    for (Dim margin : guard.getMargins())
      if (inputs.resolve(margin).value_or(0) < 0)
        return guard.getMessage();
  return "";
}

/// The first multiple of `size` in the symbol's range, or else its end.
int64_t fitRange(func::FuncOp model, StringRef symbol, int64_t size) {
  auto [low, high] = Ranges(model).ofSymbol(symbol);
  // No memory holds an input near that bound.
  constexpr double Largest = 1e15;
  double multiple = std::max(std::ceil(low / double(size)), 1.0) * double(size);
  return int64_t(std::min({multiple, high, Largest}));
}

/// Ways to give a size to each symbol that is not in `given`, the best first.
std::vector<Symbols> candidateSizes(func::FuncOp model, Tensors declared,
                                    const Symbols &given) {
  std::vector<Symbols> candidates;
  // An odd size comes first, since it leaves every tile an edge.
  for (int64_t side : {45, 64, 224, 256, 512, 16, 1})
    for (int64_t batch : {int64_t(2), int64_t(1), side}) {
      Symbols symbols = given;
      for (const Signature::Tensor &input : declared)
        for (auto [axis, name] : llvm::enumerate(input.dimNames))
          if (input.dims[axis] < 0)
            symbols.try_emplace(
                name,
                fitRange(model, name,
                         axis == 0 && input.dims.size() > 1 ? batch : side));
      if (!llvm::is_contained(candidates, symbols))
        candidates.push_back(symbols);
    }
  return candidates;
}

/// Floats are in [-1, 1), and integers have `integerBits` random bits.
HostArray draw(const HostTensor &tensor, int integerBits,
               std::mt19937_64 &generator) {
  int unused = 64 - (tensor.element().isInteger(1) ? 1 : integerBits);
  for (int64_t index : llvm::seq(tensor.size()))
    if (uint64_t bits = generator(); tensor.element().isFloat())
      tensor.write(index, ArrayRef(double(bits >> 40) * 0x1p-23 - 1));
    else
      tensor.write(index, ArrayRef(int64_t(bits >> unused)));
  return toArray(tensor);
}

/// Sets the arrays and the description of `inputs`, whose symbols are set.
llvm::Error fill(Inputs &inputs, func::FuncOp model, Tensors declared,
                 ArrayRef<const HostArray *> given, uint64_t seed,
                 int integerBits) {
  std::mt19937_64 generator(seed);
  std::vector<std::string> parts;
  for (auto [input, argument, array] :
       llvm::zip(declared, model.getArguments(), given)) {
    SmallVector<int64_t> shape = llvm::map_to_vector(
        shapeOf(argument), [&](Dim dim) { return *inputs.resolve(dim); });
    if (*inputs.resolve(product(shapeOf(argument))) > MaxDrawnElements)
      return llvm::createStringError("--verify: input '" + input.name +
                                     "' would not fit in memory");
    inputs.arrays.push_back(
        array ? *array
              : draw({shape, elementOf(argument)}, integerBits, generator));
    parts.push_back(
        "'" + input.name + "' " + describe(inputs.arrays.back()) +
        (array ? " (given)" : " (seed " + std::to_string(seed) + ")"));
  }
  inputs.description = parts.empty() ? "no inputs" : llvm::join(parts, ", ");
  std::ranges::replace(inputs.description, '\n', '?');
  return llvm::Error::success();
}

bool holdsNan(const HostTensor &tensor) {
  return tensor.element().isFloat() &&
         llvm::any_of(tensor.values<double>(),
                      [](double value) { return std::isnan(value); });
}

} // namespace

std::optional<int64_t> Inputs::resolve(Dim dim) const {
  dim = dim.substitute([&](StringRef name) {
    return symbols.contains(name) ? Dim(symbols.at(name)) : Dim::symbol(name);
  });
  return dim.isConstant() ? std::optional(dim.constant()) : std::nullopt;
}

llvm::Expected<Inputs> findInputs(func::FuncOp model,
                                  const VerifyOptions &settings,
                                  SmallVector<HostTensor> &outputs) {
  Signature signature = signatureOf(model, "");
  Symbols fixed;
  for (const auto &[name, size] : settings.sizes) {
    if (!llvm::is_contained(signature.symbols, name))
      return llvm::createStringError("--verify-dim: the model has no symbol '" +
                                     name + "'");
    fixed[name] = size;
  }
  auto given = assign(signature.inputs, settings);
  if (!given)
    return given.takeError();
  // Most models accept 0 and 1 as an index or a mask, but those test little.
  SmallVector<int, 2> widths{1};
  for (auto [input, argument, array] :
       llvm::zip(signature.inputs, model.getArguments(), *given))
    if (!array && elementOf(argument).isInteger())
      widths = {8, 1};
    else if (array)
      if (llvm::Error error = bindSymbols(input, *array, fixed))
        return error;

  std::string problem;
  for (const Symbols &symbols : candidateSizes(model, signature.inputs, fixed))
    for (int bits : widths) {
      Inputs inputs{.symbols = symbols};
      std::string refusal = refusalOf(model, inputs).str();
      if (refusal.empty()) {
        if (llvm::Error error = fill(inputs, model, signature.inputs, *given,
                                     settings.seed, bits))
          return error;
        if (llvm::Error error = interpret(model, inputs).moveInto(outputs))
          refusal = toString(std::move(error)) + "\n  note: that was on " +
                    inputs.description;
        else if (bits == widths.back() || llvm::none_of(outputs, holdsNan))
          return inputs;
      }
      if (problem.empty())
        problem = refusal;
    }
  return llvm::createStringError(
      "--verify has no inputs that the model accepts: " + problem +
      "\n  help: give some with -i, or sizes with --verify-dim SYMBOL=N");
}

llvm::Expected<SmallVector<HostTensor>>
interpret(func::FuncOp model, const Inputs &inputs, Substitute substitute) {
  return fusec::interpret(model,
                          llvm::map_to_vector(inputs.arrays,
                                              [&](const HostArray &array) {
                                                return toTensor(
                                                    *model.getContext(), array);
                                              }),
                          substitute);
}

} // namespace fusec::verification
