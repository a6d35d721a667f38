#include "Explain.h"

#include "Text.h"

#include "llvm/ADT/UniqueVector.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

namespace fusec {
namespace {

/// Goes on in indented lines: after a comma if it can, or else at a space.
std::string wrap(const std::string &text, bool startsIndented = false) {
  const std::string indent(8, ' ');
  std::string lines, line = (startsIndented ? indent : "") + toLine(text);
  while (line.size() > Columns) {
    size_t end = clip(line, Columns, "").size();
    for (StringRef gap : {" ", ", "})
      if (size_t at = line.rfind(gap, Columns + 1 - gap.size());
          at != line.npos && at > Columns / 4)
        end = at + gap.size() - 1;
    lines += line.substr(0, end) + '\n';
    line.replace(0, line.find_first_not_of(' ', end), indent);
  }
  return lines + line;
}

/// `in /a/: Conv 'b/Conv', Relu 'Relu'`, for nodes whose names are paths.
std::string listByPath(const KernelReport &kernel) {
  StringRef path =
      kernel.nodes.size() > 1 ? StringRef(kernel.nodes[0].name) : "";
  for (const auto &[type, name] : kernel.nodes)
    while (!path.empty() && !(path.ends_with("/") && name.starts_with(path)))
      path = path.drop_back();
  if (path.size() < 2)
    return kernel.step.nodes;
  std::string text = "in " + path.str();
  for (llvm::ListSeparator comma(", ", ": ");
       const auto &[type, name] : kernel.nodes)
    text += StringRef(comma).str() +
            SourceNode{type, name.substr(path.size())}.str();
  return text;
}

/// Replaces each long extent with `$1`, `$2`, ..., its place in `formulas`.
std::string abbreviate(std::string shape,
                       llvm::UniqueVector<std::string> &formulas) {
  // Only a comma inside a formula has a space after it.
  static const llvm::Regex Long("[[,](([^,]|, ){25,})[],]");
  for (SmallVector<StringRef> found; Long.match(shape, &found);)
    shape.replace(found[1].data() - shape.data(), found[1].size(),
                  "$" + std::to_string(formulas.insert(found[1].str())));
  return shape;
}

void explainAsText(const Report &report, llvm::raw_ostream &out) {
  llvm::UniqueVector<std::string> formulas;
  for (const VariantReport &variant : report.variants) {
    out << "Kernels for " << variant.processor << ":\n";
    for (auto [index, kernel] : llvm::enumerate(variant.kernels)) {
      const Step &step = kernel.step;
      std::string line = llvm::formatv(
          "{0,4}  {1,-9}  {2,-18}  {3,-18}", index, step.kind, step.algorithm,
          toLine(abbreviate(step.shape, formulas)));
      std::string nodes = toLine(step.nodes);
      if (line.size() + 2 + nodes.size() <= Columns)
        out << line << "  " << nodes;
      else
        out << wrap(StringRef(line).rtrim().str()) << '\n'
            << wrap(listByPath(kernel), true);
      if (!kernel.refusal.empty())
        out << '\n' << wrap("(not fused: " + kernel.refusal + ")", true);
      if (!kernel.whyNotInteger.empty())
        out << '\n'
            << wrap("(not integer: " + kernel.whyNotInteger + ")", true);
      out << '\n';
    }
    for (const GroupReport &group : variant.groups) {
      out << llvm::formatv("Group: kernels {0} to {1} advance together\n",
                           group.first, group.last);
      for (size_t number : group.endedBy)
        out << wrap(llvm::formatv("  ended by kernel {0} ({1}): {2}", number,
                                  variant.kernels[number].step.nodes,
                                  variant.kernels[number].whyNotGrouped))
            << '\n';
    }
  }
  for (auto [index, formula] : llvm::enumerate(formulas))
    out << wrap(llvm::formatv("${0} = {1}", index + 1, formula)) << '\n';
}

class JsonWriter : llvm::json::OStream {
public:
  explicit JsonWriter(llvm::raw_ostream &out) : OStream(out, 2) {}

  void write(const Report &report) {
    object([&] {
      attribute("fusec_explain", 1);
      attribute("nodes", report.nodeCount);
      list("inputs", report.signature.inputs);
      list("outputs", report.signature.outputs);
      list("states", report.signature.states);
      list("sizes", report.sizes);
      list("variants", report.variants);
    });
    flush();
  }

private:
  void text(StringRef key, StringRef value) { attribute(key, toUtf8(value)); }

  template <typename Item>
  void list(StringRef key, const std::vector<Item> &items) {
    attributeArray(key, [&] {
      for (const Item &item : items)
        object([&] { fields(item); });
    });
  }

