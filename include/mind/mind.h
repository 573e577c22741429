// The C interface of mindc's inference engines. engines.md, among the documents, is its manual.
//
// A function that can fail returns MIND_OK or an error's number, and never aborts. Tensors are
// dense, row-major and aligned to their element. Every `_free` takes NULL. An engine keeps what it
// needs of its model, so the two may be freed in any order.
//
// The runtime library, libmind-runtime, loads only .mindc files. It lacks mind_model_compile, and
// all that follows the extreme engine.
#ifndef MIND_MIND_H
#define MIND_MIND_H

#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define MIND_API  // The import library resolves these, so one header serves both kinds of library.
#else
#define MIND_API __attribute__((visibility("default")))
#endif
#define MIND_MAX_RANK 12

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using, performance-enum-size): this is C.

// 0, or the number in a diagnostic: 6102 for E6102. Those below 6000 that are not listed here mean
// that a model does not compile.
typedef int mind_status;
enum {
  MIND_OK = 0,
  MIND_INVALID_ARGUMENT = 2101,
  MIND_INTERNAL_ERROR = 4999,
  MIND_INDEX_OUT_OF_BOUNDS = 6001,
  MIND_OUT_OF_MEMORY = 6004,
  MIND_ASSERTION_FAILED = 6101,
  MIND_BAD_INPUT = 6102,
  MIND_FILE_ACCESS = 6103,
  MIND_FILE_FORMAT = 6104,
  MIND_MAILBOXES_FULL = 6201,
  MIND_STOPPED = 6202
};

typedef int32_t mind_dtype;
enum {
  MIND_BOOL = 0,  // One byte that holds 0 or 1.
  MIND_U8 = 1,
  MIND_U16 = 2,
  MIND_U32 = 3,
  MIND_U64 = 4,
  MIND_I8 = 5,
  MIND_I16 = 6,
  MIND_I32 = 7,
  MIND_I64 = 8,
  MIND_F16 = 9,
  MIND_BF16 = 10,
  MIND_F32 = 11,
  MIND_F64 = 12
};

// It owns nothing. Arguments go by position, so their names are ignored.
typedef struct mind_tensor {
  mind_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const void* data;
  const char* name;
} mind_tensor;

MIND_API const char* mind_version(void);
// Why this thread's last failed call failed. It lasts until the next one does.
MIND_API const char* mind_last_error(void);

// Models. Any thread may use one.

typedef struct mind_model mind_model;

// From a .mindc, .mind or .onnx file, or from .mind text. `entry` names the function, or is NULL.
MIND_API mind_status mind_model_load(const char* path, const char* entry, mind_model** model);
MIND_API mind_status mind_model_compile(const char* text, const char* entry, mind_model** model);
// From the contents of a .mindc file, which it copies.
MIND_API mind_status mind_model_from_bytes(const void* bytes, size_t size, mind_model** model);
// As the first two, with more folders from which the program may load and import, as --root gives.
MIND_API mind_status mind_model_load_with_roots(const char* path, const char* entry,
                                                const char* const* roots, size_t root_count,
                                                mind_model** model);
MIND_API mind_status mind_model_compile_with_roots(const char* text, const char* entry,
                                                   const char* const* roots, size_t root_count,
                                                   mind_model** model);
// The same model under fast math, which gives up the same bits. It has to be freed too.
MIND_API mind_status mind_model_with_fast_math(const mind_model* model, mind_model** fast);
// Likewise, for the target "cpu" or "cuda". Inputs and outputs stay in host memory, and a session's
// state stays on the target.
MIND_API mind_status mind_model_with_target(const mind_model* model, const char* target,
                                            mind_model** moved);
// Likewise, with one extent for the open axis of this name.
MIND_API mind_status mind_model_with_extent(const mind_model* model, const char* axis,
                                            int64_t extent, mind_model** fixed);
// Likewise, an ONNX model with these inputs as its state. Output i gives input i its next value. A
// `*` stands for the same text in both names.
MIND_API mind_status mind_model_with_state(const mind_model* model, const char* const* inputs,
                                           const char* const* outputs, size_t count,
                                           mind_model** stateful);
MIND_API void mind_model_free(mind_model* model);
// With no data, and -1 for an open extent. NULL past the last.
MIND_API const mind_tensor* mind_model_input(const mind_model* model, size_t index);

// Results, which own their tensors.

typedef struct mind_result mind_result;

// Only an actor system's answer can hold an error.
MIND_API mind_status mind_result_status(const mind_result* result);
MIND_API const char* mind_result_error(const mind_result* result);
// NULL past the last.
MIND_API const mind_tensor* mind_result_output(const mind_result* result, size_t index);
MIND_API void mind_result_free(mind_result* result);

// A session: a model's state and the calls that carry it on, for one thread at a time.

typedef struct mind_session mind_session;

// `threads` 0 stands for MIND_THREADS, or else all the CPUs that the process may use.
MIND_API mind_status mind_session_create(const mind_model* model, int threads,
                                         mind_session** session);
MIND_API void mind_session_free(mind_session* session);
// Prepares every extent from 1 to `most` on an open axis, or on the last one if `axis` is NULL. The
// other open extents are 1. With `threads` 1, `mind_session_run_into` then allocates nothing for
// them.
MIND_API mind_status mind_session_prepare(mind_session* session, const char* axis, int64_t most);
MIND_API mind_status mind_session_run(mind_session* session, const mind_tensor* inputs,
                                      size_t count, mind_result** result);
// Into the caller's memory, which overlaps no input. Each of `output_bytes` gives the room at that
// address, and receives the size of the output.
MIND_API mind_status mind_session_run_into(mind_session* session, const mind_tensor* inputs,
                                           size_t count, void* const* outputs, size_t* output_bytes,
                                           size_t output_count);
