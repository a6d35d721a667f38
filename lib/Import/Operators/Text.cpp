// TfIdfVectorizer, for tokens that are integers.
#include "Reductions.h"

namespace fusec::importer {
namespace {

/// [rows, grams]: how often each of `grams` occurs in each row of `tokens`,
/// with up to `skips` tokens between its neighbours.
Value occurrences(Node &n, Value tokens, Value grams, int64_t skips) {
  Dim width = shapeOf(tokens)[1], length = shapeOf(grams)[1];
  // Over [rows, strides, starts, grams, length].
  Shape shape = {n.guards().min(skips + 1, n.guards().max(width, 1)), width, 1,
                 length};
  auto place = [&](int64_t first) {
    return n.index(first + 1) + (n.index(first) + 1) * n.index(first + 3);
  };
  Value places =
      n.generate(shape, [&] { return minimum(place(0), n.extent(width - 1)); });
  Value matches = n.apply(
      {n.gather(tokens, places, 1), grams}, [&](Scalar token, Scalar wanted) {
        Scalar isInside = place(1) < n.extent(width);
        return (isInside & equal(token, wanted)).to(n.getI8Type());
      });
  Value found = n.convert(n.reduce(Combiner::Min, matches, 4), n.getF32Type());
  return n.reshape(sumOf(n, found, {1, 2}),
                   {shapeOf(tokens)[0], shapeOf(grams)[0]});
}

/// [rows, all grams], in the order of the pool.
Value countGrams(Node &n, Value tokens) {
  int64_t shortest = positiveInteger(n, "min_gram_length");
  int64_t longest = positiveInteger(n, "max_gram_length");
  int64_t skips = n.integer("max_skip_count");
  if (skips < 0 || skips > MaxAttribute)
    fail("max_skip_count is {}, but must be from 0 to {}", skips, MaxAttribute);
  Integers starts = n.integers("ngram_counts");
  starts.push_back(std::ssize(n.integers("pool_int64s")));
  Value pool = n.convert(n.constant(n.tensor("pool_int64s")), n.getI64Type());
  pool = n.reshape(pool, {starts.back()});
  if (starts[0] != 0 || starts.back() == 0 || !llvm::is_sorted(starts))
    fail("ngram_counts {} must rise from 0 to at most the pool's size",
         n.integers("ngram_counts"));

  SmallVector<Value> counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    Value grams = sliceAlong(n, pool, 0, starts[length - 1],
                             starts[length] - starts[length - 1]);
    Dim count = divideEvenly(n, grams, 0, length);
    if (count == 0)
      continue;
    counts.push_back(
        length < shortest || length > longest
            ? filled(n, {shapeOf(tokens)[0], count}, 0, n.getF32Type())
            : occurrences(n, tokens, n.reshape(grams, {count, length}),
                          length == 1 ? 0 : skips));
  }
  return n.concat(counts, 1);
}

Results tfIdfVectorizer(Node &n) {
  if (n.has("pool_strings"))
    fail("the element type string is not supported");
  n.requireRank("X", 1, 2);
  Value x = n.convert(n["X"], n.getI64Type());
  Value counts = countGrams(n, n.raiseRank(x, 2));
  Dim rows = shapeOf(counts)[0], grams = shapeOf(counts)[1];
  auto perGram = [&](StringRef name, Type element) {
    HostTensor values = n.tensor(name);
    if (values.size() != grams)
      fail("{} has {} values for {} n-grams", name, values.size(), grams);
    return n.reshape(n.convert(n.constant(values), element), {1, grams});
  };
  Value places = perGram("ngram_indexes", n.getI64Type());
  auto [low, high] = std::ranges::minmax(n.integers("ngram_indexes"));
  if (low < 0 || high > MaxTensorBytes)
    fail("ngram_indexes holds {}, which is out of range", low < 0 ? low : high);

  StringRef mode = n.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF")
    counts = n.apply({counts}, [](Scalar count) { return minimum(count, 1); });
  if (n.has("weights") && mode != "TF")
    counts = n.apply({counts, perGram("weights", n.getF32Type())},
                     std::multiplies());
  Value y =
      n.scatter(Combiner::Add, filled(n, {rows, high + 1}, 0, n.getF32Type()),
                places, counts, 1);
  return n.reshape(y, join({extentsOf(x, 0, rankOf(x) - 1), Dim(high + 1)}));
}

constexpr Operator Table[] = {
    {"TfIdfVectorizer", "integer X", tfIdfVectorizer},
};

} // namespace

ArrayRef<Operator> textOperators() { return Table; }

} // namespace fusec::importer