  void fields(const Signature::Tensor &tensor) {
    text("name", tensor.name);
    text("type", tensor.describe());
  }

  void fields(const SizeReport &size) {
    text("name", size.name);
    text("nodes", size.nodes);
    attribute("bounded", !size.needsRange);
  }

  void fields(const VariantReport &variant) {
    text("processor", variant.processor);
    list("kernels", variant.kernels);
    list("groups", variant.groups);
    list("outputs", variant.outputs);
  }

  void fields(const GroupReport &group) {
    attribute("first", group.first);
    attribute("last", group.last);
    attribute("ended_by", llvm::json::Array(group.endedBy));
  }

  void fields(const KernelReport &kernel) {
    text("kind", kernel.step.kind);
    text("algorithm", kernel.step.algorithm);
    text("shape", kernel.step.shape);
    attributeArray("nodes", [&] {
      for (const auto &[type, name] : kernel.nodes)
        value(llvm::json::Object{{"op", toUtf8(type)}, {"name", toUtf8(name)}});
    });
    list("operands", kernel.operands);
    attribute("results",
              llvm::json::Array(llvm::map_range(kernel.results, toUtf8)));
    if (!kernel.refusal.empty())
      text("not_fused", kernel.refusal);
    attribute("integer", kernel.isInteger);
    if (!kernel.whyNotInteger.empty())
      text("not_integer", kernel.whyNotInteger);
    if (!kernel.whyNotGrouped.empty())
      text("not_grouped", kernel.whyNotGrouped);
  }

