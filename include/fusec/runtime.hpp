// runtime.h for C++20: owners that free what they hold, spans, and exceptions.
//
//   fusec::Model model("out");
//   fusec::Context context(model);
//   auto outputs = context.run({{image, {1, 3, 112, 112}}});
//   std::span<const float> embedding = outputs[0].values<float>();
//
// Each owner's get() gives its handle, for the rest of the C API.
#ifndef FUSEC_RUNTIME_HPP
#define FUSEC_RUNTIME_HPP

#include "fusec/runtime.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace fusec {
// Keeps these names apart from those inside the static runtime.
inline namespace v1 {

class Error : public std::runtime_error {
public:
  Error(FusecStatus status, const std::string &message)
      : std::runtime_error(message), code(status) {}

  FusecStatus status() const noexcept { return code; }

private:
  FusecStatus code;
};

/// The Error of a run that was cancelled.
class Cancelled : public Error {
public:
  explicit Cancelled(const std::string &message)
      : Error(FUSEC_CANCELLED, message) {}
};

/// Calls a function of the C API, without its last argument, and throws if it
/// fails.
template <typename Function, typename... Arguments>
void call(Function function, Arguments... arguments) {
  FusecError error;
  FusecStatus status = function(arguments..., &error);
  if (status == FUSEC_CANCELLED)
    throw Cancelled(error.message);
  if (status)
    throw Error(status, error.message);
}

/// The element type that a C++ type holds.
template <typename T> consteval FusecType typeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  constexpr bool Signed = std::is_signed_v<T>;
  if (std::is_same_v<T, bool>)
    return FUSEC_BOOL;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 8   ? FUSEC_FLOAT64
           : sizeof(T) == 4 ? FUSEC_FLOAT32
                            : FUSEC_FLOAT16;
  return sizeof(T) == 8   ? (Signed ? FUSEC_INT64 : FUSEC_UINT64)
         : sizeof(T) == 4 ? (Signed ? FUSEC_INT32 : FUSEC_UINT32)
         : sizeof(T) == 2 ? (Signed ? FUSEC_INT16 : FUSEC_UINT16)
                          : (Signed ? FUSEC_INT8 : FUSEC_UINT8);
}

/// A tensor's extents, held without allocating.
class Shape {
public:
  static constexpr size_t MaxRank = 16;

  Shape() = default;
  Shape(std::initializer_list<int64_t> extents) : Shape(std::span(extents)) {}
  template <std::convertible_to<std::span<const int64_t>> Range>
  Shape(const Range &extents) : Shape(std::span<const int64_t>(extents)) {}
  Shape(std::span<const int64_t> extents) : rank(extents.size()) {
    if (rank > MaxRank)
      throw Error(FUSEC_BAD_ARGUMENT,
                  "a shape of over 16 axes needs runtime.h");
    std::ranges::copy(extents, dims.begin());
  }

  size_t size() const noexcept { return rank; }
  const int64_t *begin() const noexcept { return dims.data(); }
  const int64_t *end() const noexcept { return dims.data() + rank; }
  int64_t operator[](size_t axis) const noexcept { return dims[axis]; }
  bool operator==(const Shape &) const = default;

private:
  std::array<int64_t, MaxRank> dims = {};
  size_t rank = 0;
};

/// A view of a row-major tensor. It does not own the elements.
class Tensor {
public:
  /// For example `{pixels, {1, 3, height, width}}`, from a vector or a span.
  template <std::ranges::contiguous_range Range>
  Tensor(const Range &values, const Shape &shape)
      : Tensor(typeOf<std::ranges::range_value_t<Range>>(),
               std::as_bytes(std::span(values)), shape) {}

  /// For any type, such as FUSEC_BFLOAT16.
  Tensor(FusecType type, std::span<const std::byte> bytes, const Shape &shape)
      : elementType(type), contents(bytes), extents(shape) {
    // The runtime refuses a shape that is negative or large enough to wrap.
    size_t needed = fusec_type_size(type);
    for (int64_t extent : shape)
      needed *= static_cast<size_t>(extent);
    if (needed != bytes.size())
      throw Error(FUSEC_BAD_INPUT,
                  "a tensor has " + std::to_string(bytes.size()) +
                      " bytes, but its shape needs " + std::to_string(needed));
  }

  /// An image [N,H,W,C] whose rows start `pitch` bytes apart. `pixels` starts
  /// at its first pixel, and may go on after its last, as the rest of a frame
  /// does.
  template <std::ranges::contiguous_range Range>
    requires(sizeof(std::ranges::range_value_t<Range>) == 1)
  Tensor(const Range &pixels, const Shape &shape, size_t pitch)
      : elementType(FUSEC_UINT8), contents(std::as_bytes(std::span(pixels))),
        extents(shape), rowPitch(pitch) {
    if (shape.size() != 4)
      throw Error(FUSEC_BAD_INPUT, "an image's shape is [N,H,W,C]");
    auto extent = [&](size_t axis) { return static_cast<size_t>(shape[axis]); };
    size_t rows = extent(0) * extent(1), row = extent(2) * extent(3);
    size_t needed = rows && row ? (rows - 1) * (pitch ? pitch : row) + row : 0;
    if (needed > contents.size())
      throw Error(FUSEC_BAD_INPUT, "an image has " +
                                       std::to_string(contents.size()) +
                                       " bytes, but its shape and pitch need " +
                                       std::to_string(needed));
    contents = contents.first(needed);
  }

