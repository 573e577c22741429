#pragma once

#include "base/fork.h"
#include "engines/batch_plan.h"
#include "engines/samples.h"
#include "engines/spares.h"

namespace mind::engines {

// A plan with the memory to run it in. Several threads may run it at once.
class PreparedBatch {
 public:
  PreparedBatch(BatchPlan plan, int threads, Poll poll);

  const BatchPlan& plan() const { return plan_; }

  // The outputs have the plan's types and overlap nothing. Of several failures, the one in the
  // earliest slice is thrown.
  void run(List<Tensor> arguments, List<void*> outputs);

 private:
  // What one worker needs in one call. They are two cache lines apart, because some CPUs fetch
  // lines in pairs.
  struct alignas(128) Workspace {
    std::optional<Runner> runner;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    int64_t failed_slice = 0;
    std::exception_ptr failure;
  };
  // All that one call needs.
  struct Team {
    Team(const BatchPlan& plan, int threads);
    void run_slice(const BatchPlan& plan, int64_t slice, int worker, List<Tensor> arguments,
                   List<void*> outputs);
    std::vector<Workspace> workspaces;
    std::optional<Runner> rest_runner;
  };

  BatchPlan plan_;
  Poll poll_;
  int threads_;
  Spares<Team> teams_;
};

// Large batches, as slices that each go through all the layers on one thread of the process's
// pool. Any thread may call it. `plan_batch` says which arguments it takes.
class ParallelInferenceEngine {
 public:
  // 0 threads stands for the model's own choice.
  explicit ParallelInferenceEngine(const Model& model, int threads = 0, Poll poll = {});

  int thread_count() const { return whole_.options().threads; }

  // The last few shapes stay prepared.
  std::shared_ptr<PreparedBatch> prepare(List<Tensor> arguments);

  std::vector<NamedTensor> infer_batch(List<Tensor> arguments);

 private:
  Model whole_;
  Model sliced_;
  Poll poll_;
  Mutex mutex_;
  RecentCalls<std::shared_ptr<PreparedBatch>> prepared_;
};

}  // namespace mind::engines
