// Attention and rotary embeddings. Heads are [batch, heads, sequence, size].
#include "Reductions.h"

namespace fusec::importer {
namespace {

/// The input `name` as heads. With three axes, `count` says how many it packs.
Value splitHeads(Node &n, StringRef name, StringRef count) {
  n.requireRank(name, 3, 4);
  n.ignore({count});
  Value x = n[name];
  return rankOf(x) == 4 ? x : unpackHeads(n, x, positiveInteger(n, count));
}

/// Packs the heads again if they came that way in `original`.
Value joinHeads(Node &n, Value heads, Value original) {
  if (rankOf(original) == 4)
    return heads;
  Shape s = shapeOf(heads);
  return n.reshape(n.transpose(heads, {0, 2, 1, 3}), {s[0], s[2], s[1] * s[3]});
}

/// `heads`, which must have `shape`, and so spelled.
Value requireShape(Node &n, StringRef name, Value heads, ArrayRef<Dim> shape) {
  for (auto [own, wanted] : llvm::zip(shapeOf(heads), shape))
    n.requireEqual(own, wanted, "the heads of '{}' are {}, which is not {}",
                   name, heads, shape);
  return ArrayRef(shapeOf(heads)) == shape ? heads : n.reshape(heads, shape);
}

/// Puts the input `past`, if it is there, before `heads`.
Value withPast(Node &n, StringRef past, Value heads) {
  if (!n[past])
    return heads;
  n.requireRank(past, 4, 4);
  requireSameType(n, past, heads);
  Shape shape = shapeOf(heads);
  shape[2] = shapeOf(n["past_key"])[2];
  return n.concat({requireShape(n, past, n[past], shape), heads}, 2);
}

/// The heads of the queries, in the groups that share their keys. Products and
/// scores are [batch, groups, members, queries, ...]. Single queries trade
/// places with the members, which then are the rows of one product.
class Grouping {
public:
  Grouping(Node &n, Value queries, Dim groups)
      : n(n), shape(shapeOf(queries)), groups(groups) {
    if (groups != shape[1]) {
      n.requireAtMost(1, groups, "the keys have no heads");
      members = divideEvenly(n, queries, 1, groups);
    }
  }

  /// Of something that broadcasts to [batch, heads, queries, ...].
  Value split(Value x) const {
    Shape own = shapeOf(x = n.raiseRank(x, 4));
    if (members == 1)
      return x;
    bool hasHeads = own[1] != 1;
    own[1] = hasHeads ? groups : 1;
    own.insert(own.begin() + 2, hasHeads ? members : 1);
    if (shape[2] == 1)
      own.erase(own.begin() + 3);
    return n.reshape(x, own);
  }
  Value join(Value x) const {
    return members == 1 ? x : n.reshape(x, scoresOf(shapeOf(x).back()));
  }
  /// `rows`, which are split, times the keys or the values.
  Value multiply(Value rows, Value shared) const {
    return n.contract(rows,
                      rankOf(rows) > 4 ? withUnitAxis(n, shared, 2) : shared);
  }

