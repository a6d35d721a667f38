// fusec._runtime: the C API on NumPy arrays and DLPack tensors. _runtime.pyi
// states its contract.
#include "Supervisor.h"
#include "fusec/runtime.h"
#include "runtime/DeviceName.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <deque>
#include <fcntl.h>
#include <map>
#include <memory>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <optional>
#include <span>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>
#include <vector>

namespace nb = nanobind;
using fusec::python::Supervisor;

namespace {

/// Names come from a model file and messages may be cut short, so neither is
/// certain to be UTF-8.
nb::str decode(const char *text) {
  PyObject *result = PyUnicode_DecodeUTF8(
      text, static_cast<Py_ssize_t>(std::strlen(text)), "replace");
  if (!result)
    throw nb::python_error();
  return nb::steal<nb::str>(result);
}

[[noreturn]] void fail(const char *exception, const char *message) {
  nb::object type = nb::module_::import_("fusec._errors").attr(exception);
  PyErr_SetObject(type.ptr(), decode(message).ptr());
  throw nb::python_error();
}

void check(FusecStatus status, const FusecError &error) {
  if (status != FUSEC_OK)
    fail(status == FUSEC_BAD_INPUT   ? "InputError"
         : status == FUSEC_NO_DEVICE ? "NoDeviceError"
                                     : "Error",
         error.message);
}

/// For a call whose arguments are the user's.
void checkInput(FusecStatus status, const FusecError &error) {
  check(status == FUSEC_BAD_ARGUMENT ? FUSEC_BAD_INPUT : status, error);
}

/// Whether a struct of the ABI is recent enough to have the field at `offset`.
template <typename Struct> bool has(const Struct &value, size_t offset) {
  return std::cmp_greater(value.struct_size, offset);
}

const char *pixelFormat(const FusecTensorInfo &info) {
  return has(info, offsetof(FusecTensorInfo, pixel_format)) ? info.pixel_format
                                                            : nullptr;
}

nb::tuple tupleOf(const int64_t *values, size_t count) {
  nb::list result;
  for (int64_t value : std::span(values, count))
    result.append(value);
  return nb::tuple(result);
}

nb::list describe(const FusecTensorInfo *const *tensors, int64_t count) {
  nb::list result;
  for (const FusecTensorInfo *info : std::span(tensors, count)) {
    nb::list shape;
    for (int64_t axis = 0; axis < info->rank; ++axis) {
      if (info->dims[axis] < 0)
        shape.append(decode(info->dim_names[axis]));
      else
        shape.append(info->dims[axis]);
    }
    const char *format = pixelFormat(*info);
    result.append(nb::make_tuple(decode(info->name),
                                 fusec_type_name(info->type), shape,
                                 format ? nb::cast(format) : nb::none()));
  }
  return result;
}

/// An array's memory, which stays put while this lives. It asks for no element
/// format, since NumPy has none for bfloat16.
struct Buffer : Py_buffer {
  Buffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), this, flags) != 0)
      throw nb::python_error();
  }
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer() { PyBuffer_Release(this); }
};

/// A tensor that another library lends through DLPack.
struct Tensor {
  Tensor(nb::handle source, bool writable) {
    nb::ndarray<> forWriting;
    if (writable ? !nb::try_cast(source, forWriting, false)
                 : !nb::try_cast(source, view, false))
      throw nb::type_error(writable ? "DLPack can't lend it for writing"
                                    : "DLPack can't lend it");
    if (writable)
      view = nb::ndarray<nb::ro>(forWriting);
  }

  nb::tuple layout() const {
    nb::dlpack::dtype type = view.dtype();
    return nb::make_tuple(nb::make_tuple(type.code, type.bits, type.lanes),
                          nb::make_tuple(view.device_type(), view.device_id()),
                          tupleOf(view.shape_ptr(), view.ndim()),
                          tupleOf(view.stride_ptr(), view.ndim()),
                          reinterpret_cast<uintptr_t>(view.data()));
  }

  nb::ndarray<nb::ro> view;
};

nb::ndarray<nb::array_api> lend(uintptr_t address,
                                const std::vector<size_t> &shape, uint8_t code,
                                uint8_t bits, std::optional<int> card) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only the number.
  return {reinterpret_cast<void *>(address),
          shape.size(),
          shape.data(),
          /*owner=*/nb::handle(),
          /*strides=*/nullptr,
          nb::dlpack::dtype{code, bits, 1},
          card ? nb::device::cuda::value : nb::device::cpu::value,
          card.value_or(0)};
}

