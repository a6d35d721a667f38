#include "Options.h"

#include "fusec/runtime.h"
#include "runtime/DeviceName.h"
#include "tools/OptionTable.h"

namespace fusec {
namespace {

constexpr const char *Help = R"(usage: fusec-run ARTIFACT [options]

Runs a model that fusec compiled, and lists its outputs. ARTIFACT is the folder
that was given to `fusec -o`, or the library in it.

  -i, --input FILE.npy       the next input, in the model's order
  -i, --input NAME=FILE.npy  the input of that name
  --save DIR                 write DIR/output_0.npy, DIR/output_1.npy, ...
  --threads N                default: one for each CPU
  --device auto|cpu|cuda[:N] default: auto, which is cuda:0 if it is there and
                             the artifact has code for it, and otherwise cpu
  --seed N                   for the model's random operators; default: 0
  -v, --verbose              say which device was chosen, and why
  --bench                    time the model
  --profile                  time each kernel, and print a table that ends with
                             totals by algorithm
  --trace FILE.json          write a run's kernels for Perfetto
  --shape INPUT=1x3x8x8      the shape of a random input with symbolic axes
  -h, --help, --version

--bench, --profile and --trace draw seeded values for inputs that are not given.
An image is uint8 [N,H,W,C], and a model's state starts from zeros in each run.
On a terminal, a long run shows its progress.

Exit status: 0 for success, 1 for a bad artifact, input or device, 2 for bad
usage.
)";

std::string describe(const Mistake &mistake) {
  const auto &[kind, name, value, expected] = mistake;
  if (kind == Mistake::SecondOperand)
    return "unexpected argument '" + name + "'; give each input with -i";
  if (kind == Mistake::Unknown)
    return "unknown option '" + name + "'";
  if (kind == Mistake::FlagWithValue)
    return name + " takes no value";
  return name + (value.empty()
                     ? " needs a value"
                     : " takes " + expected + ", not '" + value + "'");
}

} // namespace

RunOptions parseOptions(std::span<char *const> arguments) {
  RunOptions options;
  auto input = [&](auto file) {
    return options.inputs.emplace_back(file), true;
  };
  const Option table[] = {
      {"-h", options.reply, std::string(Help)},
      {"--help", options.reply, std::string(Help)},
      {"--version", options.reply,
       std::string("fusec-run " FUSEC_VERSION "\n")},
      {"--bench", options.bench},
      {"--profile", options.profile},
      {"-v", options.verbose},
      {"--verbose", options.verbose},
      {"-i", "a file", input},
      {"--input", "a file", input},
      {"--trace", "a file", options.traceFile},
      {"--save", "a folder", options.saveFolder},
      {"--threads", "a number from 1 to " + std::to_string(FUSEC_MAX_THREADS),
       [&](auto text) {
         return parseNatural(text, options.threads) && options.threads >= 1 &&
                options.threads <= FUSEC_MAX_THREADS;
       }},
      {"--seed", "a number from 0 to " + std::to_string(UINT64_MAX),
       [&](auto text) { return parseNatural(text, options.seed); }},
      {"--device", "auto, cpu, cuda or cuda:N",
       [&](auto name) {
         return DeviceName::parse(options.device = name).has_value();
       }},
      {"--shape", "INPUT=1x3x8x8",
       [&](auto text) {
         return !text.ends_with('=') && parseShape(text, options.shapes);
       }},
  };
  auto mistake =
      readOptions(arguments, table, options.artifact, /*isGreedy=*/true);
  if (!options.reply.empty())
    return options;
  if (mistake)
    throw UsageError(describe(*mistake));
  if (options.artifact.empty())
    throw UsageError("no artifact was given");
  if (!options.shapes.empty() && !options.drawsInputs())
    throw UsageError(
        "--shape is for the random inputs of --bench, --profile and --trace");
  return options;
}

} // namespace fusec
