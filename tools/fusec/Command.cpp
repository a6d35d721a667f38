#include "Command.h"

#include "fusec/Ops/Call.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace fusec {
namespace {

/// `text` with `_` for each character that C does not allow in a name.
std::string makeIdentifier(StringRef text) {
  std::string name = text.empty() || llvm::isDigit(text[0]) ? "_" : "";
  for (char c : text)
    name += llvm::isAlnum(c) ? c : '_';
  return name;
}

/// Each parser returns what is wrong with the option's value, or "".
class Parser : public Command {
public:
  std::string parse(ArrayRef<const char *> words) {
    while (!words.empty() && !wantsHelp && !wantsVersion) {
      StringRef word = words.consume_front();
      if (!word.starts_with("-")) {
        if (!options.model.empty())
          return "more than one model: '" + options.model + "' and '" +
                 word.str() + "'";
        options.model = word;
      } else if (!parseFlag(word)) {
        auto [option, value] = word.split('=');
        bool isSeparate = option == word && !words.empty() &&
                          !StringRef(words.front()).starts_with("--");
        std::string problem =
            parseOption(option, isSeparate ? words.consume_front() : value);
        if (!problem.empty())
          return option.str() + " " + problem;
      }
    }
    if (wantsHelp || wantsVersion)
      return "";
    if (options.build && (!options.model.empty() || !depfile.empty()))
      return "--op stands for a model, and does not go with one or --depfile";
    if (options.build)
      options.model = "call";
    if (options.model.empty())
      return "no model given";
    options.import.weightsAreInputs = options.gradientOrder > 0;
    bool onlyChecks =
        explain || wantsVerify || !options.requiredFusions.empty();
    if (options.folder.empty() &&
        (wantsTuning || (options.stage == Stage::Artifact && !onlyChecks)))
      return "no output folder given: add -o OUT";
    if (!depfile.empty() && !writesArtifact())
      return "--depfile needs -o, and does not go with --emit";
    if (wantsVerify && options.stage != Stage::Artifact)
      return "--verify does not go with --emit";
    if (!wantsVerify && (!inputFiles.empty() || !verify.sizes.empty() ||
                         verify.seed || verify.tolerance))
      return "-i, --verify-dim, --seed and --tolerance need --verify";
    if (options.stage == Stage::Graph && onlyChecks)
      return "--emit=graph stops before there are kernels to explain or check";
    if (options.name.empty())
      options.name = makeIdentifier(llvm::sys::path::stem(options.model));
    if (wantsTuning &&
        (!wantsCpu || options.pipeline.level == Optimization::Reference))
      return "--tune times the CPU's tuned kernels, and this build has none";
    if (wantsTuning && options.stage != Stage::Artifact)
      return "--tune does not go with --emit";
    if (!wantsTuning && !tuningSizes.empty())
      return "--tune-dim needs --tune";
    std::string problem = settleGpus();
    return problem.empty() ? settleCpus() : problem;
  }

private:
  std::string settleGpus() {
    if (!wantsGpu && options.pipeline.precision == Precision::Tf32)
      return "--precision tf32 needs --target cuda";
    if (!wantsGpu && (!options.gpus.empty() || options.stage == Stage::Ptx))
      return "--arch and --emit=ptx need --target cuda";
    if (wantsGpu && options.gpus.empty())
      options.gpus = {Gpu::named("sm_80"), Gpu::named("sm_75")};
    // Two modules of PTX in one text would not assemble.
    if (options.stage == Stage::Ptx)
      options.gpus.resize(1);
    return "";
  }

  std::string settleCpus() {
    const Cpu *host = Cpu::host();
    if (!options.baseline && (host || !options.cpus.empty()))
      options.baseline =
          &(options.cpus.empty() ? host : options.cpus[0])->baseline();
    if (!options.baseline)
      return "there is no code generator for this machine: name another with "
             "--triple";
    if (options.cpus.empty())
      options.cpus = {host && &host->baseline() == options.baseline
                          ? host
                          : options.baseline};
    for (const Cpu *cpu : options.cpus)
      if (&cpu->baseline() != options.baseline)
        return "--cpu " + cpu->name.str() + " is not a processor of " +
               options.baseline->triple.str();
    if (!wantsCpu)
      options.cpus.clear();
    return "";
  }