  void fields(const OperandReport &operand) {
    text("type", operand.type);
    attribute("inputs", llvm::json::Array(operand.inputs));
    attribute("kernels", llvm::json::Array(operand.kernels));
  }
};

/// A quoted Graphviz string.
std::string label(ArrayRef<std::string> lines) {
  std::string text;
  for (const std::string &line : lines) {
    text += text.empty() ? "" : "\\n";
    for (char c : toLine(line))
      text += c == '&'                ? "&amp;"
              : c == '"' || c == '\\' ? std::string{'\\', c}
                                      : std::string{c};
  }
  return "label=\"" + text + '"';
}

/// `prefix` keeps its nodes apart from those of other variants.
void drawVariant(const Signature &signature, const VariantReport &variant,
                 StringRef prefix, llvm::raw_ostream &out) {
  auto id = [&](StringRef kind, size_t index) {
    return (prefix + "_" + kind + Twine(index)).str();
  };
  auto connect = [&](const OperandReport &operand, StringRef reader) {
    auto edges = [&](StringRef kind, ArrayRef<size_t> sources) {
      for (size_t source : sources)
        out << "    " << id(kind, source) << " -> " << reader << " ["
            << label(operand.type) << "];\n";
    };
    edges("input", operand.inputs);
    edges("kernel", operand.kernels);
  };
  auto ends = [&](StringRef kind, ArrayRef<Signature::Tensor> tensors) {
    for (auto [index, tensor] : llvm::enumerate(tensors))
      out << "    " << id(kind, index) << " [shape=ellipse, "
          << label(tensor.name) << "];\n";
  };

  out << "  subgraph cluster_" << prefix << " {\n    "
      << label(variant.processor) << ";\n";
  ends("input", signature.inputs);
  ends("output", signature.outputs);
  for (auto [index, kernel] : llvm::enumerate(variant.kernels)) {
    std::vector<std::string> lines{llvm::formatv(
        "{0}: {1}, {2}", index, kernel.step.kind, kernel.step.algorithm)};
    for (const SourceNode &node : kernel.nodes)
      lines.push_back(node.str());
    if (!kernel.refusal.empty())
      lines.push_back("not fused: " + kernel.refusal);
    if (!kernel.whyNotInteger.empty())
      lines.push_back("not integer: " + kernel.whyNotInteger);
    if (!kernel.whyNotGrouped.empty())
      lines.push_back("not grouped: " + kernel.whyNotGrouped);
    out << "    " << id("kernel", index) << " [" << label(lines)
        << (kernel.refusal.empty() ? "" : ", style=filled, fillcolor=moccasin")
        << "];\n";
    for (const OperandReport &operand : kernel.operands)
      connect(operand, id("kernel", index));
  }
  for (const GroupReport &group : variant.groups) {
    out << "    subgraph cluster_" << id("group", group.first) << " { "
        << label({"group"}) << "; style=dashed;";
    for (size_t index : llvm::seq_inclusive(group.first, group.last))
      out << ' ' << id("kernel", index) << ';';
    out << " }\n";
  }
  for (auto [index, output] : llvm::enumerate(variant.outputs))
    connect(output, id("output", index));
  out << "  }\n";
}

std::string formatBytes(int64_t bytes) {
  if (bytes < 1000)
    return std::to_string(bytes) + " B";
  double size = double(bytes) / 1000;
  StringRef units = "kMGTPE";
  while (size >= 1000) {
    size /= 1000;
    units = units.drop_front();
  }
  return llvm::formatv("{0:F1} {1}B", size, units.front());
}

/// For example `1.2 MB + 51.2 kB*width`.
std::string format(Formula formula) {
  constexpr size_t MostTerms = 5;
  constexpr double Usual = 256;
  bool isCut = formula.size() > MostTerms;
  while (formula.size() > MostTerms)
    formula.erase(std::ranges::min_element(formula, {}, [](const auto &term) {
      return term.bytes * std::pow(Usual, term.factors.size());
    }));
  std::string text;
  for (const auto &[bytes, factors] : formula) {
    text += (text.empty() ? "" : " + ") +
            formatBytes(int64_t(std::ceil(std::min(bytes, 1e18))));
    for (const std::string &factor : factors)
      text += "*" + factor;
  }
  return text.empty() ? "0 B" : text + (isCut ? " + smaller terms" : "");
}

std::string count(size_t number, StringRef noun) {
  return llvm::formatv("{0} {1}{2}", number, noun, number == 1 ? "" : "s");
}

} // namespace

void explain(const Report &report, ExplainFormat format,
             llvm::raw_ostream &out) {
  if (format == ExplainFormat::Text)
    return explainAsText(report, out);
  if (format == ExplainFormat::Json) {
    JsonWriter(out).write(report);
    out << '\n';
    return;
  }
  out << "digraph kernels {\n  node [shape=box];\n";
  for (auto [index, variant] : llvm::enumerate(report.variants))
    drawVariant(report.signature, variant, "v" + std::to_string(index), out);
  out << "}\n";
}

std::string summarize(const Report &report, StringRef folder) {
  constexpr size_t MostListed = 8;
  std::string text;
  for (StringRef file : report.files) {
    // Those with code or weights.
    if (!text.empty() && !file.ends_with(".wasm"))
      continue;
    SmallString<128> path(folder);
    llvm::sys::path::append(path, file);
    text += (text.empty() ? "Wrote " : "\n  and ") + path.str().str();
    if (uint64_t bytes = 0; !llvm::sys::fs::file_size(path, bytes))
      text += ", " + formatBytes(int64_t(bytes));
  }
  auto list = [&](StringRef kind, ArrayRef<Signature::Tensor> tensors) {
    for (const Signature::Tensor &tensor : tensors.take_front(MostListed))
      text += "\n" + wrap(llvm::formatv("  {0,-6}  {1}: {2}", kind, tensor.name,
                                        tensor.describe()));
    if (tensors.size() > MostListed)
      text += llvm::formatv("\n  {0,-6}  and {1} more", "",
                            tensors.size() - MostListed);
  };
  list("input", report.signature.inputs);
  list("output", report.signature.outputs);
  list("state", report.signature.states);
  // Whoever bounds the memory needs all of those that have no bound.
  size_t bounded = 0;
  for (const auto &[name, nodes, needsRange] : report.sizes)
    if (needsRange || ++bounded <= MostListed)
      text += "\n" +
              wrap(llvm::formatv("  size    {0}: from the data, in {1}{2}",
                                 name, nodes, needsRange ? "; no bound" : ""));
  if (bounded > MostListed)
    text += llvm::formatv("\n  {0,-6}  and {1} more", "", bounded - MostListed);
  for (const VariantReport &variant : report.variants) {
    text += llvm::formatv("\n  {0}: {1} in {2}, {3} of weights",
                          variant.processor, count(report.nodeCount, "node"),
                          count(variant.kernels.size(), "kernel"),
                          formatBytes(variant.weightBytes));
    if (variant.mostArenaBytes < double(INT64_MAX))
      text += (variant.arenaIsFixed ? ", " : ", up to ") +
              formatBytes(int64_t(variant.mostArenaBytes)) + " between kernels";
    if (!variant.arenaIsFixed)
      text += "\n" +
              wrap("    workspace: up to about " + format(variant.arena) +
                   (variant.scratch.empty() ? ""
                                            : (Gpu::named(variant.processor)
                                                   ? ", and "
                                                   : ", and for each thread ") +
                                                  format(variant.scratch)));
  }
  return text;
}

} // namespace fusec
