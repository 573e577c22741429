// The four inference engines for C++17 and later, as a thin layer over mind.h, which gives the
// details of each call. engines.md, among the documents, is the manual.
#pragma once

#include <mind/model.h>

#include <chrono>
#include <future>

namespace mind {
inline namespace v1 {

// A model's state and the calls that carry it on, for one thread at a time.
class Session {
 public:
  explicit Session(const Model& model, int threads = 1)
      : session_(detail::create<mind_session_free>(mind_session_create, model.handle(), threads)) {}

  // Every extent from 1 to `most`, on this open axis or else on the last one.
  void prepare(int64_t most, const char* axis = nullptr) {
    detail::check(mind_session_prepare(handle(), axis, most));
  }

  Result run(const Views& inputs) { return detail::call(mind_session_run, handle(), inputs); }
  // For a model with one output, into an array or a vector that has room for it. It gives the
  // number of elements, and allocates nothing for a prepared block of up to four inputs.
  template <class Output>
  size_t run_into(const Views& inputs, Output&& to) {
    const detail::Arguments given(inputs);
    void* const target = std::data(to);
    size_t bytes = std::size(to) * sizeof *std::data(to);
    detail::check(mind_session_run_into(handle(), given.data(), given.size(), &target, &bytes, 1));
    return bytes / sizeof *std::data(to);
  }

  void reset() noexcept { mind_session_reset(handle()); }
  Result state() const {
    return Result(detail::create<mind_result_free>(mind_session_state, handle()).release());
  }
  void set_state(const std::string& name, const View& value) {
    const mind_tensor tensor = value.c_tensor();
    detail::check(mind_session_set_state(handle(), name.c_str(), &tensor));
  }

  mind_session* handle() const noexcept { return session_.get(); }

 private:
  detail::Owner<mind_session, mind_session_free> session_;
};

// One sample at the lowest latency, for one thread at a time.
class ExtremeEngine {
 public:
  explicit ExtremeEngine(const Model& model, const Views& examples = {}, int threads = 1) {
    const detail::Arguments given(examples);
    engine_ = detail::create<mind_extreme_free>(mind_extreme_create, model.handle(), given.data(),
                                                given.size(), threads);
    find_dtypes();
  }

  // The engine's own buffers, which `run()` uses.
  View input(size_t index = 0) const { return View::of(mind_extreme_input(handle(), index)); }
  View output(size_t index = 0) const { return View::of(mind_extreme_output(handle(), index)); }
  template <class T>
  T* input_buffer(size_t index = 0) {
    return const_cast<T*>(input(index).data<T>());
  }

  void run(const void* const* inputs = nullptr, void* const* outputs = nullptr) {
    detail::check(mind_extreme_run(handle(), inputs, outputs));
  }

  // From the first input that is not carried to the first output. Each is an array, a vector or
  // anything else that has `data` and `size`.
  template <class Input, class Output>
  void infer(const Input& from, Output&& to) {
    const auto* source = std::data(from);
    auto* target = std::data(to);
    if (detail::dtype_at(source) != input_dtype_ || detail::dtype_at(target) != output_dtype_) {
      throw Error(MIND_BAD_INPUT, "infer was given elements of another dtype than the model's");
    }
    detail::check(mind_extreme_infer(handle(), source, std::size(from) * sizeof *source, target,
                                     std::size(to) * sizeof *target));
  }

  // Recurrent state: after each call, that output becomes that input.
  void carry(const std::string& input_name, const std::string& output_name) {
    detail::check(mind_extreme_carry(handle(), input_name.c_str(), output_name.c_str()));
    carried_.push_back(input_name);
    find_dtypes();
  }
  void reset() noexcept { mind_extreme_reset(handle()); }

  mind_extreme* handle() const noexcept { return engine_.get(); }

 private:
  void find_dtypes() {
    if (const mind_tensor* first = mind_extreme_output(handle(), 0)) output_dtype_ = first->dtype;
    for (size_t i = 0; const mind_tensor* next = mind_extreme_input(handle(), i); ++i) {
      input_dtype_ = next->dtype;
      if (std::find(carried_.begin(), carried_.end(), next->name) == carried_.end()) return;
    }
  }

  detail::Owner<mind_extreme, mind_extreme_free> engine_;
  mind_dtype input_dtype_ = MIND_F32;
  mind_dtype output_dtype_ = MIND_F32;
  std::vector<std::string> carried_;
};

// Large batches, on all the threads.
class ParallelInferenceEngine {
 public:
  explicit ParallelInferenceEngine(const Model& model, int num_threads = 0)
      : engine_(detail::create<mind_parallel_free>(mind_parallel_create, model.handle(),
                                                   num_threads)) {}

  Result infer_batch(const Views& inputs) const {
    return detail::call(mind_parallel_infer, engine_.get(), inputs);
  }

  // How such a batch is split, or why it is not.
  std::string explain(const Views& inputs) const {
    const detail::Arguments given(inputs);
    const char* text = nullptr;
    detail::check(mind_parallel_explain(engine_.get(), given.data(), given.size(), &text));
    return text;
  }

 private:
  detail::Owner<mind_parallel, mind_parallel_free> engine_;
};

using ActorOptions = mind_actor_options;
using ActorStatistics = mind_actor_statistics;

// Concurrent requests. Destroying it answers all that it has accepted.
class InferenceActorSystem {
 public:
  using Seconds = std::chrono::duration<double>;
  static constexpr Seconds kForever{-1};

  explicit InferenceActorSystem(const Model& model, const ActorOptions& options = {})
      : system_(detail::create<mind_actors_free>(mind_actors_create, model.handle(), &options)) {}

  // Both throw if the request is refused: after `timeout` with no room, or after a shutdown.
  // A request that fails makes its future throw.
  std::future<Result> submit(const Views& inputs, Seconds timeout = kForever) const {
    std::promise<Result> promise;
    std::future<Result> future = promise.get_future();
    auto keep = [promised = std::move(promise)](Result result) mutable {
      if (result.status() == MIND_OK) return promised.set_value(std::move(result));
      promised.set_exception(std::make_exception_ptr(Error(result.status(), result.error())));
    };
    submit(inputs, std::move(keep), timeout);
    return future;
  }

  // A worker calls `on_answer(Result)` exactly once, and ignores whatever that throws.
  template <class Callback, class = std::enable_if_t<std::is_invocable_v<Callback&, Result>>>
  void submit(const Views& inputs, Callback on_answer, Seconds timeout = kForever) const {
    const detail::Arguments given(inputs);
    auto* const kept = new Callback(std::move(on_answer));
    const mind_status status = mind_actors_submit(system_.get(), given.data(), given.size(),
                                                  timeout.count(), deliver<Callback>, kept);
    if (status != MIND_OK) delete kept;
    detail::check(status);
  }

  void shutdown() const { detail::check(mind_actors_shutdown(system_.get())); }

  ActorStatistics statistics() const {
    ActorStatistics counts{};
    detail::check(mind_actors_statistics(system_.get(), &counts));
    return counts;
  }

 private:
  template <class Callback>
  static void deliver(void* context, mind_result* result) noexcept {
    const std::unique_ptr<Callback> on_answer(static_cast<Callback*>(context));
    try {
      (*on_answer)(Result(result));
    } catch (...) {  // NOLINT(bugprone-empty-catch): the other requests must still be answered.
    }
  }

  detail::Owner<mind_actors, mind_actors_free> system_;
};

struct Classification {
  int64_t label;
  double confidence;
};

// What `classify` takes a model's scores for.
enum class Scores : uint8_t {
  kFromGraph = MIND_SCORES_FROM_GRAPH,
  kLogits = MIND_SCORES_LOGITS,
  kProbabilities = MIND_SCORES_PROBABILITIES,
};

// The simple case: a sample or a batch, on whichever engine suits it.
class NeuralNet {
 public:
  explicit NeuralNet(const Model& model, Scores scores = Scores::kFromGraph)
      : net_(detail::create<mind_net_free>(mind_net_create_with_scores, model.handle(),
                                           static_cast<int>(scores))) {}
  explicit NeuralNet(const std::string& path, Scores scores = Scores::kFromGraph)
      : NeuralNet(Model::load(path), scores) {}

  Result predict(const Views& inputs) const {
    return detail::call(mind_net_predict, net_.get(), inputs);
  }

  // One for each row of scores.
  std::vector<Classification> classify_batch(const Views& inputs) const {
    const Result result = detail::call(mind_net_classify, net_.get(), inputs);
    const auto* labels = result[0].data<int64_t>();
    const auto* confidences = result[1].data<double>();
    std::vector<Classification> classes(result[0].size());
    for (size_t i = 0; i < classes.size(); ++i) classes[i] = {labels[i], confidences[i]};
    return classes;
  }

  Classification classify(const Views& inputs) const {
    const std::vector<Classification> classes = classify_batch(inputs);
    if (classes.size() == 1) return classes[0];
    throw Error(MIND_BAD_INPUT, "classify takes one sample; use classify_batch for any number");
  }

 private:
  detail::Owner<mind_net, mind_net_free> net_;
};

}  // namespace v1
}  // namespace mind