  bool parseFlag(StringRef flag) {
    if (flag == "-h" || flag == "--help")
      wantsHelp = true;
    else if (flag == "--version")
      wantsVersion = true;
    else if (flag == "--explain")
      explain = ExplainFormat::Text;
    else if (flag == "--static")
      options.isStatic = true;
    else if (flag == "-q" || flag == "--quiet")
      isQuiet = true;
    else if (flag == "--verify")
      wantsVerify = true;
    else if (flag == "--grad")
      options.gradientOrder = 1;
    else if (flag == "--tune")
      wantsTuning = true;
    else if (flag == "--no-winograd")
      options.pipeline.winograd = false;
    else if (flag == "--no-fuse")
      options.pipeline.level =
          std::max(options.pipeline.level, Optimization::Unfused);
    else if (flag == "--reference")
      options.pipeline.level = Optimization::Reference;
    else
      return false;
    return true;
  }

  std::string parseOption(StringRef option, StringRef value) {
    auto expect = [&](bool isValid, StringRef expected) {
      return isValid ? ""
                     : "needs " + expected.str() +
                           (value.empty() ? "" : ", not '" + value.str() + "'");
    };
    if (option == "-o") {
      options.folder = value;
      return expect(!value.empty(), "a folder");
    }
    if (option == "--name") {
      options.name = value;
      return expect(makeIdentifier(value) == value, "a C identifier");
    }
    if (option == "--grad") {
      options.gradientOrder = value == "2" ? 2 : 1;
      return expect(value == "1" || value == "2", "1 or 2");
    }
    if (option == "--op") {
      options.build = [call = value.str()](MLIRContext &context) {
        return buildCall(context, call);
      };
      return expect(!value.empty(), "a call, in JSON");
    }
    if (option == "--tuning") {
      tuningFile = value;
      return expect(!value.empty(), "a file");
    }
    if (option == "--dim" || option == "--tune-dim")
      return expect(parseDim(value, option == "--dim" ? options.import.dims
                                                      : tuningSizes),
                    "SYMBOL=N");
    if (option == "--shape")
      return expect(parseShape(value), "INPUT=1x3x112x112");
    if (option == "--const") {
      auto [input, file] = splitNamedFile(value);
      constantFiles[input] = file;
      return expect(!input.empty() && !file.empty(), "INPUT=FILE.npy");
    }
    if (option == "-i")
      return expect(
          !inputFiles.emplace_back(splitNamedFile(value)).second.empty(),
          "FILE.npy or INPUT=FILE.npy");
    if (option == "--verify-dim")
      return expect(parseDim(value, verify.sizes), "SYMBOL=N");
    if (option == "--seed")
      return expect(llvm::to_integer(value, verify.seed, 10), "a whole number");
    if (option == "--tolerance")
      return expect(!value.empty() &&
                        llvm::to_float(value, verify.tolerance.emplace()) &&
                        *verify.tolerance >= 0,
                    "a number such as 1e-3");
    if (option == "--max-iterations") {
      int32_t most = 0;
      bool isValid = llvm::to_integer(value, most, 10) && most > 0;
      options.import.maxIterations = most;
      return expect(isValid, "a number from 1 to 2147483647");
    }
    if (option == "--prelu-slope")
      return expect(parseWord(value, {"standard", "channel"},
                              options.import.slopesAreChannels),
                    "standard or channel");
    if (option == "--explain")
      return expect(
          parseWord(value, {"text", "json", "dot"}, explain.emplace()),
          "text, json or dot");
    if (option == "--require-fused") {
      for (StringRef type : llvm::split(value, ','))
        options.requiredFusions.push_back(type.str());
      return expect(!llvm::is_contained(options.requiredFusions, ""),
                    "a list of ONNX operators, such as PRelu");
    }
    if (option == "--depfile") {
      depfile = value;
      return expect(!value.empty(), "a file");
    }
    if (option == "--messages")
      return expect(parseWord(value, {"text", "json"}, jsonMessages),
                    "text or json");
    if (option == "--target") {
      wantsCpu = value != "cuda";
      wantsGpu = value != "cpu";
      return expect(
          llvm::is_contained({"cpu", "cuda", "cpu,cuda", "cuda,cpu"}, value),
          "cpu, cuda or cpu,cuda");
    }
    if (option == "--cpu")
      return expect(parseList(value, options.cpus),
                    "a list of " + namesOf<Cpu>());
    if (option == "--arch")
      return expect(parseList(value, options.gpus),
                    "a list of " + namesOf<Gpu>());
    if (option == "--tiles-for")
      return expect(options.tilesFor = Cpu::named(value),
                    "one of " + namesOf<Cpu>());
    if (option == "--triple")
      return expect(options.baseline = Cpu::baselineOf(value),
                    "x86_64-linux-gnu or aarch64-linux-gnu");
    if (option == "--precision")
      return expect(parseWord(value, {"f32", "tf32", "f16", "bf16"},
                              options.pipeline.precision),
                    "f32, tf32, f16 or bf16");
    if (option == "--emit")
      return expect(parseWord(value,
                              {"graph", "fused", "loops", "llvm", "asm", "ptx"},
                              options.stage),
                    "graph, fused, loops, llvm, asm or ptx");
    return parseFlag(option) ? "takes no value" : "is not an option";
  }

