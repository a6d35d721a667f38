/* An artifact written by hand:
 *   y[r, c] = SCALE * x[r, c] + bias[r, 0]    sums[r] = the sum of y[r, :]
 * It refuses 13 columns, and a run fails on a NaN bias. */
#include "fusec/abi.h"

#include <stddef.h>

#ifndef SCALE
#define SCALE 2
#endif

#if defined(NO_NOTE)
#elif defined(_WIN32)
__attribute__((section(FUSEC_NOTE_PE_SECTION), used)) static const struct {
  uint32_t format_version;
  char symbol[24];
} note = {FUSEC_FORMAT_VERSION, "fusec_affine_artifact"};
#else
__attribute__((section(".note.fusec"), aligned(4), used)) static const struct {
  uint32_t owner_size, contents_size, type;
  char owner[8];
  uint32_t format_version;
  char symbol[24];
} note = {sizeof FUSEC_NOTE_OWNER, 4 + sizeof "fusec_affine_artifact",
          FUSEC_NOTE_TYPE,         FUSEC_NOTE_OWNER,
          FUSEC_FORMAT_VERSION,    "fusec_affine_artifact"};
#endif

static const float scale = SCALE;

static const char *prepare(const int64_t *symbols, int64_t threads,
                           int64_t *output_dims, int64_t *workspace_bytes) {
  if (symbols[1] == 13)
    return "cols must not be 13";
  output_dims[0] = output_dims[2] = symbols[0];
  output_dims[1] = symbols[1];
  *workspace_bytes = threads * symbols[1] * (int64_t)sizeof(float);
  return NULL;
}

typedef struct {
  const FusecCall *call;
  const float *scale;
} Closure;

/* Goes through the worker's scratch, so that a shared index gives wrong sums.
 */
static void affine_row(void *closure, int64_t row, int64_t worker) {
  const FusecCall *call = ((Closure *)closure)->call;
  const int64_t cols = call->symbols[1];
  const float factor = *((Closure *)closure)->scale;
  const float *x = call->inputs[0], *bias = call->inputs[1];
  float *scratch = (float *)call->workspace + worker * cols;
  float *y = call->outputs[0];
  for (int64_t col = 0; col < cols; ++col)
    scratch[col] = factor * x[row * cols + col] + bias[row];
  for (int64_t col = 0; col < cols; ++col)
    y[row * cols + col] = scratch[col];
}

static void sum_row(void *closure, int64_t row, int64_t worker) {
  const FusecCall *call = ((Closure *)closure)->call;
  const int64_t cols = call->symbols[1];
  const float *y = call->outputs[0];
  float *sums = call->outputs[1];
  sums[row] = 0;
  for (int64_t col = 0; col < cols; ++col)
    sums[row] += y[row * cols + col];
}

static const char *run(const FusecCall *call, const void *weights) {
  const int64_t rows = call->symbols[0];
  const float *bias = call->inputs[1];
  Closure closure = {call, weights};
  for (int64_t row = 0; row < rows; ++row)
    if (__builtin_isnan(bias[row]))
      return "the bias is NaN";
  for (int64_t step = 0; step < 2; ++step) {
    const int64_t elements = rows * call->symbols[1];
    if (rows > 0)
      call->parallel_for(call->pool, step ? sum_row : affine_row, &closure,
                         rows);
    if (call->after_step)
      call->after_step(call->observer, step, (2 - step) * elements,
                       4 * ((2 - step) * elements + rows));
  }
  return NULL;
}

static const char *const names[] = {"rows", "cols"};
static const char *const column_names[] = {"rows", NULL};
static const int64_t matrix[] = {-1, -1}, column[] = {-1, 1};

static const FusecTensorInfo tensors[] = {
    {sizeof(FusecTensorInfo), "x", FUSEC_FLOAT32, 2, matrix, names},
    {sizeof(FusecTensorInfo), "bias", FUSEC_FLOAT32, 2, column, column_names},
    {sizeof(FusecTensorInfo), "y", FUSEC_FLOAT32, 2, matrix, names},
    {sizeof(FusecTensorInfo), "sums", FUSEC_FLOAT32, 1, matrix, names}};
static const FusecTensorInfo *const inputs[] = {&tensors[0], &tensors[1]};
static const FusecTensorInfo *const outputs[] = {&tensors[2], &tensors[3]};

static const FusecStepInfo step_infos[] = {
    {sizeof(FusecStepInfo), "map", "loops", "[rows,cols]", "Mul, Add"},
    {sizeof(FusecStepInfo), "reduce", "loops", "[rows]", "ReduceSum"}};
static const FusecStepInfo *const steps[] = {&step_infos[0], &step_infos[1]};

#if defined(__x86_64__)
#define BASELINE "x86-64"
#else
#define BASELINE "armv8-a"
#endif
static const FusecVariant variant = {
    sizeof variant, BASELINE,     prepare,         run,
    &scale,         sizeof scale, .step_count = 2, .steps = steps};
#ifdef WITH_CUDA
#include "affine_cuda.inc"
static const FusecVariant *const variants[] = {&sm_90, &sm_75, &variant};
#else
static const FusecVariant *const variants[] = {&variant};
#endif

const FusecArtifact *fusec_affine_artifact(void) {
  static const FusecArtifact artifact = {
      .format_version = FUSEC_FORMAT_VERSION,
      .struct_size = sizeof artifact,
      .name = "affine",
      .symbol_count = 2,
      .symbols = names,
      .input_count = 2,
      .inputs = inputs,
      .output_count = 2,
      .outputs = outputs,
      .variant_count = sizeof variants / sizeof(const FusecVariant *),
      .variants = variants,
  };
  return &artifact;
}
