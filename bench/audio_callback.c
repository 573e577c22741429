// Runs a model file on blocks of audio, as a plug-in would. It prints the median time of a block,
// and the page faults of all blocks.
#define _POSIX_C_SOURCE 200809L
#include <mind/mind.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum { kBlock = 64, kBlocks = 20001 };

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static long page_faults(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void check(mind_status status) {
  if (status == MIND_OK) return;
  fprintf(stderr, "%s\n", mind_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  static double times[kBlocks];
  float in[kBlock];
  float out[kBlock] = {0};
  for (int i = 0; i < kBlocks; ++i) times[i] = seconds_now();  // Takes our own page faults.
  for (int i = 0; i < kBlock; ++i) in[i] = (float)(i % 16 - 8) / 8;

  const int64_t shape[] = {kBlock, 1};
  const mind_tensor example = {MIND_F32, 2, shape, in, NULL};
  mind_model* model = NULL;
  mind_extreme* engine = NULL;
  check(mind_model_load(argc == 2 ? argv[1] : NULL, NULL, &model));
  check(mind_extreme_create(model, &example, 1, 1, &engine));

  const long faults_before = page_faults();
  for (int i = 0; i < kBlocks; ++i) {
    const double start = seconds_now();
    check(mind_extreme_infer(engine, in, sizeof in, out, sizeof out));
    times[i] = seconds_now() - start;
  }
  const long faults = page_faults() - faults_before;
  qsort(times, kBlocks, sizeof times[0], compare);
  printf("%g %ld\n", times[kBlocks / 2], faults);
  mind_extreme_free(engine);
  mind_model_free(model);
  return 0;
}
