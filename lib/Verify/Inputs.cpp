#include "Inputs.h"

#include "fusec/runtime.h"

#include "llvm/ADT/StringExtras.h"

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
    if (wanted != extent)
      return llvm::createStringError(
          problem + (fixed < 0 ? "\n  note: '" + name + "' is already " +
                                     std::to_string(wanted)
                               : ""));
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

llvm::Error chooseSizes(func::FuncOp model, Tensors declared, Inputs &inputs) {
  const Symbols given = inputs.symbols;
  StringRef refusal;
  // An odd size comes first, since it leaves every tile an edge.
  for (int64_t side : {45, 64, 224, 256, 512, 16, 1})
    for (int64_t batch : {int64_t(2), int64_t(1), side}) {
      inputs.symbols = given;
      for (const Signature::Tensor &input : declared)
        for (auto [axis, name] : llvm::enumerate(input.dimNames))
          if (input.dims[axis] < 0)
            inputs.symbols.try_emplace(
                name, axis == 0 && input.dims.size() > 1 ? batch : side);
      StringRef problem = refusalOf(model, inputs);
      if (problem.empty())
        return llvm::Error::success();
      refusal = refusal.empty() ? problem : refusal;
    }
  return llvm::createStringError(
      "--verify has no sizes that the model accepts: " + refusal +
      "\n  help: give some with --verify-dim SYMBOL=N, or inputs with -i");
}

/// Floats are in [-1, 1), and bytes take any value. Wider integers are 0 or 1,
/// which most models accept as an index or a mask.
HostArray draw(const HostTensor &tensor, std::mt19937_64 &generator) {
  bool isByte = tensor.element().isInteger(8);
  for (int64_t index : llvm::seq(tensor.size()))
    if (uint64_t bits = generator(); tensor.element().isFloat())
      tensor.write(index, ArrayRef(double(bits >> 40) * 0x1p-23 - 1));
    else
      tensor.write(index, ArrayRef(int64_t(bits >> (isByte ? 56 : 63))));
  return toArray(tensor);
}

} // namespace

std::optional<int64_t> Inputs::resolve(Dim dim) const {
  dim = dim.substitute([&](StringRef name) {
    return symbols.contains(name) ? Dim(symbols.at(name)) : Dim::symbol(name);
  });
  return dim.isConstant() ? std::optional(dim.constant()) : std::nullopt;
}

llvm::Expected<Inputs> gatherInputs(func::FuncOp model,
                                    const VerifyOptions &settings) {
  Signature signature = signatureOf(model, "");
  Inputs inputs;
  for (const auto &[name, size] : settings.sizes) {
    if (!llvm::is_contained(signature.symbols, name))
      return llvm::createStringError("--verify-dim: the model has no symbol '" +
                                     name + "'");
    inputs.symbols[name] = size;
  }
  auto given = assign(signature.inputs, settings);
  if (!given)
    return given.takeError();
  for (auto [input, array] : llvm::zip(signature.inputs, *given))
    if (array)
      if (llvm::Error error = bindSymbols(input, *array, inputs.symbols))
        return error;
  if (llvm::Error error = chooseSizes(model, signature.inputs, inputs))
    return error;

  std::mt19937_64 generator(settings.seed);
  std::vector<std::string> parts;
  for (auto [input, argument, array] :
       llvm::zip(signature.inputs, model.getArguments(), *given)) {
    SmallVector<int64_t> shape = llvm::map_to_vector(
        shapeOf(argument), [&](Dim dim) { return *inputs.resolve(dim); });
    if (*inputs.resolve(product(shapeOf(argument))) > MaxDrawnElements)
      return llvm::createStringError("--verify: input '" + input.name +
                                     "' would not fit in memory");
    inputs.arrays.push_back(
        array ? *array : draw({shape, elementOf(argument)}, generator));
    parts.push_back(
        "'" + input.name + "' " + describe(inputs.arrays.back()) +
        (array ? " (given)" : " (seed " + std::to_string(settings.seed) + ")"));
  }
  inputs.description = parts.empty() ? "no inputs" : llvm::join(parts, ", ");
  return inputs;
}

llvm::Expected<SmallVector<HostTensor>> interpret(func::FuncOp model,
                                                  const Inputs &inputs) {
  return fusec::interpret(
      model, llvm::map_to_vector(inputs.arrays, [&](const HostArray &array) {
        return toTensor(*model.getContext(), array);
      }));
}

} // namespace fusec::verification
