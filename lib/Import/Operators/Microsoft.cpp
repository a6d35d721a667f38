// What ONNX Runtime's optimizer writes, as the ONNX operators that it fused.
#include "Matrices.h"
#include "Quantization.h"
#include "Reductions.h"

namespace fusec::importer {
namespace {

using AttributeList = SmallVector<Attributes::value_type>;

/// `x` plus the input `name`, if that is there.
Value plus(Node &n, Value x, StringRef name) {
  return n[name] ? n.apply({x, n.broadcastable(name, shapeOf(x))}, std::plus())
                 : x;
}

//===----------------------------------------------------------------------===//
// Products and activations
//===----------------------------------------------------------------------===//

Results fusedConv(Node &n) {
  Value y = plus(n, importAs(n, "Conv"), "Z");
  StringRef type =
      n.choice("activation", {"Identity", "Clip", "HardSigmoid", "HardSwish",
                              "LeakyRelu", "Relu", "Sigmoid", "Tanh"});
  SmallVector<StringRef> names;
  if (type == "Clip")
    names = {"min", "max"};
  else if (type == "HardSigmoid")
    names = {"alpha", "beta"};
  else if (type == "LeakyRelu")
    names = {"alpha"};
  n.ignore({"activation_params"});
  AttributeList attributes;
  if (!names.empty()) {
    std::vector<double> values = n.reals("activation_params");
    if (values.size() != names.size())
      fail("activation_params has {} values, but {} takes {}", values.size(),
           type, names.size());
    for (auto [name, value] : llvm::zip(names, values))
      attributes.emplace_back(name, value);
  }
  return delegate(n, type, y, attributes);
}

Results fusedGemm(Node &n) {
  StringRef type =
      n.choice("activation",
               {"Identity", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu",
                "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  AttributeList attributes;
  for (StringRef name :
       {"activation_alpha", "activation_beta", "activation_gamma"})
    if (n.has(name))
      attributes.emplace_back(name.split('_').second, n.real(name));
  return delegate(n, type, importAs(n, "Gemm"), attributes);
}

Results fusedMatMul(Node &n) {
  auto operand = [&](StringRef name, StringRef swaps, StringRef batchesFirst) {
    Integers order = axesFrom(0, n[name]);
    // From [rows, batches..., columns].
    if (n.flag(batchesFirst) && order.size() > 2)
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (n.flag(swaps) && order.size() > 1)
      std::swap(order.end()[-2], order.back());
    return n.transpose(n[name], order);
  };
  Value a = operand("A", "transA", "transBatchA");
  Value y = matrixProduct(n, a, operand("B", "transB", "transBatchB"));
  if (double alpha = n.real("alpha", 1); alpha != 1)
    y = n.apply({y, n.scalar(alpha, elementOf(y))}, std::multiplies());
  return n.convert(y, elementOf(a));
}

Results gelu(Node &n) { return delegate(n, "Gelu", plus(n, n["X"], "bias")); }

Results fastGelu(Node &n) {
  return delegate(n, "Gelu", plus(n, n["X"], "bias"),
                  {{"approximate", StringRef("tanh")}});
}

Results quickGelu(Node &n) {
  return delegate(n, "Swish", n["X"], {{"alpha", n.real("alpha", 1.702)}});
}

//===----------------------------------------------------------------------===//
// Normalizations
//===----------------------------------------------------------------------===//

Value normalize(Node &n, StringRef type, Value x) {
  return delegate(n, type, {x, realInput(n, "gamma"), realInput(n, "beta")},
                  {{"epsilon", n.real("epsilon", 1e-12)}})[0];
}

Results normalizeSum(Node &n, StringRef type) {
  if (n.isRead(1) || n.isRead(2))
    fail("the statistics that it saves for training are not supported");
  Value sum = plus(n, plus(n, n["input"], "bias"), "skip");
  return {normalize(n, type, sum), sum, sum, sum};
}

Results embedLayerNormalization(Node &n) {
  n.ignore({"mask_index_type"});
  n.requireRank("input_ids", 2, 2);
  if (bool(n["segment_ids"]) != bool(n["segment_embedding"]))
    fail("it needs both segment_ids and segment_embedding, or neither");
  Shape tokens = shapeOf(n["input_ids"]);
  auto lookUp = [&](const std::string &table, Value ids) {
    n.requireRank(table, 2, 2);
    return delegate(n, "Gather", {realInput(n, table), ids})[0];
  };
  Value places = n["position_ids"] ? n.broadcastable("position_ids", tokens)
                                   : positions(n, tokens[1]);
  Value words = lookUp("word_embedding", n["input_ids"]);
  Value sum =
      n.apply({words, lookUp("position_embedding", places)}, std::plus());
  if (n["segment_ids"])
    sum = n.apply(
        {sum, lookUp("segment_embedding", n.shaped("segment_ids", tokens))},
        std::plus());
  Value marks = n["mask"] ? n.shaped("mask", tokens)
                          : filled(n, tokens, 0, n.getI32Type());
  marks = n.apply({marks},
                  [&](Scalar m) { return equal(m, 1).to(n.getI32Type()); });
  return {normalize(n, "LayerNormalization", sum),
          n.reshape(sumOf(n, marks, 1), tokens[0]), sum};
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// Whether the input `mask` lets each query see each key, as bools that
/// broadcast to `scores`: [batch, heads, queries, keys].
Value visibleKeys(Node &n, ArrayRef<Dim> scores) {
  n.requireRank("mask", 1, 3);
  Value mask = n["mask"];
  Dim batch = scores[0], keys = scores[3];
  if (rankOf(mask) > 1) {
    mask = rankOf(mask) == 2
               ? withUnitAxis(n, n.broadcastable("mask", {batch, keys}), 1)
               : n.broadcastable("mask", {batch, scores[2], keys});
    return n.apply({withUnitAxis(n, mask, 1)}, [](Scalar m) { return m > 0; });
  }
  // Where each sequence ends. Then may follow where each starts, or else
  // 2 * batch + 2 offsets that say nothing new.
  Dim count = shapeOf(mask)[0];
  Dim fits = (count - batch) * (count - 2 * batch) * (count - 3 * batch - 2);
  n.requireEqual(fits, 0, "the mask {} does not suit a batch of {}", mask,
                 batch);
  auto part = [&](Dim first) {
    Value values = paddedAlong(n, mask, 0, first, batch);
    return alongAxis(n, n.convert(values, n.getI64Type()), 0, 4);
  };
  return n.apply({positions(n, keys), part(0), part(batch)},
                 [&](Scalar key, Scalar end, Scalar start) {
                   Scalar hasStart = equal(n.extent(count - 2 * batch), 0);
                   return (key < end) & (key >= select(hasStart, start, 0));
                 });
}

Value headsOf(Node &n, Value x) {
  return unpackHeads(n, x, positiveInteger(n, "num_heads"));
}

/// `q` has its heads packed, as the first result has. The other two results are
/// all keys and values, past and new.
Results attend(Node &n, Value q, Value k, Value v, Value pastKeys,
               Value pastValues) {
  Dim past = pastKeys ? shapeOf(pastKeys)[2] : 0;
  Dim queries = shapeOf(q)[1], keys = past + shapeOf(k)[2];
  Shape scores = {shapeOf(q)[0], shapeOf(k)[1], queries, keys};
  Value bias;
  auto addBias = [&](Value more) {
    // ONNX's Attention would hide the keys past the end of a short one.
    more = n.raiseRank(n.widened(more), 4);
    more = n.broadcast(more, join({extentsOf(more, 0, 3), keys}));
    bias = bias ? n.apply({bias, more}, std::plus()) : more;
  };
  auto penalize = [&](Value visible, double penalty) {
    addBias(n.apply({visible, n.scalar(penalty, widen(elementOf(q)))},
                    [](Scalar sees, Scalar p) { return select(sees, 0, p); }));
  };
  if (n["attention_bias"])
    addBias(n.broadcastable("attention_bias", scores));
  double penalty = n.real("mask_filter_value", -10000);
  // A mask of one column treats all keys alike.
  if (n["mask"] && (rankOf(n["mask"]) != 2 || shapeOf(n["mask"])[1] != 1))
    penalize(visibleKeys(n, scores), penalty);
  // Unlike in ONNX's Attention, the last query sees all keys.
  auto isEarlier = [&] {
    return (n.index(1) <= n.index(0) + n.extent(past)) |
           equal(n.index(0), n.extent(queries - 1));
  };
  if (n.flag("unidirectional"))
    penalize(n.generate({queries, keys}, isEarlier), -INFINITY);

  AttributeList attributes = {{"q_num_heads", positiveInteger(n, "num_heads")}};
  if (double scale = n.real("scale", 0); scale != 0)
    attributes.emplace_back("scale", scale);
  Results results = delegate(n, "Attention",
                             {q, k, v, bias, pastKeys, pastValues}, attributes);
  results.truncate(3);
  return results;
}

/// `project` multiplies the input by the weights.
Results attention(Node &n, function_ref<Value()> project) {
  n.ignore({"rotary_embedding_dim"});
  for (StringRef name : {"do_rotary", "past_present_share_buffer"})
    if (n.flag(name))
      fail("{} is not supported", name);
  n.requireRank("input", 3, 3);
  n.requireRank("weights", 2, 2);
  Dim total = shapeOf(n["weights"])[1];
  Shape sizes = n.has("qkv_hidden_sizes")
                    ? n.dims("qkv_hidden_sizes")
                    : Shape(3, divideEvenly(n, n["weights"], 1, 3));
  constexpr StringRef Message = "qkv_hidden_sizes {} must divide {} in three";
  if (sizes.size() != 3)
    fail(Message, sizes, total);
  for (Dim size : sizes)
    n.requireAtMost(1, size, Message, sizes, total);
  n.requireEqual(sizes[0] + sizes[1] + sizes[2], total, Message, sizes, total);
  Value all = plus(n, project(), "bias");
  allowRounding(all);
  Value q = sliceAlong(n, all, 2, 0, sizes[0]);
  Value k = headsOf(n, sliceAlong(n, all, 2, sizes[0], sizes[1]));
  Value v = headsOf(n, sliceAlong(n, all, 2, total - sizes[2], sizes[2]));
  if (n["past"]) {
    n.requireRank("past", 5, 5);
    n.shaped("past", join({Dim(2), extentsOf(n["past"], 1)}));
  }
  auto past = [&](int64_t index) {
    return n["past"] ? itemAlong(n, n["past"], 0, index) : Value();
  };
  Results results = attend(n, q, k, v, past(0), past(1));
  if (!n.isRead(1))
    return results[0];
  return {results[0],
          delegate(n, "Concat",
                   {n.raiseRank(results[1], 5), n.raiseRank(results[2], 5)},
                   {{"axis", int64_t(0)}})[0]};
}

Results floatAttention(Node &n) {
  return attention(
      n, [&] { return delegate(n, "MatMul", {n["input"], n["weights"]})[0]; });
}

Results quantizedAttention(Node &n) {
  return attention(n, [&] {
    Quantized x = perTensor(n, "input", "input_scale", "input_zero_point");
    Quantized w =
        byColumns(n, n["weights"], "weight_scale", "weight_zero_point");
    return n.convert(realProduct(n, x, w), elementOf(n["bias"]));
  });
}

Results multiHeadAttention(Node &n) {
  for (StringRef name : {"past_sequence_length", "cache_indirection"})
    if (n[name])
      fail("{} is not supported", name);
  if (!n["key"] || !n["value"])
    fail("keys and values that are packed together are not supported");
  n.requireRank("query", 3, 3);
  n.requireRank("key", 3, 4);
  n.requireRank("value", rankOf(n["key"]), rankOf(n["key"]));
  if (n["past_key"])
    n.requireRank("past_key", 4, 4);
  Dim start;
  auto biased = [&](Value x) {
    if (!n["bias"])
      return x;
    n.requireRank("bias", 1, 1);
    Dim size = shapeOf(x)[2], first = std::exchange(start, start + size);
    n.requireAtMost(start, shapeOf(n["bias"])[0], "bias {} is too short",
                    n["bias"]);
    return n.apply({x, sliceAlong(n, n["bias"], 0, first, size)}, std::plus());
  };
  // Those that come as heads are from a cache, and have their bias.
  auto heads = [&](Value x) {
    return rankOf(x) == 4 ? x : headsOf(n, biased(x));
  };
  Value q = biased(n["query"]), k = heads(n["key"]), v = heads(n["value"]);
  return attend(n, q, k, v, n["past_key"], n["past_value"]);
}

constexpr Operator Table[] = {
    {"SimplifiedLayerNormalization", "float X, float scale",
     [](Node &n) { return Results(importAs(n, "RMSNormalization")); }},
    {"com.microsoft.Attention",
     "float input weights bias?, integer mask?, float past?, "
     "float attention_bias?, integer past_sequence_length?",
     floatAttention},
    {"com.microsoft.BiasGelu", "float X bias", gelu},
    {"com.microsoft.EmbedLayerNormalization",
     "integer input_ids segment_ids?, float word_embedding position_embedding "
     "segment_embedding? gamma beta, integer mask? position_ids?",
     embedLayerNormalization},
    {"com.microsoft.FastGelu", "float X bias?", fastGelu},
    {"com.microsoft.FusedConv", "float X W B? Z?", fusedConv},
    {"com.microsoft.FusedGemm", "float A B C?", fusedGemm},
    {"com.microsoft.FusedMatMul", "float A B", fusedMatMul},
    {"com.microsoft.Gelu", "float X", gelu},
    {"com.microsoft.MultiHeadAttention",
     "float query key? value? bias?, integer mask?, "
     "float attention_bias? past_key? past_value?, "
     "integer past_sequence_length? cache_indirection?",
     multiHeadAttention},
    {"com.microsoft.QAttention",
     "8-bit input, 8-bit weights, float bias input_scale weight_scale, "
     "integer mask?, 8-bit input_zero_point?, 8-bit weight_zero_point?, "
     "float past?",
     quantizedAttention},
    {"com.microsoft.QEmbedLayerNormalization",
     "integer input_ids segment_ids?, 8-bit word_embedding position_embedding "
     "segment_embedding? gamma beta, integer mask?, float word_embedding_scale "
     "position_embedding_scale segment_embedding_scale? gamma_scale "
     "beta_scale, "
     "8-bit word_embedding_zero_point position_embedding_zero_point "
     "segment_embedding_zero_point? gamma_zero_point beta_zero_point",
     embedLayerNormalization},
    {"com.microsoft.QuickGelu", "float X", quickGelu},
    {"com.microsoft.SkipLayerNormalization",
     "float input skip gamma beta? bias?",
     [](Node &n) { return normalizeSum(n, "LayerNormalization"); }},
    {"com.microsoft.SkipSimplifiedLayerNormalization",
     "float input skip gamma bias?",
     [](Node &n) { return normalizeSum(n, "RMSNormalization"); }},
};

} // namespace

ArrayRef<Operator> microsoftOperators() { return Table; }

} // namespace fusec::importer