/// A file's bytes, which outlive its name at no cost in memory or descriptors.
class FileImage {
public:
  explicit FileImage(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
      return;
    size = lseek(file, 0, SEEK_END);
    data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
  }
  FileImage(const FileImage &) = delete;
  FileImage &operator=(const FileImage &) = delete;
  ~FileImage() {
    if (data != MAP_FAILED)
      munmap(data, size);
  }

  nb::bytes copy() const {
    if (data == MAP_FAILED)
      throw nb::value_error("the model's library could not be read");
    return nb::bytes(data, size);
  }

private:
  void *data = MAP_FAILED;
  size_t size = 0;
};

struct Deleter {
  void operator()(FusecModel *model) const { fusec_model_free(model); }
  void operator()(FusecPool *pool) const { fusec_pool_free(pool); }
  void operator()(FusecContext *context) const { fusec_context_free(context); }
};

/// Calls a function of the API that makes a `Handle`. A GPU's driver may take
/// seconds to compile the kernels, so other threads go on meanwhile.
template <typename Handle, typename Function, typename... Arguments>
std::unique_ptr<Handle, Deleter> create(Function make, Arguments... arguments) {
  Handle *created = nullptr;
  FusecError error;
  FusecStatus status = [&] {
    nb::gil_scoped_release unlocked;
    return make(arguments..., &created, &error);
  }();
  check(status, error);
  return std::unique_ptr<Handle, Deleter>(created);
}

struct Model {
  explicit Model(const nb::bytes &path)
      : handle(create<FusecModel>(fusec_model_load, path.c_str())),
        file(path.c_str()) {}

  const FusecArtifact &artifact() const {
    return *fusec_model_artifact(handle.get());
  }
  nb::list inputs() const {
    return describe(artifact().inputs, artifact().input_count);
  }
  nb::list outputs() const {
    return describe(artifact().outputs, artifact().output_count);
  }
  nb::list states() const {
    return has(artifact(), offsetof(FusecArtifact, states))
               ? describe(artifact().states, artifact().state_count)
               : nb::list();
  }
  nb::bytes library() const { return file.copy(); }
  /// False also for an artifact that is too old to say.
  bool hasKnownSizes() const {
    const FusecVariant &variant = *artifact().variants[0];
    return has(variant, offsetof(FusecVariant, block_count)) &&
           variant.block_count == 0;
  }

  std::unique_ptr<FusecModel, Deleter> handle;
  FileImage file;
};

struct Pool {
  explicit Pool(int64_t threads)
      : handle(create<FusecPool>(fusec_pool_create, threads)) {}

  std::unique_ptr<FusecPool, Deleter> handle;
};

class Context {
public:
  Context(const Model &owner, int64_t threads, const char *device,
          const Pool *pool, uint64_t seed)
      : artifact(owner.artifact()), outputs(artifact.output_count) {
    // A run on the host's memory always ends before `run` returns.
    FusecContextOptions options = {.struct_size = sizeof options,
                                   .threads = pool ? 0 : threads,
                                   .device = device,
                                   .pool = pool ? pool->handle.get() : nullptr,
                                   .pinned_in_place = 1};
    handle = create<FusecContext>(fusec_context_create, owner.handle.get(),
                                  &options);
    FusecError error;
    check(fusec_context_set_seed(handle.get(), seed, &error), error);
    check(fusec_context_set_progress(handle.get(), Supervisor::proceed,
                                     &supervisor, &error),
          error);
  }

  nb::tuple placement() const {
    const FusecPlacement &where = *fusec_context_placement(handle.get());
    return nb::make_tuple(where.device, decode(where.name), where.processor,
                          decode(where.reason), where.fell_back != 0);
  }

  nb::list infer(const nb::list &arrays) {
    std::deque<Buffer> buffers;
    std::vector<FusecTensor> inputs = borrowInputs(arrays, buffers);
    FusecError error;
    check(fusec_infer_outputs(handle.get(), inputs.data(), inputs.size(),
                              outputs.data(), outputs.size(), &error),
          error);
    nb::list shapes;
    for (const FusecOutput &output : outputs)
      shapes.append(tupleOf(output.tensor.dims, output.tensor.rank));
    return shapes;
  }

