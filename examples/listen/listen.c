/* Says when somebody speaks in a recording of any length, with Silero's voice
 * detector. That is compiled with --state, so the context remembers what it has
 * heard, and the program gives it only the next samples.
 *
 *   listen RECORDING.wav
 *   listen - < RECORDING.wav */
#include "voice.h"

#include <fusec/runtime.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A window is the last OVERLAP samples of the one before, and STEP new ones. */
enum { SAMPLE_RATE = 16000, OVERLAP = 64, STEP = 512 };

/* Speech starts at a probability of ONSET, and ends with a pause: this many
 * samples below OFFSET. */
static const float ONSET = 0.5f, OFFSET = 0.35f;
enum { PAUSE = SAMPLE_RATE / 10 };

/* A stretch of speech, in samples. Its peak is 0 until it starts. */
typedef struct Speech {
  int64_t start, end;
  float peak;
} Speech;

/* It returns 0, for a function that has not succeeded. */
static int fail(const char *subject, const char *reason) {
  fprintf(stderr, "listen: %s: %s\n", subject, reason);
  return 0;
}

static void finish(Speech *speech) {
  if (speech->peak > 0)
    printf("%.3f %.3f %.3f\n", (double)speech->start / SAMPLE_RATE,
           (double)speech->end / SAMPLE_RATE, speech->peak);
  fflush(stdout);
  speech->peak = 0;
}

/* Takes in the probability of speech from sample `from` up to `to`. */
static void follow(Speech *speech, int64_t from, int64_t to,
                   float probability) {
  int has_started = speech->peak > 0;
  if (probability >= (has_started ? OFFSET : ONSET)) {
    speech->start = has_started ? speech->start : from;
    speech->end = to;
    speech->peak = probability > speech->peak ? probability : speech->peak;
  } else if (has_started && to - speech->end >= PAUSE) {
    finish(speech);
  }
}

/* Reads up to STEP samples, as the mean of the channels, and pads them with
 * silence. `frames` has room for STEP samples of each channel. */
static int64_t read_step(SNDFILE *file, int channels, float *frames,
                         float *samples) {
  int64_t count = sf_readf_float(file, frames, STEP);
  memset(samples, 0, STEP * sizeof *samples);
  for (int64_t at = 0; at < count * channels; ++at)
    samples[at / channels] += frames[at] / (float)channels;
  return count;
}

static int stream(FusecContext *context, SNDFILE *file, int channels,
                  float *frames) {
  float window[OVERLAP + STEP] = {0};
  const int64_t dims[] = {1, OVERLAP + STEP}, rate = SAMPLE_RATE;
  const FusecTensor inputs[] = {{FUSEC_FLOAT32, 2, dims, window},
                                {FUSEC_INT64, 0, NULL, &rate}};
  FusecOutput probability = {0};
  FusecError error;
  Speech speech = {0};
  int64_t heard = 0, count = 0;
  while ((count = read_step(file, channels, frames, window + OVERLAP)) > 0) {
    if (fusec_run(context, inputs, 2, &probability, 1, &error))
      return fail("the model", error.message);
    follow(&speech, heard, heard + count,
           *(const float *)probability.tensor.data);
    heard += count;
    memcpy(window, window + STEP, OVERLAP * sizeof *window);
  }
  finish(&speech);
  return 1;
}

static int listen_to(FusecContext *context, const char *path) {
  SF_INFO format = {0};
  SNDFILE *file = sf_open(path, SFM_READ, &format);
  if (!file)
    return fail(path, sf_strerror(NULL));
  float *frames = malloc(sizeof *frames * STEP * (size_t)format.channels);
  int done = 0;
  if (format.samplerate != SAMPLE_RATE)
    fprintf(stderr,
            "listen: %s: it has %d samples a second, but the model needs %d\n"
            "  help: ffmpeg -i FILE -ar %d -f wav - | listen -\n",
            path, format.samplerate, SAMPLE_RATE, SAMPLE_RATE);
  else if (!frames)
    fail(path, "out of memory");
  else if (stream(context, file, format.channels, frames))
    done = !sf_error(file) || fail(path, sf_strerror(file));
  free(frames);
  sf_close(file);
  return done;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: listen RECORDING.wav\n");
    return 2;
  }
  /* A window is too little work to share. */
  const FusecContextOptions options = {.struct_size = sizeof options,
                                       .threads = 1};
  FusecModel *model = NULL;
  FusecContext *context = NULL;
  FusecError error;
  int done =
      fusec_model_from_artifact(fusec_artifact_voice(), &model, &error) ||
              fusec_context_create(model, &options, &context, &error)
          ? fail("the model", error.message)
          : listen_to(context, argv[1]);
  fusec_context_free(context);
  fusec_model_free(model);
  return !done;
}
