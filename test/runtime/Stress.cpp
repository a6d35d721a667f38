// Puts compiled models through one check, and prints what it found.
//
//   fusec-stress CHECK LIBRARY INPUT.npy... [-- LIBRARY INPUT.npy...]...
#include "Allocators.h"
#include "Npy.h"
#include "fusec/runtime.hpp"

#include <atomic>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <map>
#include <random>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

using namespace fusec; // NOLINT(google-build-using-namespace)

namespace {

void require(bool holds, const std::string &otherwise) {
  if (!holds)
    throw std::runtime_error(otherwise);
}

/// A model with one set of inputs, and what one thread makes of them.
struct Case {
  Case(const char *library, const Model &model)
      : library(library), model(model) {}

  void addInput(const char *path) {
    std::string error;
    std::optional<HostArray> array = readNpy(path, error);
    require(array.has_value(), error);
    const HostArray &held = arrays.emplace_back(std::move(*array));
    inputs.emplace_back(held.type, held.data, Shape(held.shape));
  }

  void recordExpected() {
    Context context(model, {.threads = 1});
    for (const Tensor &output : context.run(inputs))
      expected.emplace_back(output.bytes().begin(), output.bytes().end());
  }

  bool matches(std::span<const Tensor> outputs) const {
    return std::ranges::equal(outputs, expected, std::ranges::equal,
                              &Tensor::bytes);
  }

  const char *library;
  Model model;
  std::deque<HostArray> arrays;
  std::vector<Tensor> inputs;
  std::vector<std::vector<std::byte>> expected;
};
using Cases = std::deque<Case>;

/// Whether the run is cancelled, by another thread, once its callback has been
/// called `calls` times. Without `waits`, the run does not wait for that
/// thread.
bool isCancelledAt(int calls, bool waits, Context &context,
                   std::span<const Tensor> inputs) {
  enum : uint8_t { Running, Asked, Answered };
  std::atomic<int> phase = Running;
  std::jthread canceller([&] {
    phase.wait(Running);
    context.cancel();
    phase = Answered;
    phase.notify_all();
  });
  context.setProgress([&](double fraction) {
    if ((--calls > 0 && fraction < 1) || phase != Running)
      return;
    phase = Asked;
    phase.notify_all();
    if (waits)
      phase.wait(Asked);
  });
  bool isCancelled = false;
  try {
    context.run(inputs);
  } catch (const Cancelled &) {
    isCancelled = true;
  }
  context.setProgress(nullptr);
  return isCancelled;
}

/// Eight callers go through the cases, half of them on a shared pool. Some
/// runs come after one that raced with a cancel.
void checkThreads(const Cases &cases) {
  constexpr size_t Callers = 8, Runs = 40;
  Pool pool(3);
  std::atomic<size_t> same = 0;
  auto work = [&](size_t caller) {
    Options options = {.threads = int64_t(caller % 3 + 1)};
    std::map<const FusecModel *, Context> contexts;
    for (size_t run = 0; run < Runs; ++run) {
      const Case &next = cases[(caller + run + run / 7) % cases.size()];
      auto [entry, isNew] =
          contexts.try_emplace(next.model.get(), next.model,
                               caller % 2 ? Options{.pool = pool} : options);
      if (run % 4 == 1)
        isCancelledAt(int(caller), /*waits=*/false, entry->second, next.inputs);
      same += next.matches(entry->second.run(next.inputs));
    }
  };
  std::deque<std::jthread> callers;
  for (size_t caller = 0; caller < Callers; ++caller)
    callers.emplace_back(work, caller);
  callers.clear();
  std::printf("%zu of %zu runs gave the same bits\n", same.load(),
              Callers * Runs);
}

/// Bytes of the heap that are in use, plus those mapped outside it.
int64_t memoryInUse() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE) - int64_t(mallinfo2().fordblks);
}

auto openFiles() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                       {});
}

template <typename Step>
void reportGrowth(const char *what, int count, Step step) {
  for (int index = 0; index < count / 10; ++index)
    step(index);
  int64_t files = openFiles(), memory = memoryInUse();
  for (int index = 0; index < count; ++index)
    step(index);
  memory = memoryInUse() - memory;
  std::printf("%d %s: %+td bytes, %+td files\n", count, what, memory,
              openFiles() - files);
}

/// The last case's library is loaded again and again, so it is another file.
void checkGrowth(Cases &cases) {
  Case &last = cases.back();
  last.model = cases[0].model;
  Context context(cases[0].model, {.threads = 1});
  reportGrowth("runs", 1'000'000, [&](size_t index) {
    context.run(cases[index % (cases.size() - 1)].inputs);
  });
  reportGrowth("loads", 1000, [&](size_t) {
    Context fresh(Model(last.library), {.threads = 2});
    require(last.matches(fresh.run(last.inputs)), "a result changed");
  });
}

/// Where a buffer lies between two pages that can't be touched.
enum class Edge { Start, End, PastEnd };