  FusecType type() const noexcept { return elementType; }
  const Shape &shape() const noexcept { return extents; }
  /// 0 if it is dense. Otherwise `bytes` and `values` include the gaps.
  size_t pitch() const noexcept { return rowPitch; }
  std::span<const std::byte> bytes() const noexcept { return contents; }

  /// Throws unless `T` is the element type.
  template <typename T> std::span<const T> values() const {
    if (typeOf<T>() != elementType)
      throw Error(FUSEC_BAD_ARGUMENT, std::string("the tensor holds ") +
                                          fusec_type_name(elementType) +
                                          ", not " +
                                          fusec_type_name(typeOf<T>()));
    return {reinterpret_cast<const T *>(contents.data()),
            contents.size() / sizeof(T)};
  }

private:
  FusecType elementType;
  std::span<const std::byte> contents;
  Shape extents;
  size_t rowPitch = 0;
};

/// The application's memory for an output, or by default the context's.
struct Buffer {
  Buffer() = default;
  /// An image's rows start `rowPitch` bytes apart, unless that is 0.
  template <std::ranges::contiguous_range Range>
  Buffer(Range &&memory, size_t rowPitch = 0)
      : bytes(std::as_writable_bytes(std::span(memory))), pitch(rowPitch) {
    // An empty vector is too small a buffer, not the lack of one.
    alignas(8) static std::byte nowhere[1];
    if (!bytes.data())
      bytes = std::span(nowhere).first(0);
  }

  std::span<std::byte> bytes;
  size_t pitch = 0;
};

/// An argument that is a braced list, or any array of `T`.
template <typename T> struct List : std::span<const T> {
  List() = default;
  List(std::initializer_list<T> items)
      : std::span<const T>(items.begin(), items.size()) {}
  template <std::convertible_to<std::span<const T>> Range>
  List(const Range &items) : std::span<const T>(items) {}
};

/// An immutable model, which its copies and its contexts share.
class Model {
public:
  /// Loads a library, or the one in a folder.
  explicit Model(const std::filesystem::path &path)
      : Model(fusec_model_load,
              reinterpret_cast<const char *>(path.u8string().c_str())) {}
  /// Takes fusec_artifact_NAME() of a model that is linked in.
  explicit Model(const FusecArtifact *artifact)
      : Model(fusec_model_from_artifact, artifact) {}

  std::span<const FusecTensorInfo *const> inputs() const noexcept {
    const FusecArtifact &artifact = *fusec_model_artifact(get());
    return {artifact.inputs, static_cast<size_t>(artifact.input_count)};
  }
  std::span<const FusecTensorInfo *const> outputs() const noexcept {
    const FusecArtifact &artifact = *fusec_model_artifact(get());
    return {artifact.outputs, static_cast<size_t>(artifact.output_count)};
  }
  const FusecModel *get() const noexcept { return handle.get(); }

private:
  template <typename Function, typename Source>
  Model(Function create, Source source) {
    FusecModel *model = nullptr;
    call(create, source, &model);
    handle.reset(model, fusec_model_free);
  }

  std::shared_ptr<FusecModel> handle;
};

/// Threads, which its copies and its contexts share.
class Pool {
public:
  /// `threads` includes the caller. Zero means one for each CPU.
  explicit Pool(int64_t threads = 0) {
    FusecPool *pool = nullptr;
    call(fusec_pool_create, threads, &pool);
    handle.reset(pool, fusec_pool_free);
  }

  FusecPool *get() const noexcept { return handle.get(); }

private:
  std::shared_ptr<FusecPool> handle;
};

/// As in FusecContextOptions.
struct Options {
  int64_t threads = 0;
  const char *device = nullptr;
  std::optional<Pool> pool = {};
  FusecParallelFor parallelFor = nullptr;
  void *parallelForUser = nullptr;
  bool pinnedInPlace = false;
};

/// One caller's memory and threads. It keeps its model and pool alive.
class Context {
public:
  explicit Context(const Model &model, const Options &options = {})
      : owner(std::make_unique<Owner>(model, options.pool)),
        outputViews(model.outputs().size()),
        inputPitches(model.inputs().size()), outputPitches(outputViews.size()) {
    const FusecContextOptions settings = {
        sizeof settings,      options.threads,
        options.device,       options.pool ? options.pool->get() : nullptr,
        options.parallelFor,  options.parallelForUser,
        options.pinnedInPlace};
    call(fusec_context_create, model.get(), &settings, &owner->handle);
    inputViews.reserve(model.inputs().size());
    results.reserve(outputViews.size());
  }

