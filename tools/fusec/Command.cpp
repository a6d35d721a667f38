#include "Command.h"

#include "fusec/Graph/Control.h"
#include "fusec/Ops/Call.h"
#include "fusec/runtime.h"
#include "tools/OptionTable.h"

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

/// Each step returns what is wrong with the command, or "".
class Parser : public Command {
public:
  std::string parse(ArrayRef<const char *> words) {
    auto mistake =
        readOptions(words, table(), options.model, /*isGreedy=*/false);
    if (wantsHelp || wantsVersion)
      return "";
    if (mistake)
      return describe(*mistake);
    if (wantsReference)
      options.pipeline.level = Optimization::Reference;
    if (options.build && (!options.model.empty() || !depfile.empty()))
      return "--op stands for a model, and does not go with one or --depfile";
    if (options.build)
      options.model = "call";
    if (options.model.empty())
      return "no model given";
    if (wantsDescription)
      return words.size() - jsonMessages == 2
                 ? ""
                 : "--describe takes only a model and --messages=json";
    if (options.gradientOrder &&
        (!options.images.empty() || !options.states.empty()))
      return "--grad does not go with --image or --state";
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
    if (wantsTuning && options.pipeline.level == Optimization::Reference)
      return "--tune times the tuned kernels, and this build has none";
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
    const Cpu *host = Cpu::named(fusec_host_processor());
    const System &native = System::usualFor(host->architecture);
    if (!options.system)
      options.system = options.cpus.empty()
                           ? &native
                           : &System::usualFor(options.cpus[0]->architecture);
    const System &system = *options.system;
    if (wantsGpu && !system.hasCuda())
      return "--target cuda does not go with " + system.name.str() +
             ", which has no CUDA";
    if (options.isStatic && system.files.archive.empty())
      return "--static does not go with " + system.name.str();
    options.isSmall = wantsSmall.value_or(system.isWeb());

    const Cpu &baseline = Cpu::baselineOf(system);
    if (options.cpus.empty() && wantsCpu)
      chooseCpus(&system == &native);
    for (const Cpu *cpu : options.cpus)
      if (cpu->architecture != baseline.architecture)
        return "--cpu " + cpu->name.str() + " is not a processor of " +
               system.name.str();
    if (!wantsCpu)
      options.cpus.clear();
    return "";
  }

  /// This machine's, if the system is its own: it says nothing about those of
  /// another system. Further features serve only quantized models, so others
  /// don't come to depend on them.
  void chooseCpus(bool isNative) {
    std::optional<bool> isQuantized;
    for (const Cpu &cpu : Cpu::all()) {
      if (isNative ? !options.cpus.empty() ||
                         !fusec_host_supports(cpu.name.str().c_str())
                   : !cpu.isCommon ||
                         cpu.architecture != options.system->triple().getArch())
        continue;
      if (!cpu.extensions().empty() && !isQuantized)
        isQuantized = isQuantizedModel(options.model);
      if (cpu.extensions().empty() || *isQuantized)
        options.cpus.push_back(&cpu);
    }
  }

