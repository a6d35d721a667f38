// Losses over [N, classes, others...], with labels of [N, others...].
#include "Reductions.h"

namespace fusec::importer {
namespace {

/// -weight[label] * logs[label], and its sum or its weighted mean. The node's
/// inputs are the scores, the labels and the classes' weights.
Value likelihoodLoss(Node &n, Value logs, StringRef labelsName,
                     StringRef weightsName) {
  Shape shape = shapeOf(logs);
  Dim classes = std::exchange(shape[1], 1);
  Shape samples = join({shape[0], extentsOf(logs, 2)});
  Value labels = n.reshape(
      n.convert(n.shaped(labelsName, samples), n.getI64Type()), shape);
  Value counts = filled(n, shape, 1, n.getI1Type());
  if (n.has("ignore_index")) {
    counts = n.apply({labels}, [&](Scalar label) {
      return unequal(label, n.extent(n.integer("ignore_index")));
    });
    labels = n.apply({labels, counts}, [](Scalar label, Scalar isCounted) {
      return select(isCounted, label, 0);
    });
  }
  Value weights = n.scalar(1, elementOf(logs));
  if (n[weightsName])
    weights = n.gather(
        n.convert(n.shaped(weightsName, classes), elementOf(logs)), labels, 0);
  weights = n.apply({weights, counts}, [](Scalar weight, Scalar isCounted) {
    return select(isCounted, weight, 0);
  });
  Value loss = n.apply({gatherElements(n, logs, labels, 1), weights, counts},
                       [](Scalar x, Scalar weight, Scalar isCounted) {
                         return select(isCounted, -x * weight, 0);
                       });

  StringRef reduction = n.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none")
    loss = sumOf(n, loss, axesFrom(0, loss));
  if (reduction == "mean")
    loss = n.apply({loss, sumOf(n, weights, axesFrom(0, weights))},
                   std::divides());
  return n.convert(n.reshape(loss, reduction == "none" ? samples : Shape()),
                   elementOf(n.inputs()[0]));
}

Results negativeLogLikelihood(Node &n) {
  n.requireRank("input", 2);
  return likelihoodLoss(n, n.widened(n["input"]), "target", "weight");
}

Results softmaxCrossEntropy(Node &n) {
  n.requireRank("scores", 2);
  Value scores = n.widened(n["scores"]);
  Value logs = logSoftmaxOf(n, scores, 1, elementOf(scores));
  return {likelihoodLoss(n, logs, "labels", "weights"),
          n.convert(logs, elementOf(n["scores"]))};
}

constexpr Operator Table[] = {
    {"NegativeLogLikelihoodLoss", "float input, integer target, float weight?",
     negativeLogLikelihood},
    {"SoftmaxCrossEntropyLoss", "float scores, integer labels, float weights?",
     softmaxCrossEntropy},
};

} // namespace

ArrayRef<Operator> lossOperators() { return Table; }

} // namespace fusec::importer
