#include "Program.h"

#include "ModelFile.h"
#include "Sequences.h"

#include "llvm/ADT/StringMap.h"

#include <map>

namespace fusec::importer {
namespace {

constexpr size_t MaxCallDepth = 100;

template <typename T> using Repeated = google::protobuf::RepeatedPtrField<T>;

std::string domainOf(const std::string &domain) {
  return domain == "ai.onnx" ? "" : domain;
}

/// The version of ONNX's own domain among `imports`, or else `version`.
int64_t opsetOf(const Repeated<onnx::OperatorSetIdProto> &imports,
                int64_t version) {
  for (const onnx::OperatorSetIdProto &import : imports) {
    if (!domainOf(import.domain()).empty())
      continue;
    version = import.version();
    if (version < 1 || version > NewestOpset)
      fail("opset {} is not supported; the newest is {}\n"
           "  help: export the model for one from 6 to {}",
           version, NewestOpset, NewestOpset);
  }
  return version;
}

/// The main graph, a subgraph, or one call of a function.
struct Scope {
  std::optional<Slot> find(StringRef name) const {
    auto slot = slots.find(name);
    return slot != slots.end() ? slot->second
           : outer             ? outer->find(name)
                               : std::nullopt;
  }

  /// For a subgraph, the scope whose names it sees too.
  const Scope *outer = nullptr;
  std::string prefix;
  int64_t opset = 0;
  llvm::StringMap<Slot> slots;
  llvm::StringMap<onnx::AttributeProto *> attributes;
};

class Flattener {
public:
  explicit Flattener(onnx::ModelProto &model) : model(model) {
    for (onnx::FunctionProto &function : *model.mutable_functions())
      functions[{domainOf(function.domain()), function.name(),
                 function.overload()}] = &function;
  }

  Program run() {
    onnx::GraphProto &graph = *model.mutable_graph();
    Scope scope{.opset = opsetOf(model.opset_import(), 0)};
    if (model.opset_import().empty())
      fail("the model imports no opset: it is not valid, or is truncated");
    program.inputs = defineSources(graph, scope);
    program.outputs = addGraph(graph, scope);
    program.calls = liveCalls(program.outputs);
    program.isRead.resize(slotCount);
    markRead(program.calls, program.outputs);
    return std::move(program);
  }

private:
  Slot define(Scope &scope, StringRef name) {
    if (!scope.slots.try_emplace(name, slotCount).second)
      fail("{} is defined more than once", quote(name));
    return slotCount++;
  }

  /// Returns the inputs, which take the first slots.
  std::vector<const onnx::ValueInfoProto *>
  defineSources(onnx::GraphProto &graph, Scope &scope) {
    std::vector<const onnx::ValueInfoProto *> inputs;
    // An initializer that is also an input is that input's default value.
    DenseSet<StringRef> stored;
    for (const onnx::TensorProto &tensor : graph.initializer())
      stored.insert(tensor.name());
    for (const onnx::SparseTensorProto &tensor : graph.sparse_initializer())
      stored.insert(tensor.values().name());
    for (const onnx::ValueInfoProto &input : graph.input())
      if (!stored.contains(input.name())) {
        define(scope, input.name());
        inputs.push_back(&input);
      }
    for (onnx::TensorProto &tensor : *graph.mutable_initializer())
      program.initializers.emplace_back(define(scope, tensor.name()), &tensor);
    for (onnx::SparseTensorProto &tensor : *graph.mutable_sparse_initializer())
      program.sparseInitializers.emplace_back(
          define(scope, tensor.values().name()), &tensor);
    return inputs;
  }

  /// Returns the outputs.
  std::vector<Slot> addGraph(onnx::GraphProto &graph, Scope &scope) {
    addNodes(*graph.mutable_node(), scope);
    if (graph.output().empty())
      fail("the graph has no outputs");
    std::vector<Slot> outputs;
    for (const onnx::ValueInfoProto &output : graph.output()) {
      outputs.push_back(scope.find(output.name()).value_or(Omitted));
      if (outputs.back() == Omitted)
        fail("nothing computes the output {}", quote(output.name()));
    }
    return outputs;
  }

