#pragma once

#include "engines/request.h"
#include "engines/samples.h"

namespace mind::engines {

// Answers requests for one thread, running those of one shape together. Each gets the bits, or the
// error, of a call of its own.
class RequestBatcher {
 public:
  // Requests that were submitted up to `interrupted_at` fail with E6105, even while they run.
  RequestBatcher(Model model, const std::atomic<Clock::time_point>& interrupted_at)
      : model_(std::move(model)), interrupted_at_(interrupted_at) {}

  // Fills in one answer for each request, and returns how many times it ran the model.
  int64_t answer(std::span<Request> requests, std::span<Answer> answers);

 private:
  // For one number of requests at once.
  struct Size {
    Runner runner;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
  };
  // For requests of one shape.
  struct Kind {
    std::shared_ptr<const Specialization> single;
    int64_t most_rows = 1;
    std::vector<std::optional<Size>> sizes;  // For 1, 2, 4 and so on, each made when first needed.
  };
  struct Job {
    Request* request;
    Answer* answer;
  };

  void check_not_interrupted() const;
  Kind prepare(List<Tensor> arguments) const;
  Size& size_for(Kind& kind, size_t rows) const;
  void answer_kind(Kind& kind, std::span<const Job> jobs);
  void run(Kind& kind, std::span<const Job> jobs);

  Model model_;
  const std::atomic<Clock::time_point>& interrupted_at_;
  std::span<const Job> running_;
  RecentCalls<Kind> kinds_;
  std::vector<Job> jobs_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  int64_t runs_ = 0;
};

}  // namespace mind::engines
