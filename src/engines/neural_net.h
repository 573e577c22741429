#pragma once

#include "engines/extreme_engine.h"
#include "engines/parallel_engine.h"
#include "engines/scores.h"

namespace mind::engines {

// Takes a sample or a batch, and picks the engine for it. Any thread may call it.
class NeuralNet {
 public:
  explicit NeuralNet(const Model& model, int threads = 0, Scores scores = Scores::kUnstated,
                     Poll poll = {});

  std::vector<NamedTensor> predict(List<Tensor> arguments);
  // As `classify_scores`, by the reading that was stated or else by the model's graph.
  std::vector<NamedTensor> classify(List<Tensor> arguments);

 private:
  bool is_one_sample(List<Tensor> arguments) const;
  std::vector<NamedTensor> predict_one(List<Tensor> arguments);

  Model model_;
  std::vector<Tensor> sample_;
  ParallelInferenceEngine batches_;
  Poll poll_;
  mutable std::atomic<int> suits_an_engine_ = -1;  // Not known until a call has compiled it.
  std::atomic<Scores> scores_;
  std::atomic<bool> knows_scores_;
  Spares<ExtremeEngine> singles_;
};

}  // namespace mind::engines
