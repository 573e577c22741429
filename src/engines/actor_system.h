#pragma once

#include "engines/request.h"
#include "model/model.h"

namespace mind::engines {

struct ActorOptions {
  int64_t workers = 0;  // 0 stands for the model's own thread count.
  int64_t mailbox_capacity = 1024;
  int64_t max_batch = 64;
  double max_delay_seconds = 0;  // How long a request may wait for others to join its batch.
};

struct ActorStatistics {
  int64_t accepted = 0;
  int64_t completed = 0;
  int64_t failed = 0;
  int64_t rejected = 0;
  int64_t batches = 0;  // The runs of the model.
  // From `submit` to the answer.
  double p50_seconds = 0;
  double p99_seconds = 0;
  double p999_seconds = 0;
  double max_seconds = 0;
};

// Worker threads that each answer a bounded mailbox. Any thread may call any method.
class InferenceActorSystem {
 public:
  explicit InferenceActorSystem(const Model& model, const ActorOptions& options = {});
  ~InferenceActorSystem();
  InferenceActorSystem(const InferenceActorSystem&) = delete;
  InferenceActorSystem& operator=(const InferenceActorSystem&) = delete;

  // A request with its own copy of the arguments. `on_answer` must not throw.
  static Request make_request(List<Tensor> arguments, OnAnswer on_answer);

  // Either throws, or a worker calls `on_answer` exactly once; bad arguments are such an answer.
  // It waits that long for room, for ever if negative, but never in `on_answer`, where it would be
  // waiting for itself.
  void submit(Request& request, double timeout_seconds = -1);
  // The same, but full mailboxes give false, and that does not count as a rejection.
  bool try_submit(Request& request, double timeout_seconds);

  // Every request so far that has no answer yet fails with E6105. Later ones run as usual.
  void interrupt();
  // Refuses all later requests.
  void close();
  // Also waits for the answers to all earlier ones, unless it is called in `on_answer`.
  void shutdown();

  int worker_count() const;
  // A request is counted before its `on_answer` is called.
  ActorStatistics statistics() const;

 private:
  struct Worker;
  struct State;
  State& state() const;

  std::shared_ptr<State> state_;  // The workers hold it too.
};

}  // namespace mind::engines