  void addSubgraph(Call &call, StringRef name, onnx::GraphProto &proto,
                   const Scope &outer) {
    std::vector<Call> outerCalls = std::exchange(calls, {});
    Slot first = slotCount;
    Scope scope{.outer = &outer,
                .prefix = outer.prefix,
                .opset = outer.opset,
                .attributes = outer.attributes};
    Subgraph graph{name};
    for (const onnx::ValueInfoProto *input : defineSources(proto, scope)) {
      graph.inputs.push_back(first + std::ssize(graph.inputs));
      graph.inputRanks.push_back(
          input->type().tensor_type().shape().dim_size());
    }
    graph.outputs = addGraph(proto, scope);
    graph.calls = liveCalls(graph.outputs);
    calls = std::move(outerCalls);

    auto capture = [&](ArrayRef<Slot> slots) {
      llvm::copy_if(slots, std::back_inserter(call.captures),
                    [&](Slot slot) { return slot < first; });
    };
    capture(graph.outputs);
    for (const Call &inner : graph.calls) {
      capture(inner.inputs);
      capture(inner.captures);
    }
    call.subgraphs.push_back(std::move(graph));
  }

  void addCall(Call call, const Scope &scope) {
    for (auto [name, value] : call.attributes) {
      if (!value->has_g())
        continue;
      if (++nesting > MaxNesting)
        fail("subgraphs are nested more than {} deep", MaxNesting);
      about(phrase("{}: {}", call.label(), printable(name)),
            [&] { addSubgraph(call, name, *value->mutable_g(), scope); });
      --nesting;
    }
    calls.push_back(std::move(call));
  }

  void addNodes(Repeated<onnx::NodeProto> &nodes, Scope &scope) {
    // Nodes come in any order, so every name is defined before one is read.
    for (const onnx::NodeProto &node : nodes)
      for (const std::string &name : node.output())
        if (!name.empty())
          define(scope, name);
    for (onnx::NodeProto &node : nodes) {
      if (++nodeCount > MaxNodes)
        fail("the graph is too large: the limit is {} nodes", MaxNodes);
      Call call = resolve(node, scope);
      auto function = functions.find({call.domain, call.type, node.overload()});
      if (function == functions.end())
        addCall(std::move(call), scope);
      else
        inlineCall(call, *function->second);
    }
  }

  static Call resolve(onnx::NodeProto &node, const Scope &scope) {
    bool named = !node.name().empty() || node.output().empty();
    Call call{.name = scope.prefix + (named ? node.name() : node.output(0)),
              .type = node.op_type(),
              .domain = domainOf(node.domain()),
              .opset = scope.opset};
    auto slotOf = [&](const std::string &name) {
      std::optional<Slot> slot = name.empty() ? Omitted : scope.find(name);
      if (!slot)
        fail("{}: nothing defines its input {}", call.label(), quote(name));
      return *slot;
    };
    for (const std::string &name : node.input())
      call.inputs.push_back(slotOf(name));
    for (const std::string &name : node.output())
      call.outputs.push_back(slotOf(name));
    for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
      const std::string &reference = attribute.ref_attr_name();
      if (auto *value = reference.empty() ? &attribute
                                          : scope.attributes.lookup(reference))
        call.attributes.emplace_back(attribute.name(), value);
    }
    return call;
  }

  void inlineCall(const Call &call, onnx::FunctionProto &function) {
    if (llvm::is_contained(active, &function))
      fail("{}: the function is recursive, which ONNX forbids", call.label());
    if (active.size() == MaxCallDepth)
      fail("functions are nested more than {} deep", MaxCallDepth);
    if (std::ssize(call.inputs) > function.input_size() ||
        std::ssize(call.outputs) > function.output_size())
      fail("{}: the function has only {} inputs and {} outputs", call.label(),
           function.input_size(), function.output_size());

    Scope scope{.prefix = printable(call.name) + "/",
                .opset = opsetOf(function.opset_import(), call.opset)};
    for (auto [index, name] : llvm::enumerate(function.input()))
      scope.slots[name] =
          index < call.inputs.size() ? call.inputs[index] : Omitted;
    for (onnx::AttributeProto &value : *function.mutable_attribute_proto())
      scope.attributes[value.name()] = &value;
    for (auto [name, value] : call.attributes)
      scope.attributes[name] = value;
    active.push_back(&function);
    addNodes(*function.mutable_node(), scope);
    active.pop_back();

    for (auto [slot, name] : llvm::zip(call.outputs, function.output())) {
      if (!scope.slots.contains(name))
        fail("{}: nothing computes the function's output {}", call.label(),
             quote(name));
      calls.push_back({.name = call.name,
                       .type = "Identity",
                       .opset = NewestOpset,
                       .inputs = {scope.slots[name]},
                       .outputs = {slot}});
    }
  }