  std::vector<Option> table() {
    return {
        {"-h", wantsHelp},
        {"--help", wantsHelp},
        {"--version", wantsVersion},
        {"-q", isQuiet},
        {"--quiet", isQuiet},
        {"--static", options.isStatic},
        {"--small", wantsSmall, std::optional(true)},
        {"--no-small", wantsSmall, std::optional(false)},
        {"--verify", wantsVerify},
        {"--tune", wantsTuning},
        {"--reference", wantsReference},
        {"--no-fuse", options.pipeline.level, Optimization::Unfused},
        {"--no-winograd", options.pipeline.winograd, false},
        {"--no-groups", options.pipeline.turnBytes, int64_t(0)},
        {"--explain", explain, std::optional(ExplainFormat::Text)},
        {"--describe", wantsDescription, true},
        {"--grad", options.gradientOrder, 1},
        {"-o", "a folder", options.folder},
        {"--tuning", "a file", tuningFile},
        {"--depfile", "a file", depfile},
        choice<ExplainFormat>("--explain", {"text", "json", "dot"}, explain),
        choice<int>("--grad", {"1", "2"}, options.gradientOrder, /*first=*/1),
        choice<bool>("--messages", {"text", "json"}, jsonMessages),
        choice<bool>("--prelu-slope", {"standard", "channel"},
                     options.import.slopesAreChannels),
        choice<Precision>("--precision", {"f32", "tf32", "f16", "bf16"},
                          options.pipeline.precision),
        choice<Stage>("--emit",
                      {"graph", "fused", "loops", "llvm", "asm", "ptx"},
                      options.stage),
        {"--name", "a C identifier",
         [&](StringRef name) {
           return (options.name = name) == makeIdentifier(name);
         }},
        {"--op", "a call, in JSON",
         [&](StringRef text) {
           options.build = [call = text.str()](MLIRContext &context) {
             return buildCall(context, call);
           };
           return true;
         }},
        {"--dim", "SYMBOL=N or SYMBOL=LOW..HIGH, with 0 <= LOW <= HIGH",
         [&](StringRef text) { return parseRange(text); }},
        {"--tune-dim", "SYMBOL=N",
         [&](StringRef text) { return parseDim(text, tuningSizes); }},
        {"--verify-dim", "SYMBOL=N",
         [&](StringRef text) { return parseDim(text, verify.sizes); }},
        {"--shape", "INPUT=1x3x112x112, or with commas INPUT=1,length,4",
         [&](StringRef text) {
           StringRef shape = text.rsplit('=').second;
           if (shape.contains(',') ||
               !(shape.empty() || llvm::isDigit(shape[0])))
             return parseDeclaration(text);
           return parseShape(text, options.import.shapes) &&
                  !options.import.shapes.contains("");
         }},
        {"--const", "INPUT=FILE.npy",
         [&](StringRef text) {
           auto [input, file] = splitNamedFile(text);
           constantFiles[input] = file;
           return !input.empty() && !file.empty();
         }},
        {"--image",
         "NAME=FORMAT[,model=bgr][,mean=M][,std=S], where FORMAT is gray, rgb, "
         "bgr, rgba or bgra, M and S are a number or R:G:B, and S is not 0",
         [&](StringRef text) { return parseImage(text); }},
        {"--state", "INPUT=OUTPUT",
         [&](StringRef text) {
           auto [input, output] = text.rsplit('=');
           options.states.push_back({input.str(), output.str()});
           return !input.empty() && !output.empty();
         }},
        {"-i", "FILE.npy or INPUT=FILE.npy",
         [&](StringRef text) {
           return !inputFiles.emplace_back(splitNamedFile(text)).second.empty();
         }},
        {"--turn-bytes", "a positive number",
         [&](StringRef text) {
           int64_t &bytes = options.pipeline.turnBytes;
           return llvm::to_integer(text, bytes, 10) && bytes > 0 &&
                  bytes <= LargestExtent;
         }},
        {"--seed", "a whole number",
         [&](StringRef text) {
           return llvm::to_integer(text, verify.seed, 10);
         }},
        {"--tolerance", "a number such as 1e-3",
         [&](StringRef text) {
           return llvm::to_float(text, verify.tolerance.emplace()) &&
                  *verify.tolerance >= 0;
         }},
        {"--max-iterations", "a number from 1 to 2147483647",
         [&](StringRef text) {
           int64_t &most = options.import.maxIterations.emplace();
           return parseNatural(text, most) && most > 0 && most <= INT32_MAX;
         }},
        {"--require-fused", "a list of ONNX operators, such as PRelu",
         [&](StringRef list) {
           for (StringRef type : llvm::split(list, ','))
             options.requiredFusions.push_back(type.str());
           return !llvm::is_contained(options.requiredFusions, "");
         }},
        {"--target", "cpu, cuda or cpu,cuda",
         [&](StringRef list) {
           wantsCpu = list != "cuda";
           wantsGpu = list != "cpu";
           return llvm::is_contained({"cpu", "cuda", "cpu,cuda", "cuda,cpu"},
                                     list);
         }},
        {"--cpu", "a list of " + namesOf<Cpu>(),
         [&](StringRef list) { return parseList(list, options.cpus); }},
        {"--arch", "a list of " + namesOf<Gpu>(),
         [&](StringRef list) { return parseList(list, options.gpus); }},
        {"--tiles-for", "one of " + namesOf<Cpu>(),
         [&](StringRef name) { return options.tilesFor = Cpu::named(name); }},
        {"--triple", "one of " + namesOf<System>(),
         [&](StringRef name) { return options.system = System::named(name); }},
    };
  }

