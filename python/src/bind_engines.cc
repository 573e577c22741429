#include <condition_variable>

#include "array.h"
#include "bindings.h"
#include "engines/actor_system.h"
#include "engines/neural_net.h"
#include "engines/session.h"
#include "os/affinity.h"

namespace mind::python {
namespace {

using namespace engines;

std::shared_ptr<PreparedBatch> prepare(ParallelInferenceEngine& engine, List<Tensor> arguments) {
  std::shared_ptr<PreparedBatch> batch;
  without_gil([&] { batch = engine.prepare(arguments); });
  return batch;
}

nb::object infer_batch(ParallelInferenceEngine& engine, nb::handle arrays) {
  const std::vector<Tensor> arguments = borrow_tensors(arrays);
  const std::shared_ptr<PreparedBatch> batch = prepare(engine, arguments);
  if (batch->plan().needs_plain_call) {
    std::vector<NamedTensor> outputs;
    without_gil([&] { outputs = engine.infer_batch(arguments); });
    return as_results(outputs);
  }
  nb::list results;
  std::vector<void*> outputs;
  for (const TensorType& type : batch->plan().output_types) {
    const nb::object bunch = new_bunch(type);
    outputs.push_back(bunch_view(bunch).data);
    results.append(bunch);
  }
  without_gil([&] { batch->run(arguments, outputs); });
  return as_results(results);
}

nb::object predict(NeuralNet& net, nb::handle arrays, bool classifies) {
  const std::vector<Tensor> arguments = borrow_tensors(arrays);
  std::vector<NamedTensor> outputs;
  without_gil([&] { outputs = classifies ? net.classify(arguments) : net.predict(arguments); });
  return as_results(outputs);
}

class SessionHandle {
 public:
  SessionHandle(const Model& model, int threads, nb::handle most, nb::handle axis)
      : session_(model, threads, run_signal_handlers) {
    session_.on_print = print_in_python;
    if (most.is_none()) return;
    const auto count = nb::cast<int64_t>(most);
    const std::string name = to_text(axis);
    without_gil([&] { session_.prepare_blocks(count, name); });
  }

  nb::object run(nb::handle arrays) {
    const Turn turn(busy_, "session");
    const std::vector<Tensor> arguments = borrow_tensors(arrays);
    std::vector<NamedTensor> outputs;
    without_gil([&] { outputs = session_.run(arguments); });
    return as_results(outputs);
  }

  void reset() {
    const Turn turn(busy_, "session");
    session_.reset();
  }

  nb::dict state() {
    const Turn turn(busy_, "session");
    nb::dict values;
    for (const auto& [name, tensor] : session_.state())
      values[from_text(name)] = from_tensor(tensor);
    return values;
  }

  void set_state(nb::handle name, nb::handle array) {
    const Turn turn(busy_, "session");
    session_.set_state(to_text(name), borrow_tensor(array));
  }

 private:
  Session session_;
  bool busy_ = false;
};

nb::object to_exception(const Error& error) {
  try {
    throw error;  // NOLINT(bugprone-exception-copy-constructor-throws): it is caught below.
  } catch (const Error&) {
    raise_current_exception();
  }
  return nb::borrow(nb::python_error().value());
}

nb::object to_outcome(const Answer& answer) {
  if (answer.error) return to_exception(*answer.error);
  try {
    nb::list results;
    for (const auto& [name, tensor] : answer.outputs) {
      results.append(copy_to_bunch(tensor_view(tensor)));
    }
    return as_results(results);
  } catch (const Error& error) {
    return to_exception(error);
  }
}

// Workers never take the interpreter's lock. They leave their answers here, and one Python thread
// fetches many at a time.
class Actors {
 public:
  Actors(const Model& model, int64_t workers, int64_t capacity, int64_t max_batch, double max_delay)
      : system_(model, {workers, capacity, max_batch, max_delay}) {
    tray_->answers.reserve(kMostAnswers);  // A worker could not report a failure to grow it.
  }

