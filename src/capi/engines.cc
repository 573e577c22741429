// The C functions of the engines that serve many callers.
#include "capi/handles.h"
#include "engines/actor_system.h"
#include "engines/neural_net.h"
#include "os/thread_text.h"

using namespace mind;
using namespace mind::capi;
using namespace mind::engines;

struct mind_parallel : ParallelInferenceEngine {
  using ParallelInferenceEngine::ParallelInferenceEngine;
};
struct mind_actors : InferenceActorSystem {
  using InferenceActorSystem::InferenceActorSystem;
};
struct mind_net : NeuralNet {
  using NeuralNet::NeuralNet;
};

namespace {

using Explanation = os::ThreadText<struct ForExplanation>;

}  // namespace

mind_status mind_parallel_create(const mind_model* model, int threads, mind_parallel** engine) {
  return create(engine, [&] { return std::make_unique<mind_parallel>(model_of(model), threads); });
}

void mind_parallel_free(mind_parallel* engine) { delete engine; }

mind_status mind_parallel_infer(mind_parallel* engine, const mind_tensor* inputs, size_t count,
                                mind_result** result) {
  return create(result,
                [&] { return result_of(engine_of(engine).infer_batch(borrow(inputs, count))); });
}

mind_status mind_parallel_explain(mind_parallel* engine, const mind_tensor* inputs, size_t count,
                                  const char** text) {
  return guarded([&] {
    Explanation::set(engine_of(engine).prepare(borrow(inputs, count))->plan().explanation);
    *required(text, "the place for the text") = Explanation::get();
  });
}

mind_status mind_actors_create(const mind_model* model, const mind_actor_options* options,
                               mind_actors** system) {
  return create(system, [&] {
    const mind_actor_options given = options != nullptr ? *options : mind_actor_options{};
    ActorOptions chosen{.workers = given.workers, .max_delay_seconds = given.max_delay_seconds};
    if (given.mailbox_capacity != 0) chosen.mailbox_capacity = given.mailbox_capacity;
    if (given.max_batch != 0) chosen.max_batch = given.max_batch;
    return std::make_unique<mind_actors>(model_of(model), chosen);
  });
}

void mind_actors_free(mind_actors* system) { delete system; }

mind_status mind_actors_submit(mind_actors* system, const mind_tensor* inputs, size_t count,
                               double timeout_seconds, mind_callback callback, void* context) {
  mind_result* result = nullptr;
  const mind_status status = guarded([&] {
    result = new mind_result{.callback = required(callback, "the callback"), .context = context};
    const auto deliver = [result](Answer& answer) {
      try {
        result->take(std::move(answer));
      } catch (const std::bad_alloc&) {
        result->is_lost = true;
      }
      result->callback(result->context, result);
    };
    Request request = InferenceActorSystem::make_request(borrow(inputs, count), deliver);
    engine_of(system).submit(request, timeout_seconds);
  });
  if (status != MIND_OK) delete result;
  return status;
}

mind_status mind_actors_shutdown(mind_actors* system) {
  return guarded([&] { engine_of(system).shutdown(); });
}

mind_status mind_actors_statistics(const mind_actors* system, mind_actor_statistics* statistics) {
  return guarded([&] {
    const ActorStatistics now = engine_of(system).statistics();
    *required(statistics, "the place for the statistics") = {
        now.accepted,    now.completed,   now.failed,       now.rejected,   now.batches,
        now.p50_seconds, now.p99_seconds, now.p999_seconds, now.max_seconds};
  });
}

mind_status mind_net_create(const mind_model* model, mind_net** net) {
  return mind_net_create_with_scores(model, MIND_SCORES_FROM_GRAPH, net);
}

mind_status mind_net_create_with_scores(const mind_model* model, int scores, mind_net** net) {
  static_assert(static_cast<int>(Scores::kLogits) == MIND_SCORES_LOGITS &&
                static_cast<int>(Scores::kProbabilities) == MIND_SCORES_PROBABILITIES);
  return create(net, [&] {
    if (scores < MIND_SCORES_FROM_GRAPH || scores > MIND_SCORES_PROBABILITIES) {
      fail(Code::kInvalidArgument, "the scores are ", scores, ", which is no MIND_SCORES value");
    }
    return std::make_unique<mind_net>(model_of(model), 0, static_cast<Scores>(scores));
  });
}

void mind_net_free(mind_net* net) { delete net; }

mind_status mind_net_predict(mind_net* net, const mind_tensor* inputs, size_t count,
                             mind_result** result) {
  return create(result, [&] { return result_of(engine_of(net).predict(borrow(inputs, count))); });
}

mind_status mind_net_classify(mind_net* net, const mind_tensor* inputs, size_t count,
                              mind_result** result) {
  return create(result, [&] { return result_of(engine_of(net).classify(borrow(inputs, count))); });
}
