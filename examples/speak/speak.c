/* Turns phoneme ids into speech, with a Piper voice that is linked into the
 * program. VARIATION scales the voice's randomness: 0 has none, 1 is usual.
 *
 *   speak OUTPUT.wav [VARIATION] < IDS */
#include "voice.h"

#include <fusec/runtime.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_IDS = 4096, SAMPLE_RATE = 22050 };

/* From the voice's .onnx.json: "noise_scale", "length_scale" and "noise_w". */
static const float SOUND_NOISE = 0.667f, SLOWNESS = 1, TIMING_NOISE = 0.333f;

/* Returns how many there are, or 0 after a mistake. */
static int64_t read_ids(int64_t ids[MOST_IDS]) {
  int64_t count = 0;
  for (char word[32]; scanf("%31s", word) == 1;) {
    char *end = NULL;
    if (count == MOST_IDS)
      return 0;
    ids[count++] = strtoimax(word, &end, 10);
    if (*end)
      return 0;
  }
  return count;
}

/* A WAV file's numbers start with their lowest byte. */
static void put(FILE *file, uint32_t value, int bytes) {
  for (int byte = 0; byte < bytes; ++byte)
    fputc((int)(value >> 8 * byte & 0xff), file);
}

static int write_wav(const char *path, const float *samples, uint32_t count) {
  FILE *file = fopen(path, "wb");
  if (!file)
    return 0;
  fputs("RIFF", file);
  put(file, 36 + 2 * count, 4); /* The bytes that follow. */
  fputs("WAVEfmt ", file);
  put(file, 16, 4); /* The bytes up to "data". */
  put(file, 1, 2);  /* Samples are integers. */
  put(file, 1, 2);  /* Channels. */
  put(file, SAMPLE_RATE, 4);
  put(file, 2 * SAMPLE_RATE, 4); /* Bytes per second. */
  put(file, 2, 2);               /* Bytes per sample. */
  put(file, 16, 2);              /* Bits per sample. */
  fputs("data", file);
  put(file, 2 * count, 4);
  /* The voice ends in a tanh, so each sample is from -1 to 1. */
  for (uint32_t at = 0; at < count; ++at)
    put(file, (uint32_t)(int32_t)(samples[at] * INT16_MAX), 2);
  int failed = ferror(file);
  return !fclose(file) && !failed;
}

static int speak(const int64_t *ids, int64_t count, float variation,
                 const char *path) {
  const float scales[] = {SOUND_NOISE * variation, SLOWNESS,
                          TIMING_NOISE * variation};
  const int64_t sentence[] = {1, count}, one = 1, three = 3;
  const FusecTensor inputs[] = {{FUSEC_INT64, 2, sentence, ids},
                                {FUSEC_INT64, 1, &one, &count},
                                {FUSEC_FLOAT32, 1, &three, scales}};
  /* Only the run finds out how long the speech is, so the context holds it. */
  FusecOutput wave = {0};
  FusecModel *model = NULL;
  FusecContext *context = NULL;
  FusecError error;
  int failed =
      fusec_model_from_artifact(fusec_artifact_voice(), &model, &error) ||
      fusec_context_create(model, NULL, &context, &error) ||
      fusec_run(context, inputs, 3, &wave, 1, &error);
  if (failed) {
    fprintf(stderr, "speak: %s\n", error.message);
  } else if (!write_wav(path, wave.tensor.data, wave.size / sizeof(float))) {
    fprintf(stderr, "speak: can't write %s\n", path);
    failed = 1;
  }
  fusec_context_free(context);
  fusec_model_free(model);
  return failed;
}

int main(int argc, char **argv) {
  char *end = "";
  float variation = argc == 3 ? strtof(argv[2], &end) : 1;
  if (argc < 2 || argc > 3 || *end) {
    fprintf(stderr, "usage: speak OUTPUT.wav [VARIATION] < IDS\n");
    return 2;
  }
  static int64_t ids[MOST_IDS];
  int64_t count = read_ids(ids);
  if (count == 0) {
    fprintf(stderr, "speak: the input must be 1 to %d whole numbers\n",
            MOST_IDS);
    return 1;
  }
  return speak(ids, count, variation, argv[1]);
}