  // Only the last try of a request counts as a rejection.
  bool submit(int64_t ticket, nb::handle arrays, double timeout, bool is_last_try) {
    Request request = InferenceActorSystem::make_request(
        borrow_tensors(arrays), [&tray = *tray_, ticket](Answer& answer) {
          std::unique_lock lock(tray.mutex);
          tray.changed.wait(lock, [&] { return tray.answers.size() < kMostAnswers; });
          tray.answers.emplace_back(ticket, std::move(answer));
          tray.changed.notify_all();
        });
    bool accepted = system_.try_submit(request, 0);
    if (!accepted && timeout != 0) {
      without_gil([&] { accepted = system_.try_submit(request, timeout); });
    }
    if (!accepted && is_last_try) system_.submit(request, 0);
    return accepted || is_last_try;
  }

  // Waits for answers. There are none once the system is closed and all have been fetched.
  nb::list fetch() {
    // A forked child must not destroy what a lost thread is waiting on.
    const std::shared_ptr<Tray> tray = tray_;
    std::vector<std::pair<int64_t, Answer>> answers;
    without_gil([&] {
      std::unique_lock lock(tray->mutex);
      tray->changed.wait(lock,
                         [&] { return !tray->answers.empty() || tray->fetched == tray->total; });
      answers.assign(std::move_iterator(tray->answers.begin()),
                     std::move_iterator(tray->answers.end()));
      tray->answers.clear();
      tray->fetched += std::ssize(answers);
      tray->changed.notify_all();
    });
    nb::list fetched;
    for (const auto& [ticket, answer] : answers) {
      fetched.append(nb::make_tuple(ticket, to_outcome(answer)));
    }
    return fetched;
  }

  void close() {
    system_.close();
    const int64_t accepted = system_.statistics().accepted;
    const std::lock_guard lock(tray_->mutex);
    tray_->total = accepted;
    tray_->changed.notify_all();
  }

  void interrupt() { system_.interrupt(); }
  void take_process_affinity() const { os::take_process_affinity(worker_count()); }
  int worker_count() const { return system_.worker_count(); }
  nb::tuple statistics() const {
    const ActorStatistics now = system_.statistics();
    return nb::make_tuple(now.accepted, now.completed, now.failed, now.rejected, now.batches,
                          now.p50_seconds, now.p99_seconds, now.p999_seconds, now.max_seconds);
  }

 private:
  // Slow callbacks hold the workers up, and so in the end the callers.
  static constexpr size_t kMostAnswers = 1024;

  struct Tray {
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<std::pair<int64_t, Answer>> answers;
    int64_t fetched = 0;
    int64_t total = -1;  // Known once the system is closed.
  };

  std::shared_ptr<Tray> tray_ = std::make_shared<Tray>();
  InferenceActorSystem system_;
};

}  // namespace

void bind_engines(nb::module_& module) {
  nb::class_<ParallelInferenceEngine>(module, "Parallel")
      .def("__init__",
           [](ParallelInferenceEngine* self, const Model& model, int threads) {
             new (self) ParallelInferenceEngine(model, threads, run_signal_handlers);
           })
      .def_prop_ro("thread_count", &ParallelInferenceEngine::thread_count)
      .def("infer_batch", infer_batch)
      .def("explain", [](ParallelInferenceEngine& engine, nb::handle arrays) {
        return from_text(prepare(engine, borrow_tensors(arrays))->plan().explanation);
      });
  nb::class_<NeuralNet>(module, "Net")
      .def("__init__",
           [](NeuralNet* self, const Model& model, int threads, int scores) {
             new (self) NeuralNet(model, threads, static_cast<Scores>(scores), run_signal_handlers);
           })
      .def("predict", predict);
  nb::class_<SessionHandle>(module, "Session")
      .def(nb::init<const Model&, int, nb::handle, nb::handle>(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg())
      .def("run", &SessionHandle::run)
      .def("reset", &SessionHandle::reset)
      .def("state", &SessionHandle::state)
      .def("set_state", &SessionHandle::set_state);
  nb::class_<Actors>(module, "Actors")
      .def(nb::init<const Model&, int64_t, int64_t, int64_t, double>())
      .def_prop_ro("worker_count", &Actors::worker_count)
      .def("submit", &Actors::submit)
      .def("fetch", &Actors::fetch)
      .def("interrupt", &Actors::interrupt)
      .def("take_process_affinity", &Actors::take_process_affinity)
      .def("close", &Actors::close)
      .def("statistics", &Actors::statistics);
}

}  // namespace mind::python