  /// The calls that `roots` need, each after those that it reads.
  std::vector<Call *> postOrder(ArrayRef<Call *> roots,
                                const DenseMap<Slot, Call *> &producers) {
    enum State : uint8_t { New, Open, Done };
    std::vector<State> states(calls.size(), New);
    std::vector<std::pair<Call *, size_t>> stack;
    std::vector<Call *> order;
    auto visit = [&](Call *call) {
      if (!call || states[call - calls.data()] == Done)
        return;
      if (std::exchange(states[call - calls.data()], Open) == Open)
        fail("the graph has a cycle: {} depends on itself", call->label());
      stack.emplace_back(call, 0);
    };
    for (Call *root : roots) {
      visit(root);
      while (!stack.empty()) {
        auto &[call, next] = stack.back();
        size_t inputs = call->inputs.size();
        if (next == inputs + call->captures.size()) {
          states[call - calls.data()] = Done;
          order.push_back(call);
          stack.pop_back();
        } else {
          Slot slot = next < inputs ? call->inputs[next]
                                    : call->captures[next - inputs];
          ++next;
          visit(producers.lookup(slot));
        }
      }
    }
    return order;
  }

  /// Takes those of `calls` that `outputs` need, in an order that can run.
  std::vector<Call> liveCalls(ArrayRef<Slot> outputs) {
    DenseMap<Slot, Call *> producers;
    for (Call &call : calls)
      for (Slot slot : call.outputs)
        if (slot != Omitted)
          producers[slot] = &call;
    auto last = llvm::map_to_vector(
        outputs, [&](Slot slot) { return producers.lookup(slot); });
    // The file's order is kept where it is valid.
    std::vector<Call *> live = postOrder(last, producers);
    llvm::sort(live);
    std::vector<Call> sorted;
    for (Call *call : postOrder(live, producers))
      sorted.push_back(std::move(*call));
    return sorted;
  }

  void markRead(ArrayRef<Call> live, ArrayRef<Slot> outputs) {
    for (Slot slot : outputs)
      program.isRead[slot] = true;
    for (const Call &call : live) {
      for (Slot slot : call.inputs)
        if (slot != Omitted)
          program.isRead[slot] = true;
      for (const Subgraph &graph : call.subgraphs)
        markRead(graph.calls, graph.outputs);
    }
  }

  onnx::ModelProto &model;
  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, onnx::FunctionProto *> functions;
  std::vector<const onnx::FunctionProto *> active;
  /// Of the graph that is being read.
  std::vector<Call> calls;
  Slot slotCount = 0;
  size_t nodeCount = 0, nesting = 0;
  Program program;
};

using CallsByOperator = std::map<std::string, std::vector<const Call *>>;

void bindOperators(std::vector<Call> &calls, CallsByOperator &unsupported) {
  for (Call &call : calls) {
    for (Subgraph &graph : call.subgraphs)
      bindOperators(graph.calls, unsupported);
    std::string name = call.type;
    if (!call.domain.empty()) {
      name = call.domain + "." + call.type;
      call.opset = NewestOpset; // That of the operators that it builds on.
    }
    if (call.opset == 0)
      fail("{}: the model imports no opset of ONNX's own domain", call.label());
    call.definition = findOperator(name, call.opset);
    if (!call.definition)
      unsupported[name].push_back(&call);
  }
}

[[noreturn]] void refuse(const CallsByOperator &unsupported) {
  std::string names, notes;
  for (const auto &[name, calls] : unsupported) {
    names += (names.empty() ? "" : ", ") + printable(name);
    notes += phrase("\n  note: {} is used by node {}", printable(name),
                    quote(calls[0]->name));
    if (calls.size() > 1)
      notes += phrase(" and {} more", calls.size() - 1);
  }
  fail("unsupported operator{}: {}{}\n"
       "  help: docs/operators.md lists the supported ones",
       unsupported.size() > 1 ? "s" : "", names, notes);
}

} // namespace

std::string Call::label() const {
  return phrase("node {} ({})", quote(name), printable(type));
}

Program flatten(onnx::ModelProto &model) {
  Program program = Flattener(model).run();
  CallsByOperator unsupported;
  bindOperators(program.calls, unsupported);
  if (!unsupported.empty())
    refuse(unsupported);
  traceSequences(program);
  return program;
}

} // namespace fusec::importer
