#include "engines/neural_net.h"

namespace mind::engines {

NeuralNet::NeuralNet(const Model& model, int threads, Scores scores, Poll poll)
    : model_(on_threads(model, threads)),
      sample_(model.placeholders()),
      batches_(model_, 0, poll),
      poll_(std::move(poll)),
      scores_(scores),
      knows_scores_(scores != Scores::kUnstated) {}

bool NeuralNet::is_one_sample(List<Tensor> arguments) const {
  if (!std::ranges::equal(arguments, sample_, {}, &Tensor::type, &Tensor::type)) return false;
  if (suits_an_engine_ < 0) {
    suits_an_engine_ = std::ranges::none_of(model_.inputs(), &InputSpec::decides_shapes) &&
                               model_.states().empty() &&
                               model_.specialize(arguments)->executable->segments() == nullptr
                           ? 1
                           : 0;
  }
  return suits_an_engine_ != 0;
}

std::vector<NamedTensor> NeuralNet::predict_one(List<Tensor> arguments) {
  Spares<ExtremeEngine>::Loan single(singles_, model_, List<Tensor>(), 0, poll_);
  std::vector<NamedTensor> results;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Tensor& argument : arguments) inputs.push_back(argument.data());
  for (const auto& [name, buffer] : single->outputs()) {
    results.push_back({name, Tensor(buffer.type())});
    outputs.push_back(results.back().tensor.data());
  }
  single->run(inputs.data(), outputs.data());
  return results;
}

std::vector<NamedTensor> NeuralNet::predict(List<Tensor> arguments) {
  std::vector<Tensor> full(arguments.begin(), arguments.end());
  const bool lacked_batch_axis = restore_batch_axis(model_, full);
  std::vector<NamedTensor> results =
      is_one_sample(full) ? predict_one(full) : batches_.infer_batch(full);
  if (!lacked_batch_axis) return results;
  for (auto& [name, tensor] : results) tensor = tensor.reshaped(without_batch_axis(tensor.shape()));
  return results;
}

std::vector<NamedTensor> NeuralNet::classify(List<Tensor> arguments) {
  const std::vector<NamedTensor> results = predict(arguments);
  const Tensor& scores = find_scores(results);
  // The graph of an empty batch may lack its softmax.
  if (!knows_scores_ && scores.count() > 0) {
    std::vector<Tensor> full(arguments.begin(), arguments.end());
    restore_batch_axis(model_, full);
    scores_ = scores_of(*model_.stage(one_call_of(model_, full)).graph);
    knows_scores_ = true;
  }
  return classify_scores(scores, scores_);
}

}  // namespace mind::engines