  /// Runs the model, and allocates no more than fusec_run does. `buffers` are
  /// for the first outputs. The results last until the context's next run.
  std::span<const Tensor> run(List<Tensor> inputs, List<Buffer> buffers = {}) {
    bind(inputs, buffers);
    try {
      call(fusec_run, get(), inputViews.data(), inputViews.size(),
           outputViews.data(), outputViews.size());
    } catch (const Error &) {
      if (owner->thrown)
        std::rethrow_exception(std::exchange(owner->thrown, nullptr));
      throw;
    }
    results.clear();
    for (const FusecOutput &output : outputViews) {
      const FusecTensor &tensor = output.tensor;
      std::span bytes(static_cast<const std::byte *>(tensor.data), output.size);
      Shape shape(std::span(tensor.dims, static_cast<size_t>(tensor.rank)));
      size_t pitch = outputPitches[results.size()];
      results.push_back(
          pitch ? Tensor(bytes, shape, pitch)
                : Tensor(static_cast<FusecType>(tensor.type), bytes, shape));
    }
    return results;
  }

  /// The bytes of workspace that `run` needs for these arguments.
  size_t workspaceSize(List<Tensor> inputs, List<Buffer> buffers = {}) {
    bind(inputs, buffers);
    size_t size = 0;
    call(fusec_workspace_size, get(), inputViews.data(), inputViews.size(),
         outputViews.data(), outputViews.size(), &size);
    return size;
  }

  /// See fusec_context_set_workspace.
  void setWorkspace(std::span<std::byte> memory) {
    call(fusec_context_set_workspace, get(), memory.data(), memory.size());
  }

  /// See fusec_context_set_seed.
  void setSeed(uint64_t seed) { call(fusec_context_set_seed, get(), seed); }

  /// See fusec_context_reset_state, and the two functions after it.
  void resetState() { call(fusec_context_reset_state, get()); }
  std::vector<std::byte> saveState() {
    size_t size = 0;
    call(fusec_context_save_state, get(), nullptr, size, &size);
    std::vector<std::byte> saved(size);
    call(fusec_context_save_state, get(), saved.data(), size, &size);
    return saved;
  }
  void restoreState(std::span<const std::byte> saved) {
    call(fusec_context_restore_state, get(), saved.data(), saved.size());
  }

  /// Has the run in progress throw Cancelled. Any thread may call it.
  void cancel() const noexcept { fusec_context_cancel(get()); }

  /// See fusec_context_set_progress. To stop the run, `progress` calls
  /// cancel(), or throws, and `run` then throws the same.
  void setProgress(std::function<void(double fraction)> progress) {
    call(fusec_context_set_progress, get(), progress ? Owner::report : nullptr,
         owner.get());
    owner->progress = std::move(progress);
  }

  const FusecPlacement &placement() const noexcept {
    return *fusec_context_placement(get());
  }
  FusecContext *get() const noexcept { return owner->handle; }

private:
  /// One object, so that an assignment too frees the context before its model.
  struct Owner {
    Owner(Model used, std::optional<Pool> threads)
        : model(std::move(used)), pool(std::move(threads)) {}
    Owner(const Owner &) = delete;
    Owner &operator=(const Owner &) = delete;
    ~Owner() { fusec_context_free(handle); }

    static int report(void *user, double fraction) noexcept {
      Owner &self = *static_cast<Owner *>(user);
      try {
        self.progress(fraction);
        return 0;
      } catch (...) {
        self.thrown = std::current_exception();
        return 1;
      }
    }

    Model model;
    std::optional<Pool> pool;
    FusecContext *handle = nullptr;
    std::function<void(double)> progress;
    std::exception_ptr thrown; ///< By `progress`.
  };

  void setPitch(const FusecTensorInfo &info, size_t &current, size_t wanted) {
    if (wanted != current)
      call(fusec_context_set_pitch, get(), info.name, wanted);
    current = wanted;
  }

  void bind(List<Tensor> inputs, List<Buffer> buffers) {
    if (buffers.size() > outputViews.size())
      throw Error(FUSEC_BAD_ARGUMENT, "there are more buffers than outputs");
    inputViews.clear();
    for (const Tensor &input : inputs)
      inputViews.push_back({input.type(),
                            static_cast<int64_t>(input.shape().size()),
                            input.shape().begin(), input.bytes().data()});
    std::ranges::fill(outputViews, FusecOutput{});
    for (size_t index = 0; index < buffers.size(); ++index) {
      outputViews[index].buffer = buffers[index].bytes.data();
      outputViews[index].buffer_size = buffers[index].bytes.size();
    }
    for (size_t index = 0; index < inputPitches.size(); ++index)
      setPitch(*owner->model.inputs()[index], inputPitches[index],
               index < inputs.size() ? inputs[index].pitch() : 0);
    for (size_t index = 0; index < outputPitches.size(); ++index)
      setPitch(*owner->model.outputs()[index], outputPitches[index],
               index < buffers.size() ? buffers[index].pitch : 0);
  }

  std::unique_ptr<Owner> owner;
  std::vector<FusecTensor> inputViews;
  std::vector<FusecOutput> outputViews;
  std::vector<size_t> inputPitches, outputPitches; ///< As the runtime has them.
  std::vector<Tensor> results;
};

} // namespace v1
} // namespace fusec

#endif // FUSEC_RUNTIME_HPP