  /// Unless it `waits`, it leaves the run pending, and a later call reports its
  /// failure.
  void run(const nb::list &arrays, const nb::list &places, uintptr_t stream,
           nb::handle options, nb::handle progress, bool handlesSignals,
           bool waits) {
    std::deque<Buffer> buffers;
    std::vector<FusecTensor> inputs = borrowInputs(arrays, buffers);
    if (places.size() != outputs.size())
      throw nb::value_error("wrong number of outputs");
    for (size_t index = 0; index < outputs.size(); ++index) {
      FusecOutput &output = outputs[index] = {};
      if (places[index].is_none())
        continue;
      View place = borrow(places[index], *artifact.outputs[index],
                          PyBUF_STRIDED, buffers);
      output.buffer = const_cast<void *>(place.tensor.data);
      output.buffer_size = place.size();
    }

    FusecError error;
    FusecStatus status =
        supervisor.supervise(options, progress, handlesSignals, [&] {
          if (FusecStatus failed =
                  waitUntil(waits ? 0 : FUSEC_MAX_PENDING_RUNS - 1, error))
            return failed;
          if (FusecStatus failed = fusec_start(
                  handle.get(), inputs.data(), inputs.size(), outputs.data(),
                  // NOLINTNEXTLINE(performance-no-int-to-ptr)
                  outputs.size(), reinterpret_cast<void *>(stream), &error))
            return failed;
          ++pending;
          return waits ? waitUntil(0, error) : FUSEC_OK;
        });
    if (status == FUSEC_CANCELLED)
      fail("CancelledError",
           "the run was stopped, because its options say `terminate`");
    // Such as a place that turns out too small for its output.
    checkInput(status, error);
  }

  nb::tuple shape(size_t index) const {
    const FusecTensor &tensor = outputs.at(index).tensor;
    return tupleOf(tensor.dims, tensor.rank);
  }

  void copy(size_t index, nb::handle array) const {
    const FusecOutput &output = outputs.at(index);
    Buffer view(array, PyBUF_CONTIG);
    if (output.buffer || std::cmp_not_equal(view.len, output.size))
      throw nb::value_error("the context holds no such output");
    std::copy_n(static_cast<const char *>(output.tensor.data), output.size,
                static_cast<char *>(view.buf));
  }

  void resetState() {
    FusecError error;
    check(fusec_context_reset_state(handle.get(), &error), error);
  }

  nb::bytes saveState() {
    FusecError error;
    size_t size = 0;
    check(fusec_context_save_state(handle.get(), nullptr, 0, &size, &error),
          error);
    std::vector<char> saved(size);
    check(fusec_context_save_state(handle.get(), saved.data(), size, &size,
                                   &error),
          error);
    return nb::bytes(saved.data(), size);
  }

  void restoreState(nb::handle saved) {
    Buffer view(saved, PyBUF_SIMPLE);
    FusecError error;
    checkInput(
        fusec_context_restore_state(handle.get(), view.buf, view.len, &error),
        error);
  }

private:
  /// Ends the oldest runs until no more than `left` are pending.
  FusecStatus waitUntil(int left, FusecError &error) {
    FusecStatus status = FUSEC_OK;
    for (; pending > left && !status; --pending)
      status = fusec_wait(handle.get(), &error);
    return status;
  }

  /// A tensor of the caller's. It has a pitch if it is an image of several
  /// rows.
  struct View {
    /// From its first element to the end of its last.
    size_t size() const {
      const int64_t *dims = tensor.dims;
      if (pitch)
        return (dims[0] * dims[1] - 1) * pitch + dims[2] * dims[3];
      size_t bytes = fusec_type_size(tensor.type);
      for (int64_t extent : std::span(dims, tensor.rank))
        bytes *= extent;
      return bytes;
    }

    FusecTensor tensor;
    size_t pitch = 0;
  };

  std::vector<FusecTensor> borrowInputs(const nb::list &arrays,
                                        std::deque<Buffer> &buffers) {
    if (std::cmp_not_equal(arrays.size(), artifact.input_count))
      throw nb::value_error("wrong number of inputs");
    for (const auto &[name, pitch] : std::exchange(pitches, {}))
      setPitch(name, 0);
    std::vector<FusecTensor> inputs(arrays.size());
    for (size_t index = 0; index < inputs.size(); ++index)
      inputs[index] = borrow(arrays[index], *artifact.inputs[index],
                             PyBUF_STRIDED_RO, buffers)
                          .tensor;
    return inputs;
  }

