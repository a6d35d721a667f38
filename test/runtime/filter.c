/* filter INPUT OUTPUT [ARTIFACT]: runs a model of one fixed float32 input on
 * raw files, on three threads. It is C, for systems whose C++ library would
 * take minutes to build. With LINKED, the model is the one named "model". */
#include "fusec/runtime.h"

#include <stdio.h>

const FusecArtifact *fusec_artifact_model(void);

static float values[1 << 20];

static FusecStatus load(const char *path, FusecModel **model,
                        FusecError *error) {
#ifdef LINKED
  return fusec_model_from_artifact(fusec_artifact_model(), model, error);
#else
  return fusec_model_load(path, model, error);
#endif
}

static FusecStatus run(const FusecModel *model, FusecContext *context,
                       FILE *out, FusecError *error) {
  const FusecTensorInfo *info = fusec_model_artifact(model)->inputs[0];
  const FusecTensor input = {info->type, info->rank, info->dims, values};
  FusecOutput output = {0};
  FusecStatus status = fusec_run(context, &input, 1, &output, 1, error);
  if (!status)
    fwrite(output.tensor.data, 1, output.size, out);
  return status;
}

int main(int count, char **arguments) {
  const FusecContextOptions options = {sizeof options, 3};
  FILE *in = fopen(arguments[1], "rb"), *out = fopen(arguments[2], "wb");
  FusecModel *model = NULL;
  FusecContext *context = NULL;
  FusecError error = {"no input"};
  int failed = !fread(values, 1, sizeof values, in) ||
               load(arguments[3], &model, &error) ||
               fusec_context_create(model, &options, &context, &error) ||
               run(model, context, out, &error);
  if (failed)
    fprintf(stderr, "%s\n", error.message);
  fusec_context_free(context);
  fusec_model_free(model);
  fclose(in);
  fclose(out);
  return failed;
}