/// It is full of NaNs, and lasts until the process ends.
std::span<std::byte> guarded(size_t size, Edge edge) {
  size_t page = sysconf(_SC_PAGESIZE), inner = (size + page - 1) / page * page;
  // A stray access may be whole rows away.
  size_t guard = size_t{16} << 20;
  auto *start =
      static_cast<std::byte *>(mmap(nullptr, inner + 2 * guard, PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  require(start != MAP_FAILED &&
              mprotect(start + guard, inner, PROT_READ | PROT_WRITE) == 0,
          "can't map memory");
  start += guard;
  std::memset(start, 0xff, inner);
  if (edge != Edge::Start)
    start += inner - size + (edge == Edge::PastEnd ? 8 : 0);
  return {start, size};
}

void inTurn(void *, FusecTask task, void *closure, int64_t count) {
  for (int64_t index = count - 1; index >= 0; --index)
    task(closure, index, index % 3);
}

/// A case on the application's three workers, with all memory in guarded pages.
struct GuardedRun {
  GuardedRun(const Case &given, Edge edge)
      : context(given.model, {.threads = 3, .parallelFor = inTurn}) {
    Edge usual = std::min(edge, Edge::End);
    for (const Tensor &input : given.inputs) {
      std::span bytes = guarded(input.bytes().size(), usual);
      std::ranges::copy(input.bytes(), bytes.begin());
      inputs.emplace_back(input.type(), bytes, input.shape());
    }
    for (const FusecOutput &output : largestOutputs(given.expected.size()))
      outputs.emplace_back(guarded(output.size, edge));
    context.setWorkspace(
        guarded(context.workspaceSize(inputs, outputs), usual));
  }

  std::vector<FusecOutput> largestOutputs(size_t count) const {
    std::vector<FusecTensor> views;
    views.reserve(inputs.size());
    for (const Tensor &input : inputs)
      views.push_back(
          {input.type(), std::ssize(input.shape()), input.shape().begin()});
    std::vector<FusecOutput> largest(count);
    call(fusec_infer_outputs, context.get(), views.data(), views.size(),
         largest.data(), largest.size());
    return largest;
  }

  std::span<const Tensor> operator()() { return context.run(inputs, outputs); }

  Context context;
  std::vector<Tensor> inputs;
  std::vector<Buffer> outputs;
};

void checkGuards(const Cases &cases, std::initializer_list<Edge> edges) {
  for (const Case &each : cases)
    for (Edge edge : edges)
      require(each.matches(GuardedRun(each, edge)()), "a result changed");
  std::printf("%zu cases stayed inside\n", cases.size());
}

/// Stops runs at several points. With `isEndless`, those runs get the largest
/// int64 as their first input.
void checkCancel(const Case &only, bool isEndless) {
  const std::array forever = {INT64_MAX};
  std::vector<Tensor> inputs = only.inputs;
  if (isEndless)
    inputs[0] = {forever, {}};
  Context context(only.model, {.threads = 2});
  for (int calls : {1, 2, 5}) {
    require(isCancelledAt(calls, /*waits=*/true, context, inputs),
            "it went on");
    require(only.matches(context.run(only.inputs)), "a result changed");
  }

  std::vector<double> fractions;
  context.setProgress([&](double fraction) {
    fractions.push_back(fraction);
    if (isEndless ? fractions.size() == 5 : fraction > 0.5)
      context.cancel();
  });
  try {
    context.run(inputs);
  } catch (const Cancelled &) {
    for (double fraction : fractions)
      std::printf("%f\n", fraction);
  }
}

/// The second case is the first with --state, for all inputs and outputs that
/// it lacks. Both get a series of random first inputs, of float32.
void checkStream(const Cases &cases) {
  constexpr int Frames = 1000;
  const Case &plain = cases[0], &stateful = cases[1];
  auto lacking = [](auto all, auto kept) {
    std::vector<size_t> indices;
    for (size_t index = 0; index < all.size(); ++index)
      if (std::ranges::count(kept, std::string_view(all[index]->name),
                             &FusecTensorInfo::name) == 0)
        indices.push_back(index);
    return indices;
  };
  std::vector olds = lacking(plain.model.inputs(), stateful.model.inputs());
  std::vector news = lacking(plain.model.outputs(), stateful.model.outputs());
  std::vector<std::vector<std::byte>> states;
  std::vector<Tensor> all = plain.inputs, few = stateful.inputs;
  for (size_t index : olds)
    all[index] = {all[index].type(),
                  states.emplace_back(all[index].bytes().size()),
                  all[index].shape()};
  std::vector<float> frame(all[0].values<float>().size());
  all[0] = few[0] = {frame, all[0].shape()};

  Context byHand(plain.model, {.threads = 2}),
      context(stateful.model, {.threads = 2});
  std::mt19937 generator; // NOLINT(bugprone-random-generator-seed)
  int64_t same = 0, allocations = 0;
  for (int count = 0; count < Frames; ++count) {
    std::ranges::generate(frame, [&] {
      return std::uniform_real_distribution<float>(-1, 1)(generator);
    });
    std::span expected = byHand.run(all);
    for (size_t index = 0; index < states.size(); ++index)
      std::ranges::copy(expected[news[index]].bytes(), states[index].begin());
    int64_t before = requests;
    same +=
        std::ranges::equal(context.run(few)[0].bytes(), expected[0].bytes());
    allocations += count ? requests - before : 0;
  }
  require(requests > 0, "allocations are not being counted");
  std::printf(
      "%td frames gave the same bits, with %td allocations after the first\n",
      same, allocations);
}

/// The first input and output are images. Each of their rows ends at a page
/// that can't be touched, or has a gap of one byte after it.
void checkCrops(const Case &only) {
  Context context(only.model, {.threads = 2});
  const Shape large = context.run(only.inputs)[0].shape();
  size_t page = sysconf(_SC_PAGESIZE);
  for (bool hasGuards : {true, false}) {
    auto spread = [&](const Shape &shape, std::span<const std::byte> dense) {
      size_t row = shape[2] * shape[3], rows = shape[0] * shape[1];
      size_t pitch = hasGuards ? (row / page + 2) * page : row + 1;
      std::span bytes = guarded((rows - 1) * pitch + row, Edge::End);
      for (size_t index = 0; index < rows; ++index) {
        if (!dense.empty())
          std::memcpy(&bytes[index * pitch], &dense[index * row], row);
        if (hasGuards)
          mprotect(bytes.data() + index * pitch + row, page, PROT_NONE);
      }
      return Buffer(bytes, pitch);
    };
    std::vector<Tensor> inputs = only.inputs;
    Buffer in = spread(inputs[0].shape(), inputs[0].bytes());
    Buffer out = spread(large, {}), wanted = spread(large, only.expected[0]);
    inputs[0] = {in.bytes, inputs[0].shape(), in.pitch};
    context.run(inputs, {out});
    Buffer held;
    held.pitch = out.pitch;
    const std::byte *own = context.run(inputs, {held})[0].bytes().data();
    size_t row = large[2] * large[3];
    for (size_t at = 0; at < out.bytes.size(); at += out.pitch)
      for (const std::byte *result :
           std::array<const std::byte *, 2>{own, out.bytes.data()})
        require(std::memcmp(result + at, &wanted.bytes[at], row) == 0,
                "a row changed");
    require(hasGuards || std::ranges::equal(out.bytes, wanted.bytes),
            "a gap changed");
  }
  std::printf("the crops match on %s\n", context.placement().device);
}

/// From here on, any system call but the one to exit kills the process.
void forbidSystemCalls() {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const sock_fprog program = {std::size(rules), rules};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "this system has no seccomp");
}

/// A context's first run can't print, sleep or map memory, and leaves the heap.
[[noreturn]] void checkSilence(const Case &only) {
  GuardedRun run(only, Edge::End);
  forbidSystemCalls();
  size_t heap = mallinfo2().uordblks;
  _exit(only.matches(run()) && mallinfo2().uordblks == heap ? 0 : 1);
}

/// Nor can a run in the context's own memory, once it has seen each case.
[[noreturn]] void checkSteadiness(const Cases &cases) {
  Context context(cases[0].model, {.threads = 1});
  auto passes = [&](const Case &each) {
    return each.matches(context.run(each.inputs));
  };
  require(std::ranges::all_of(cases, passes), "a result changed");
  forbidSystemCalls();
  size_t heap = mallinfo2().uordblks;
  bool same = std::ranges::all_of(cases | std::views::reverse, passes);
  _exit(same && mallinfo2().uordblks == heap ? 0 : 1);
}

} // namespace

int main(int argc, char **argv) try {
  require(argc > 2, "usage: fusec-stress CHECK LIBRARY INPUT.npy... [-- ...]");
  Cases cases;
  for (int at = 2; at < argc; ++at) {
    std::string_view library = argv[at];
    auto earlier = std::ranges::find(cases, library, &Case::library);
    Case &added = cases.emplace_back(
        argv[at], earlier == cases.end() ? Model(library) : earlier->model);
    while (++at < argc && std::string_view(argv[at]) != "--")
      added.addInput(argv[at]);
    added.recordExpected();
  }
  std::string_view check = argv[1];
  if (check == "threads")
    checkThreads(cases);
  else if (check == "growth")
    checkGrowth(cases);
  else if (check == "guards")
    checkGuards(cases, {Edge::Start, Edge::End});
  else if (check == "overrun")
    checkGuards(cases, {Edge::PastEnd});
  else if (check == "cancel" || check == "endless")
    checkCancel(cases[0], check == "endless");
  else if (check == "stream")
    checkStream(cases);
  else if (check == "crops")
    checkCrops(cases[0]);
  else if (check == "silence")
    checkSilence(cases[0]);
  else if (check == "steadiness")
    checkSteadiness(cases);
  else
    require(false, "there is no such check");
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