// Gives the state its initial values.
MIND_API void mind_session_reset(mind_session* session);
// A copy of each state, by name; and the way to put one back.
MIND_API mind_status mind_session_state(const mind_session* session, mind_result** result);
MIND_API mind_status mind_session_set_state(mind_session* session, const char* name,
                                            const mind_tensor* value);

// The extreme engine: fixed shapes and the lowest latency, for one thread at a time. With `threads`
// 1, a run, infer or reset that succeeds allocates nothing, takes no lock and makes no system call,
// unless the model prints.

typedef struct mind_extreme mind_extreme;

// `examples` has one tensor for each input, or none to make each open extent 1. The engine has a
// buffer for each input and output. An input's starts with the example's data, or else zeros.
MIND_API mind_status mind_extreme_create(const mind_model* model, const mind_tensor* examples,
                                         size_t count, int threads, mind_extreme** engine);
MIND_API void mind_extreme_free(mind_extreme* engine);
// The engine's own buffers, which never move. NULL past the last.
MIND_API const mind_tensor* mind_extreme_input(const mind_extreme* engine, size_t index);
MIND_API const mind_tensor* mind_extreme_output(const mind_extreme* engine, size_t index);
MIND_API void* mind_extreme_input_buffer(mind_extreme* engine, size_t index);
// From now on, each call that succeeds copies that output to the buffer of that input.
MIND_API mind_status mind_extreme_carry(mind_extreme* engine, const char* input,
                                        const char* output);
// Gives the carried inputs what they held when they were first carried, and the state that the
// model declares its initial values.
MIND_API void mind_extreme_reset(mind_extreme* engine);
// One address for each input and output. NULL, as an address or as a whole list, stands for the
// engine's own buffer. An output may overlap an input.
MIND_API mind_status mind_extreme_run(mind_extreme* engine, const void* const* inputs,
                                      void* const* outputs);
// The same with only the first input that is not carried, and the first output.
MIND_API mind_status mind_extreme_infer(mind_extreme* engine, const void* input, size_t input_bytes,
                                        void* output, size_t output_bytes);

// The parallel engine: large batches. Any thread may call it.

typedef struct mind_parallel mind_parallel;

// `threads` 0 stands for MIND_THREADS, or else all the CPUs that the process may use.
MIND_API mind_status mind_parallel_create(const mind_model* model, int threads,
                                          mind_parallel** engine);
MIND_API void mind_parallel_free(mind_parallel* engine);
MIND_API mind_status mind_parallel_infer(mind_parallel* engine, const mind_tensor* inputs,
                                         size_t count, mind_result** result);
// How such a batch is split, or why it is not. The text lasts until this thread's next such call.
MIND_API mind_status mind_parallel_explain(mind_parallel* engine, const mind_tensor* inputs,
                                           size_t count, const char** text);

// The actor system: concurrent requests. Any thread may call it.

typedef struct mind_actors mind_actors;

// A field that is 0 takes its default.
typedef struct mind_actor_options {
  int32_t workers;           // As `threads` above.
  int32_t mailbox_capacity;  // For each worker: 1024.
  int32_t max_batch;         // 64.
  double max_delay_seconds;  // How long a request may wait for others to join its batch.
} mind_actor_options;

typedef struct mind_actor_statistics {
  int64_t accepted;
  int64_t completed;
  int64_t failed;
  int64_t rejected;
  int64_t batches;
  // From submitting to the answer.
  double p50_seconds;
  double p99_seconds;
  double p999_seconds;
  double max_seconds;
} mind_actor_statistics;

// It runs on a worker, and owns the result.
typedef void (*mind_callback)(void* context, mind_result* result);

// `options` may be NULL.
MIND_API mind_status mind_actors_create(const mind_model* model, const mind_actor_options* options,
                                        mind_actors** system);
// Shuts it down first.
MIND_API void mind_actors_free(mind_actors* system);
// Copies the inputs. The callback is called exactly once if this returns MIND_OK, and otherwise
// never. It waits `timeout_seconds` for room, for ever if negative, but not at all in a callback.
MIND_API mind_status mind_actors_submit(mind_actors* system, const mind_tensor* inputs,
                                        size_t count, double timeout_seconds,
                                        mind_callback callback, void* context);
// Refuses later requests. Outside a callback, it also waits until all earlier ones are answered.
MIND_API mind_status mind_actors_shutdown(mind_actors* system);
MIND_API mind_status mind_actors_statistics(const mind_actors* system,
                                            mind_actor_statistics* statistics);

// The simple case: a sample or a batch, on whichever engine suits it. Any thread may call it.

typedef struct mind_net mind_net;

MIND_API mind_status mind_net_create(const mind_model* model, mind_net** net);
// The same, with what the model's scores are, for a model whose graph does not show it.
enum { MIND_SCORES_FROM_GRAPH = 0, MIND_SCORES_LOGITS = 1, MIND_SCORES_PROBABILITIES = 2 };
MIND_API mind_status mind_net_create_with_scores(const mind_model* model, int scores,
                                                 mind_net** net);
MIND_API void mind_net_free(mind_net* net);
MIND_API mind_status mind_net_predict(mind_net* net, const mind_tensor* inputs, size_t count,
                                      mind_result** result);
// The result holds an i64 "label" and an f64 "confidence" for each row of scores.
MIND_API mind_status mind_net_classify(mind_net* net, const mind_tensor* inputs, size_t count,
                                       mind_result** result);

// NOLINTEND(modernize-use-using, performance-enum-size)
#ifdef __cplusplus
}
#endif

#endif