  /// `words` name the values of `Enum` in order.
  template <typename Enum>
  static bool parseWord(StringRef word, ArrayRef<StringRef> words,
                        Enum &value) {
    const StringRef *found = llvm::find(words, word);
    if (found != words.end())
      value = Enum(found - words.begin());
    return found != words.end();
  }

  template <typename Processor> static std::string namesOf() {
    return llvm::join(
        llvm::map_range(Processor::all(), [](auto &p) { return p.name; }),
        ", ");
  }

  template <typename Processor>
  static bool parseList(StringRef names,
                        std::vector<const Processor *> &chosen) {
    chosen.clear();
    for (const Processor &processor : Processor::all())
      if (llvm::is_contained(llvm::split(names, ','), processor.name))
        chosen.push_back(&processor);
    return llvm::all_of(llvm::split(names, ','), Processor::named);
  }

  static bool parseExtent(StringRef text, int64_t &extent) {
    return llvm::to_integer(text, extent, 10) && extent >= 0;
  }

  // Names may hold any character, so both split at the last `=`.
  static bool parseDim(StringRef value, std::map<std::string, int64_t> &sizes) {
    auto [symbol, extent] = value.rsplit('=');
    return !symbol.empty() && parseExtent(extent, sizes[symbol.str()]);
  }

  bool parseShape(StringRef value) {
    auto [input, text] = value.rsplit('=');
    std::vector<int64_t> &shape = options.import.shapes[input.str()] = {};
    return !input.empty() && input != value &&
           (text.empty() ||
            llvm::all_of(llvm::split(text, 'x'), [&](StringRef extent) {
              return parseExtent(extent, shape.emplace_back());
            }));
  }

  /// Both a name and a path may hold `=`. A path alone has the name "".
  static std::pair<std::string, std::string> splitNamedFile(StringRef value) {
    size_t start = 0;
    while (value.substr(start).contains('=') &&
           !llvm::sys::fs::exists(value.substr(start)))
      start = value.find('=', start) + 1;
    return {value.take_front(start ? start - 1 : 0).str(),
            value.substr(start).str()};
  }

  bool wantsCpu = true, wantsGpu = false;
};

} // namespace

llvm::Expected<Command> parseCommand(ArrayRef<const char *> words) {
  Parser parser;
  if (std::string problem = parser.parse(words); !problem.empty())
    return llvm::createStringError(Twine(problem));
  return std::move(parser);
}

} // namespace fusec