  /// Also gives the context the pitch of an image.
  View borrow(nb::handle value, const FusecTensorInfo &info, int flags,
              std::deque<Buffer> &buffers) {
    View result;
    const int64_t *strides = nullptr; // In bytes, for an image.
    if (nb::isinstance<Tensor>(value)) {
      const auto &view = nb::inst_ptr<Tensor>(value)->view;
      result.tensor = {info.type, static_cast<int64_t>(view.ndim()),
                       view.shape_ptr(), view.data()};
      strides = view.stride_ptr();
    } else {
      Buffer &view = buffers.emplace_back(value, flags);
      if (static_cast<size_t>(view.itemsize) != fusec_type_size(info.type))
        throw nb::type_error("wrong element size");
      result.tensor = {info.type, view.ndim, view.shape, view.buf};
      strides = view.strides;
    }
    if (!pixelFormat(info) || result.tensor.rank != 4 || result.size() == 0)
      return result;
    const int64_t *dims = result.tensor.dims;
    result.pitch = dims[1] > 1 ? strides[1] : dims[0] > 1 ? strides[0] : 0;
    if (pitches.emplace(info.name, result.pitch).first->second != result.pitch)
      fail("InputError", ("the images named '" + std::string(info.name) +
                          "' need the same pitch")
                             .c_str());
    setPitch(info.name, result.pitch);
    return result;
  }

  void setPitch(const std::string &name, size_t pitch) {
    FusecError error;
    checkInput(
        fusec_context_set_pitch(handle.get(), name.c_str(), pitch, &error),
        error);
  }

  const FusecArtifact &artifact;
  std::vector<FusecOutput> outputs;      ///< Of the last call.
  std::map<std::string, size_t> pitches; ///< Those that it set.
  int pending = 0;
  Supervisor supervisor;
  std::unique_ptr<FusecContext, Deleter> handle;
};

nb::object cardIndex(const nb::bytes &device) {
  auto name = fusec::DeviceName::parse({device.c_str(), device.size()});
  if (!name)
    throw nb::value_error("not a device");
  return name->kind == fusec::DeviceName::Cpu ? nb::none()
                                              : nb::cast(name->card);
}

int64_t cudaCapability(int64_t index) {
  int64_t capability = 0;
  FusecError error;
  check(fusec_cuda_capability(index, &capability, &error), error);
  return capability;
}

void preferHugePages(uintptr_t address, size_t bytes) {
  size_t skipped = -address % static_cast<size_t>(getpagesize());
  if (bytes > skipped)
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only the number.
    madvise(reinterpret_cast<void *>(address + skipped), bytes - skipped,
            MADV_HUGEPAGE);
}

} // namespace

NB_MODULE(_runtime, module) {
  // A daemon thread may rightly hold a session when the interpreter exits.
  nb::set_leak_warnings(false);
  module.attr("MAX_THREADS") = FUSEC_MAX_THREADS;
  module.attr("VERSION") = FUSEC_VERSION;
  module.def("card_index", cardIndex);
  module.def("cuda_capability", cudaCapability);
  module.def("host_processor", fusec_host_processor);
  module.def("lend", lend, nb::rv_policy::reference, nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg().none());
  module.def("prefer_huge_pages", preferHugePages);
  module.def("terminate", Supervisor::terminate);
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<nb::handle, bool>())
      .def("layout", &Tensor::layout);
  nb::class_<Model>(module, "Model")
      .def(nb::init<const nb::bytes &>())
      .def("inputs", &Model::inputs)
      .def("outputs", &Model::outputs)
      .def("states", &Model::states)
      .def("has_known_sizes", &Model::hasKnownSizes)
      .def("library", &Model::library);
  nb::class_<Pool>(module, "Pool", nb::is_weak_referenceable())
      .def(nb::init<int64_t>());
  nb::class_<Context>(module, "Context")
      .def(nb::init<const Model &, int64_t, const char *, const Pool *,
                    uint64_t>(),
           nb::arg("model"), nb::arg("threads"), nb::arg("device"),
           nb::arg("pool").none(), nb::arg("seed"), nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 5>())
      .def("placement", &Context::placement)
      .def("infer", &Context::infer)
      .def("run", &Context::run, nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("shape", &Context::shape)
      .def("copy", &Context::copy)
      .def("reset_state", &Context::resetState)
      .def("save_state", &Context::saveState)
      .def("restore_state", &Context::restoreState);
}
