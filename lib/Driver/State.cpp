// --state: an output that the next run takes as an input.
#include "Ends.h"

#include "fusec/Graph/Builder.h"

#include "llvm/ADT/StringMap.h"

namespace fusec {
namespace {

struct State {
  const StateOptions &names;
  BlockArgument input;
  /// Its number among the results.
  unsigned output;

  llvm::Error refuse(const Twine &problem) const {
    return llvm::createStringError("--state " + names.input + "=" +
                                   names.output + ": " + problem);
  }
};

class StateDeclarer {
public:
  explicit StateDeclarer(func::FuncOp model)
      : model(model), signature(signatureOf(model, "")),
        end(model.front().getTerminator()) {}

  llvm::Error add(const StateOptions &names) {
    auto find = [](ArrayRef<Signature::Tensor> tensors, StringRef name) {
      return unsigned(
          std::ranges::find(tensors, name, &Signature::Tensor::name) -
          tensors.begin());
    };
    unsigned input = find(signature.inputs, names.input);
    State state{names, {}, find(signature.outputs, names.output)};
    if (input == signature.inputs.size())
      return state.refuse("'" + names.input +
                          "' is not an input\n  note: the inputs are " +
                          listNames(signature.inputs));
    if (state.output == signature.outputs.size())
      return state.refuse("'" + names.output +
                          "' is not an output\n  note: the outputs are " +
                          listNames(signature.outputs));
    state.input = model.getArgument(input);
    if (isState(state.input))
      return state.refuse("'" + names.input + "' is already a state");
    states.push_back(state);
    return llvm::Error::success();
  }

  llvm::Error finish() {
    for (BlockArgument input : model.getArguments())
      if (!isState(input))
        for (Dim extent : shapeOf(input))
          known.push_back(extent);
    for (const State &state : states)
      deduceSymbols(state);
    SmallVector<Value> updated;
    for (const State &state : states)
      if (llvm::Error error = fit(state).moveInto(updated.emplace_back()))
        return error;
    moveBehind(updated);
    return llvm::Error::success();
  }

private:
  bool isState(BlockArgument input) const {
    return llvm::any_of(
        states, [&](const State &state) { return state.input == input; });
  }
  bool isKnown(Dim extent) const {
    return extent.isConstant() || llvm::is_contained(known, extent);
  }
  Shape resolve(Shape shape) const {
    for (Dim &extent : shape)
      extent = extent.substitute([&](StringRef name) {
        return deduced.contains(name) ? deduced.at(name) : Dim::symbol(name);
      });
    return shape;
  }

  /// Exporters often give a state's batch a symbol of its own. That can only
  /// stand for what the output has there.
  void deduceSymbols(const State &state) {
    for (auto [old, fresh] : llvm::zip(
             shapeOf(state.input), shapeOf(end->getOperand(state.output)))) {
      if (isKnown(old) || !isKnown(fresh) ||
          !deduced.try_emplace(*old.symbolName(), fresh).second)
        continue;
      GraphBuilder builder(&model.front().front());
      builder.setLoc(model.getLoc());
      auto derive = DeriveOp::create(builder, *old.symbolName());
      builder.createBlock(&derive.getRegion());
      YieldOp::create(builder,
                      builder.map({}, builder.getI64Type(), {}, [&](auto) {
                        return DimOp::create(builder, Shape{fresh});
                      }));
    }
  }

  /// The output, with the type that the state has.
  llvm::Expected<Value> fit(const State &state) {
    Value output = end->getOperand(state.output);
    Shape shape = resolve(shapeOf(state.input)),
          fresh = resolve(shapeOf(output));
    std::string types = "the input is " + describe(state.input).describe() +
                        ", but the output is " + describe(output).describe();
    if (elementOf(output) != elementOf(state.input) ||
        !llvm::equal(shape, fresh, [](Dim a, Dim b) {
          return !provablyAtMost(a + 1, b) && !provablyAtMost(b + 1, a);
        }))
      return state.refuse(types);
    Shape margins;
    for (auto [a, b] : llvm::zip(shape, fresh)) {
      if (!isKnown(a))
        return state.refuse(llvm::formatv(
            "no other input gives the size '{0}' of {1}\n"
            "  help: fix it with --dim {0}=N, or declare the state with "
            "another input's symbol, as in --shape {2}=2,batch,128",
            *a.symbolName(), toString(shape), state.names.input));
      if (a != b)
        margins.append({a - b, b - a});
    }

    GraphBuilder builder(output.getLoc(), end);
    output = builder.reshape(output, shape);
    if (margins.empty())
      return output;
    GuardOp::create(builder, margins,
                    "state '" + state.names.input +
                        "' changes its shape: " + types);
    // Nothing may write to the state before that has been checked.
    return builder.map(shape, elementOf(output), output,
                       [](ValueRange x) { return x[0]; });
  }

  void moveBehind(ValueRange updated) {
    llvm::BitVector inputs(model.getNumArguments() + states.size()),
        outputs(model.getNumResults() + states.size());
    GraphBuilder builder(
        model.getLoc(), &model.front(),
        llvm::find_if_not(model.front(), llvm::IsaPred<DeriveOp>));
    for (auto [state, output] : llvm::zip(states, updated)) {
      DictionaryAttr marks = builder.getDictionaryAttr(
          {builder.getNamedAttr(NameAttrName,
                                builder.getStringAttr(state.names.input)),
           builder.getNamedAttr(StateAttrName, builder.getUnitAttr())});
      std::ignore = model.insertArgument(
          model.getNumArguments(), output.getType(), marks, model.getLoc());
      std::ignore =
          model.insertResult(model.getNumResults(), output.getType(), marks);
      end->insertOperands(end->getNumOperands(), output);
      inputs.set(state.input.getArgNumber());
      // A model may list an output twice.
      for (auto [number, tensor] : llvm::enumerate(signature.outputs))
        if (tensor.name == state.names.output)
          outputs.set(number);
    }
    for (auto [state, fresh] :
         llvm::zip(states, model.getArguments().take_back(states.size())))
      state.input.replaceAllUsesWith(
          builder.reshape(fresh, shapeOf(state.input)));
    end->eraseOperands(outputs);
    std::ignore = model.eraseResults(outputs);
    std::ignore = model.eraseArguments(inputs);
  }

  func::FuncOp model;
  Signature signature;
  Operation *end;
  SmallVector<State> states;
  /// The extents of the inputs that remain.
  Shape known;
  llvm::StringMap<Dim> deduced;
};

} // namespace

llvm::Error declareStates(func::FuncOp model, ArrayRef<StateOptions> states) {
  if (states.empty())
    return llvm::Error::success();
  StateDeclarer declarer(model);
  for (const StateOptions &names : states)
    if (llvm::Error error = declarer.add(names))
      return error;
  return declarer.finish();
}

} // namespace fusec
