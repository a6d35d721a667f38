// Changes a model field by field. Most changes of its bytes would only stop
// the parser.
#include "onnx-ml.pb.h"

#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

namespace {

using namespace onnx; // NOLINT(google-build-using-namespace)

template <typename T> using List = google::protobuf::RepeatedPtrField<T>;
using Integers = google::protobuf::RepeatedField<int64_t>;

class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  void mutate(ModelProto &model) {
    for (const NodeProto &node : model.graph().node())
      if (node.ByteSizeLong() < 1000)
        examples[node.op_type() + char(below(8))] = node;
    if (oneIn(15) && !model.opset_import().empty())
      pick(*model.mutable_opset_import()).set_version(1 + below(26));
    else if (oneIn(2) && !model.functions().empty())
      mutate(*pick(*model.mutable_functions()).mutable_node());
    else
      mutate(*model.mutable_graph());
  }

  int below(size_t bound) { return int(random() % bound); }
  bool oneIn(int count) { return below(count) == 0; }

private:
  template <typename Items>
  auto pick(Items &items) -> decltype(*items.begin()) {
    return *std::next(items.begin(), below(std::size(items)));
  }

  int64_t integer(int64_t old) {
    constexpr std::array<int64_t, 8> Extremes = {
        INT64_MIN, INT64_MAX, -INT64_MAX, INT32_MIN,
        INT32_MAX, 1 << 16,   1LL << 32,  1LL << 62};
    return oneIn(4)   ? pick(Extremes)
           : oneIn(3) ? int64_t(uint64_t(old) + below(3) - 1)
                      : below(10) - 3;
  }

  float real() {
    constexpr std::array<float, 10> Values = {0,     -1,   0.5,  1.7,      3,
                                              1e-30, 1e10, 1e30, INFINITY, NAN};
    return pick(Values);
  }

  /// Makes the list shorter or longer, or else returns an item to change.
  template <typename Items> auto *reshape(Items &items) {
    if (!items.empty() && oneIn(6))
      items.erase(items.begin() + below(items.size()));
    if (items.empty() && oneIn(2))
      return decltype(items.Add())(nullptr);
    if (!items.empty() && !oneIn(6))
      return oneIn(6) ? nullptr : &pick(items);
    auto *added = items.Add();
    *added = items.size() > 1 ? items[0] : std::decay_t<decltype(*added)>();
    return added;
  }

  void mutate(Integers &values) {
    if (int64_t *value = reshape(values))
      *value = integer(*value);
  }

  void mutate(GraphProto &graph) {
    for (const ValueInfoProto &input : graph.input())
      names.push_back(input.name());
    for (const TensorProto &tensor : graph.initializer())
      names.push_back(tensor.name());
    int choice = below(20);
    if (choice < 5 && !graph.input().empty())
      mutate(
          *pick(*graph.mutable_input()).mutable_type()->mutable_tensor_type());
    else if (choice < 10 && !graph.initializer().empty())
      mutate(pick(*graph.mutable_initializer()));
    else if (choice == 10 && !graph.sparse_initializer().empty())
      mutate(pick(*graph.mutable_sparse_initializer()));
    else if (choice == 11 && !graph.output().empty() && !examples.empty())
      append(graph);
    else if (choice == 12)
      rewire(*graph.mutable_output(), *graph.mutable_input());
    else
      mutate(*graph.mutable_node());
  }

  void rewire(List<ValueInfoProto> &outputs, List<ValueInfoProto> &inputs) {
    if (ValueInfoProto *value = reshape(oneIn(2) ? outputs : inputs))
      value->set_name(pick(names));
  }

  /// Feeds an output to a node from another model.
  void append(GraphProto &graph) {
    NodeProto &node = *graph.add_node() = pick(examples).second;
    ValueInfoProto &output = pick(*graph.mutable_output());
    for (std::string &input : *node.mutable_input())
      input =
          &input == &node.input(0) || oneIn(2) ? output.name() : pick(names);
    for (std::string &result : *node.mutable_output())
      output.set_name(result = "t" + std::to_string(random()));
  }