  std::string describe(const Mistake &mistake) const {
    const auto &[kind, name, value, expected] = mistake;
    if (kind == Mistake::SecondOperand)
      return "more than one model: '" + options.model + "' and '" + name + "'";
    if (kind != Mistake::BadValue)
      return name + (kind == Mistake::Unknown ? " is not an option"
                                              : " takes no value");
    return name + " needs " + expected +
           (value.empty() ? "" : ", not '" + value + "'");
  }

  /// `words` name the values of `Enum` in order.
  template <typename Enum>
  static Option choice(const char *name, const std::vector<StringRef> &words,
                       auto &value, int first = 0) {
    return {name,
            llvm::join(ArrayRef(words).drop_back(), ", ") + " or " +
                words.back().str(),
            [words, first, &value](StringRef word) {
              auto found = llvm::find(words, word);
              value = Enum(found - words.begin() + first);
              return found != words.end();
            }};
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

  // Names may hold any character, so these split at the last `=`.
  bool parseDeclaration(StringRef value) {
    auto [input, list] = value.rsplit('=');
    list.consume_back(","); // As in `5,`, which has one axis.
    auto &extents = options.import.declarations[input.str()] = {};
    for (StringRef entry : llvm::split(list, ',')) {
      entry = entry.trim();
      if (int64_t number = 0; parseNatural(entry, number))
        extents.emplace_back(number);
      else if (entry.empty() || llvm::isDigit(entry[0]) || entry[0] == '-')
        return false;
      else
        extents.emplace_back(entry.str());
    }
    return !input.empty();
  }

  /// From the end too: each setting follows a comma.
  bool parseImage(StringRef value) {
    ImageOptions image;
    for (bool isValid = true; isValid; value = value.rsplit(',').first) {
      auto [key, setting] = value.rsplit(',').second.split('=');
      if (key == "mean") {
        isValid = parseColours(setting, image.means);
      } else if (key == "std") {
        isValid = parseColours(setting, image.deviations) &&
                  llvm::all_of(image.deviations,
                               [](float x) { return std::isnormal(x); });
      } else if (key == "model") {
        image.modelIsBgr = setting == "bgr";
        isValid = image.modelIsBgr || setting == "rgb";
      } else {
        auto [name, format] = value.rsplit('=');
        image.format = format;
        options.images[name.str()] = image;
        return !name.empty() && llvm::is_contained(image.Formats, format);
      }
    }
    return false;
  }

  /// One number for all, or `R:G:B`.
  static bool parseColours(StringRef text, std::array<float, 3> &numbers) {
    SmallVector<StringRef, 3> parts(llvm::split(text, ':'));
    if (parts.size() == 1)
      parts.assign(numbers.size(), text);
    return parts.size() == numbers.size() &&
           llvm::all_of(llvm::seq(parts.size()), [&](size_t i) {
             return !parts[i].empty() && llvm::to_float(parts[i], numbers[i]) &&
                    std::isfinite(numbers[i]);
           });
  }

  static bool parseDim(StringRef value, std::map<std::string, int64_t> &sizes) {
    auto [symbol, extent] = value.rsplit('=');
    return !symbol.empty() && parseNatural(extent, sizes[symbol.str()]);
  }

  bool parseRange(StringRef value) {
    auto [symbol, text] = value.rsplit('=');
    auto [first, last] = text.split("..");
    auto &[low, high] = options.import.dims[symbol.str()];
    return !symbol.empty() && parseNatural(first, low) &&
           parseNatural(first == text ? first : last, high) && low <= high;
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

  bool wantsCpu = true, wantsGpu = false, wantsReference = false;
  std::optional<bool> wantsSmall;
};

} // namespace

llvm::Expected<Command> parseCommand(ArrayRef<const char *> words) {
  Parser parser;
  if (std::string problem = parser.parse(words); !problem.empty())
    return llvm::createStringError(Twine(problem));
  return std::move(parser);
}

} // namespace fusec