  Shape scoresOf(Dim keys) const {
    return {shape[0], shape[1], shape[2], keys};
  }
  /// In a map of `scores`.
  Scalar query(Value scores) const {
    return shape[2] == 1 ? n.extent(0) : n.index(rankOf(scores) - 2);
  }

private:
  Node &n;
  Shape shape;
  Dim groups, members = 1;
};

Value addMask(Node &n, const Grouping &heads, Value scores) {
  Value mask = n["attn_mask"];
  Shape shape = heads.scoresOf(shapeOf(scores).back()), covered = shape;
  if (n.opset() >= 24 && rankOf(mask) > 0) {
    covered.back() = shapeOf(mask).back();
    n.requireAtMost(covered.back(), shape.back(),
                    "attn_mask {} is longer than the {} keys", mask,
                    shape.back());
  }
  mask = heads.split(n.broadcastable("attn_mask", covered));
  bool isBool = elementOf(mask).isInteger(1);
  if (!isBool)
    mask = n.convert(mask, elementOf(scores));
  if (covered != shape)
    mask = paddedAlong(n, mask, rankOf(mask) - 1, 0, shape.back(),
                       isBool ? 0 : -INFINITY);
  return n.apply({scores, mask}, [&](Scalar score, Scalar m) {
    return isBool ? select(m, score, -INFINITY) : score + m;
  });
}

/// How many keys a query sees on one side of its own position, unless all.
std::optional<int64_t> windowOf(Node &n, StringRef side) {
  int64_t size = n.integer(side, -1);
  if (size < -1)
    fail("{} is {}, but must be at least -1", side, size);
  return size < 0 ? std::nullopt : std::optional(size);
}

/// Hides from each query the keys that the node's masks rule out.
Value applyMasks(Node &n, const Grouping &heads, Value scores, Dim pastLength) {
  if (n["attn_mask"])
    scores = addMask(n, heads, scores);
  std::optional<int64_t> left = windowOf(n, "left_window_size");
  std::optional<int64_t> right = windowOf(n, "right_window_size");
  if (n.flag("is_causal"))
    right = 0;
  Shape shape = heads.scoresOf(shapeOf(scores).back());
  int64_t rank = rankOf(scores);
  SmallVector<Value> inputs = {scores};
  if (n["nonpad_kv_seqlen"])
    inputs.push_back(
        alongAxis(n, n.shaped("nonpad_kv_seqlen", shape[0]), 0, rank));
  else if (!left && !right)
    return scores;
  return n.applyToAll(inputs, [&](ArrayRef<Scalar> x) {
    Scalar score = x[0], key = n.index(rank - 1), first = n.extent(pastLength);
    auto keep = [&](Scalar isSeen) {
      score = select(isSeen, score, -INFINITY);
    };
    if (x.size() > 1) {
      Scalar length = x[1].to(key.type());
      keep(key < length);
      // The queries are the last tokens of the cache.
      if (!n["past_key"])
        first = length - n.extent(shape[2]);
    }
    Scalar ahead = key - heads.query(scores) - first;
    if (left)
      keep(ahead >= n.extent(-*left));
    if (right)
      keep(ahead <= n.extent(*right));
    return score;
  });
}

Results attention(Node &n) {
  Value q = splitHeads(n, "Q", "q_num_heads");
  Value k = splitHeads(n, "K", "kv_num_heads");
  Value v = splitHeads(n, "V", "kv_num_heads");
  if (bool(n["past_key"]) != bool(n["past_value"]))
    fail("it needs both past_key and past_value, or neither");
  Dim batch = shapeOf(q)[0], size = shapeOf(q)[3];
  Dim groups = shapeOf(k)[1], fresh = shapeOf(k)[2];
  k = withPast(n, "past_key",
               requireShape(n, "K", k, {batch, groups, fresh, size}));
  v = withPast(n, "past_value",
               requireShape(n, "V", v, {batch, groups, fresh, shapeOf(v)[3]}));

  // `softmax_precision` can raise the precision, but doesn't lower it.
  Type element = elementOf(q), real = widen(element);
  if (n.type("softmax_precision", real).isF64())
    real = n.getF64Type();
  Value keys = n.transpose(n.convert(k, real), {0, 1, 3, 2});
  Grouping heads(n, q, groups);
  Value scores = n.apply(
      {heads.multiply(heads.split(n.convert(q, real)), keys)}, [&](Scalar dot) {
        return dot * (n.has("scale") ? n.real("scale")
                                     : 1 / sqrt(n.extent(size).to(real)));
      });
  Value capped = scores;
  if (double cap = n.real("softcap", 0); cap > 0)
    capped = n.apply({scores}, [&](Scalar x) { return tanh(x / cap) * cap; });
  Value masked = applyMasks(n, heads, capped, shapeOf(k)[2] - fresh);
  int64_t last = rankOf(scores) - 1;
  Value weights = softmaxOf(n, masked, last, real);
  // A query that sees no key gives zeros.
  if (masked != capped)
    weights =
        n.apply({weights, maxOf(n, masked, last)}, [](Scalar w, Scalar peak) {
          return select(equal(peak, -INFINITY), 0, w);
        });
  // The standard gives them the type of the values that they multiply.
  allowRounding(weights);
  Value y = heads.join(
      n.convert(heads.multiply(weights, n.convert(v, real)), element));

  std::array stages = {scores, capped, masked, weights};
  int64_t shown = n.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    fail("qk_matmul_output_mode is {}, but must be from 0 to 3", shown);
  return {joinHeads(n, y, n["Q"]), k, v,
          heads.join(n.convert(stages[shown], element))};
}

/// The cosines or sines for `heads`, as [batch, 1, sequence, pairs].
Value anglesOf(Node &n, StringRef cache, Value heads, Dim pairs) {
  Shape tokens = {shapeOf(heads)[0], shapeOf(heads)[2]};
  if (!n["position_ids"]) {
    n.requireRank(cache, 3, 3);
    n.shaped(cache, join({extentsOf(n[cache], 0, 2), pairs}));
    return withUnitAxis(n, n.broadcastable(cache, join({tokens, pairs})), 1);
  }
  n.requireRank(cache, 2, 2);
  n.requireRank("position_ids", 2, 2);
  Value table = n.shaped(cache, {shapeOf(n[cache])[0], pairs});
  Value ids =
      n.convert(n.broadcastable("position_ids", tokens), n.getI64Type());
  return withUnitAxis(n, n.gather(table, ids, 0), 1);
}

/// Turns each pair (a, b) to (a cos - b sin, a sin + b cos).
Results rotaryEmbedding(Node &n) {
  Value x = splitHeads(n, "X", "num_heads");
  Dim size = shapeOf(x)[3], turned = size;
  if (n.integer("rotary_embedding_dim", 0) != 0)
    turned = positiveInteger(n, "rotary_embedding_dim");
  Dim pairs = floorDiv(turned, 2);
  n.requireEqual(turned, 2 * pairs, "{} elements don't form pairs", turned);
  n.requireAtMost(turned, size, "the heads {} have fewer than {} elements", x,
                  turned);
  bool interleaves = n.flag("interleaved");
  Value a = sliceAlong(n, x, 3, 0, pairs, interleaves ? 2 : 1);
  Value b = interleaves ? sliceAlong(n, x, 3, 1, pairs, 2)
                        : sliceAlong(n, x, 3, pairs, pairs);
  Value cosines = anglesOf(n, "cos_cache", x, pairs);
  Value sines = anglesOf(n, "sin_cache", x, pairs);
  auto mix = [&](Value own, Value other, double sign) {
    Value y = n.apply({own, other, cosines, sines},
                      [&](Scalar u, Scalar v, Scalar c, Scalar s) {
                        Scalar cross = v.widened() * s.widened() * sign;
                        return (u.widened() * c.widened() + cross).to(u.type());
                      });
    return n.reshape(y, shapeOf(own));
  };
  SmallVector<Value> parts = {mix(a, b, -1), mix(b, a, 1)};
  if (interleaves) {
    Value woven = n.concat(
        {withUnitAxis(n, parts[0], 4), withUnitAxis(n, parts[1], 4)}, 4);
    parts = {n.reshape(woven, join({extentsOf(x, 0, 3), 2 * pairs}))};
  }
  if (size != turned)
    parts.push_back(sliceAlong(n, x, 3, turned, size - turned));
  Value y = n.concat(parts, 3);
  return joinHeads(n, shapeOf(y) == shapeOf(x) ? y : n.reshape(y, shapeOf(x)),
                   n["X"]);
}

constexpr Operator Table[] = {
    {"Attention",
     "float Q K, float V, any attn_mask?, float past_key?, float past_value?, "
     "integer nonpad_kv_seqlen?",
     attention},
    {"RotaryEmbedding", "float X cos_cache sin_cache, integer position_ids?",
     rotaryEmbedding},
};

} // namespace

ArrayRef<Operator> attentionOperators() { return Table; }

} // namespace fusec::importer