  void mutate(List<NodeProto> &nodes) {
    if (nodes.empty())
      return;
    for (const NodeProto &node : nodes)
      names.insert(names.end(), node.output().begin(), node.output().end());
    NodeProto &node = pick(nodes);
    auto sameType = examples.lower_bound(node.op_type() + char(below(8)));
    int choice = below(10);
    if (choice < 2) {
      if (std::string *name = reshape(oneIn(4) ? *node.mutable_output()
                                               : *node.mutable_input()))
        *name = pick(names);
    } else if (choice == 2 && !examples.empty()) {
      node.set_op_type(pick(examples).second.op_type());
    } else if (choice == 3 && sameType != examples.end() &&
               !sameType->second.attribute().empty()) {
      *node.add_attribute() = pick(sameType->second.attribute());
      node.mutable_attribute()->SwapElements(0, node.attribute_size() - 1);
    } else if (AttributeProto *attribute = reshape(*node.mutable_attribute())) {
      mutate(*attribute);
    }
  }

  void mutate(AttributeProto &attribute) {
    switch (oneIn(20) ? AttributeProto::UNDEFINED : attribute.type()) {
    case AttributeProto::INT:
      return attribute.set_i(integer(attribute.i()));
    case AttributeProto::INTS:
      return mutate(*attribute.mutable_ints());
    case AttributeProto::FLOAT:
      return attribute.set_f(real());
    case AttributeProto::FLOATS:
      if (float *value = reshape(*attribute.mutable_floats()))
        *value = real();
      return;
    case AttributeProto::STRING:
      return mutate(*attribute.mutable_s(), /*keepSize=*/false);
    case AttributeProto::STRINGS:
      reshape(*attribute.mutable_strings());
      return;
    case AttributeProto::TENSOR:
      return mutate(*attribute.mutable_t());
    case AttributeProto::SPARSE_TENSOR:
      return mutate(*attribute.mutable_sparse_tensor());
    case AttributeProto::GRAPH:
      return mutate(*attribute.mutable_g());
    default:
      return attribute.set_type(AttributeProto::AttributeType(below(13)));
    }
  }

  void mutate(std::string &bytes, bool keepSize) {
    size_t size = bytes.size(), most = keepSize ? size : size + 4;
    bytes.resize(most);
    if (most)
      size = LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()), size,
                              most);
    bytes.resize(keepSize ? most : size);
  }

  void mutate(TypeProto::Tensor &type) {
    if (oneIn(6))
      return type.set_elem_type(1 + below(16));
    auto *dim = reshape(*type.mutable_shape()->mutable_dim());
    if (dim && oneIn(3))
      dim->set_dim_param(oneIn(2) ? "A" : "B");
    else if (dim)
      dim->set_dim_value(integer(dim->dim_value()));
  }

  void mutate(SparseTensorProto &tensor) {
    if (oneIn(3))
      return mutate(*tensor.mutable_dims());
    mutate(oneIn(2) ? *tensor.mutable_values() : *tensor.mutable_indices());
  }

  void mutate(TensorProto &tensor) {
    std::string &data = *tensor.mutable_raw_data();
    auto overwrite = [&](auto value) {
      if (data.size() >= sizeof value)
        std::memcpy(&data[below(data.size() / sizeof value) * sizeof value],
                    &value, sizeof value);
    };
    if (!tensor.external_data().empty() && oneIn(2))
      pick(*tensor.mutable_external_data())
          .set_value(std::to_string(integer(0)));
    else if (oneIn(10))
      tensor.set_data_type(below(18));
    else if (oneIn(3))
      resize(tensor);
    else if (tensor.data_type() == TensorProto::INT64)
      overwrite(integer(0));
    else if (tensor.data_type() == TensorProto::FLOAT)
      overwrite(real());
    else
      mutate(data, /*keepSize=*/true);
  }

  /// Keeps the data as long as the shape needs, where that is not much.
  void resize(TensorProto &tensor) {
    auto count = [&] {
      double product = 1;
      for (int64_t extent : tensor.dims())
        product *= double(extent);
      return product;
    };
    double width = double(tensor.raw_data().size()) / std::max(count(), 1.0);
    mutate(*tensor.mutable_dims());
    if (double bytes = width * count(); bytes >= 0 && bytes < 1 << 14)
      tensor.mutable_raw_data()->resize(size_t(bytes));
  }

  /// A few nodes of each operator, from the models that were seen so far.
  static inline std::map<std::string, NodeProto> examples;
  std::vector<std::string> names{""};
  std::mt19937 random;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  Mutator mutator(seed);
  ModelProto model;
  if (mutator.oneIn(20) || !model.ParseFromArray(data, int(size)))
    return LLVMFuzzerMutate(data, size, maxSize);
  do
    mutator.mutate(model);
  while (mutator.oneIn(3));
  return model.SerializeToArray(data, int(maxSize)) ? model.ByteSizeLong()
                                                    : size;
}
