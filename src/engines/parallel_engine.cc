#include "engines/parallel_engine.h"

#include <utility>

#include "threads/interrupt.h"
#include "threads/pool.h"

namespace mind::engines {

PreparedBatch::PreparedBatch(BatchPlan plan, int threads, Poll poll)
    : plan_(std::move(plan)), poll_(std::move(poll)), threads_(threads) {
  if (plan_.needs_plain_call) return;
  const Spares<Team>::Loan first(teams_, plan_, threads_);
}

PreparedBatch::Team::Team(const BatchPlan& plan, int threads)
    : workspaces(std::min<int64_t>(threads, plan.slice_count + (plan.rest ? 1 : 0))) {
  for (Workspace& workspace : workspaces) {
    workspace.runner.emplace(plan.slice, Runner::Memory::kShared).promote();
    workspace.inputs.resize(plan.input_steps.size());
    workspace.outputs.resize(plan.output_steps.size());
  }
  if (plan.rest) rest_runner.emplace(plan.rest, Runner::Memory::kShared).promote();
  threads::reserve(static_cast<int>(workspaces.size()));
}

void PreparedBatch::Team::run_slice(const BatchPlan& plan, int64_t slice, int worker,
                                    List<Tensor> arguments, List<void*> outputs) {
  Workspace& workspace = workspaces[worker];
  for (size_t i = 0; i < arguments.size(); ++i) {
    workspace.inputs[i] = arguments[i].data() + slice * plan.input_steps[i];
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    workspace.outputs[i] = static_cast<std::byte*>(outputs[i]) + slice * plan.output_steps[i];
  }
  try {
    Runner& runner = slice < plan.slice_count ? *workspace.runner : *rest_runner;
    runner.run(workspace.inputs, workspace.outputs);
  } catch (const std::exception&) {
    if (workspace.failure && workspace.failed_slice < slice) return;
    workspace.failure = std::current_exception();
    workspace.failed_slice = slice;
  }
}

void PreparedBatch::run(List<Tensor> arguments, List<void*> outputs) {
  MIND_CHECK(arguments.size() == plan_.input_steps.size());
  MIND_CHECK(outputs.size() == plan_.output_steps.size());
  Spares<Team>::Loan team(teams_, plan_, threads_);
  for (Workspace& workspace : team->workspaces) workspace.failure = nullptr;
  const auto run_slices = [&] {
    threads::parallel_for(static_cast<int>(team->workspaces.size()),
                          plan_.slice_count + (plan_.rest ? 1 : 0), [&](int64_t slice, int worker) {
                            team->run_slice(plan_, slice, worker, arguments, outputs);
                          });
  };
  poll_ ? threads::run_interruptibly(poll_, run_slices) : run_slices();
  std::exception_ptr first;
  int64_t first_slice = INT64_MAX;
  for (const Workspace& workspace : team->workspaces) {
    if (!workspace.failure || workspace.failed_slice > first_slice) continue;
    first = workspace.failure;
    first_slice = workspace.failed_slice;
  }
  if (first) std::rethrow_exception(first);
}

ParallelInferenceEngine::ParallelInferenceEngine(const Model& model, int threads, Poll poll)
    : whole_(on_threads(model, threads)), sliced_(on_threads(whole_, 1)), poll_(std::move(poll)) {}

std::shared_ptr<PreparedBatch> ParallelInferenceEngine::prepare(List<Tensor> arguments) {
  std::unique_lock lock(mutex_);
  return prepared_.find_or_add(whole_, arguments, [&] {
    lock.unlock();  // Other shapes, and forks, go on while this one compiles.
    auto batch = std::make_shared<PreparedBatch>(plan_batch(whole_, sliced_, arguments),
                                                 thread_count(), poll_);
    lock.lock();
    return batch;
  });
}

std::vector<NamedTensor> ParallelInferenceEngine::infer_batch(List<Tensor> arguments) {
  const std::shared_ptr<PreparedBatch> batch = prepare(arguments);
  const BatchPlan& plan = batch->plan();
  if (plan.needs_plain_call) return whole_.run(arguments, {.on_poll = poll_});
  std::vector<NamedTensor> results;
  std::vector<void*> outputs;
  for (size_t i = 0; i < plan.output_types.size(); ++i) {
    results.push_back({plan.output_names[i], Tensor(plan.output_types[i])});
    outputs.push_back(results.back().tensor.data());
  }
  batch->run(arguments, outputs);
  return results;
}

}  // namespace mind::engines
