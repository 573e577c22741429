// Runs model files through the runtime library. For each NAME on standard input it runs NAME.mindc
// on the results of NAME.inputs. NAME.out gets an error's text, or else for each result a line with
// its dtype's number and its shape, and then its elements.
#include <mind/mind.h>
#include <stdio.h>
#include <string.h>

enum { kMostTensors = 256 };

static mind_status run(const char* name, const char* extension, const mind_result* given,
                       mind_result** result) {
  char path[512];
  snprintf(path, sizeof path, "%s.%s", name, extension);
  mind_tensor inputs[kMostTensors];
  size_t count = 0;
  for (; count < kMostTensors && mind_result_output(given, count) != NULL; ++count)
    inputs[count] = *mind_result_output(given, count);
  mind_model* model = NULL;
  mind_session* session = NULL;
  mind_status status = mind_model_load(path, NULL, &model);
  if (status == MIND_OK) status = mind_session_create(model, 0, &session);
  mind_model_free(model);
  if (status == MIND_OK) status = mind_session_run(session, inputs, count, result);
  mind_session_free(session);
  return status;
}

static void write_tensor(const mind_tensor* tensor, FILE* file) {
  static const size_t kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  size_t count = 1;
  fprintf(file, "%d", tensor->dtype);
  for (int axis = 0; axis < tensor->rank; ++axis) {
    fprintf(file, " %ld", (long)tensor->shape[axis]);
    count *= (size_t)tensor->shape[axis];
  }
  fputc('\n', file);
  fwrite(tensor->data, kSizes[tensor->dtype], count, file);
}

int main(void) {
  char name[256];
  while (fgets(name, sizeof name, stdin) != NULL) {
    name[strcspn(name, "\n")] = '\0';
    mind_result* inputs = NULL;
    mind_result* outputs = NULL;
    mind_status status = run(name, "inputs", NULL, &inputs);
    if (status == MIND_OK) status = run(name, "mindc", inputs, &outputs);
    char path[512];
    snprintf(path, sizeof path, "%s.out", name);
    FILE* const file = fopen(path, "wb");
    if (file == NULL) return 1;
    if (status != MIND_OK) fprintf(file, "failed: %s", mind_last_error());
    for (size_t i = 0; mind_result_output(outputs, i) != NULL; ++i)
      write_tensor(mind_result_output(outputs, i), file);
    if (fclose(file) != 0) return 1;
    mind_result_free(inputs);
    mind_result_free(outputs);
  }
  return 0;
}
