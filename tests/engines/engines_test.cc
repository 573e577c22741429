// The engines through the public interfaces. test_engines.py compares them with NumPy.
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mind/engines.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <latch>
#include <numeric>
#include <random>
#include <span>
#include <thread>

#include "engines/latency_histogram.h"
#include "runtime/allocation_counter.h"

namespace {
thread_local int64_t aligned_allocations = 0;
thread_local int64_t locks = 0;
}  // namespace

extern "C" {
int __real_posix_memalign(void** block, size_t alignment, size_t bytes);
int __wrap_posix_memalign(void** block, size_t alignment, size_t bytes) {
  ++aligned_allocations;
  return __real_posix_memalign(block, alignment, bytes);
}
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks;
  return __real_pthread_mutex_lock(mutex);
}
}

namespace mind {
namespace {

using namespace std::chrono_literals;

const Model& mlp() {
  static const Model model = Model::compile(R"(
    fn main(x: Tensor<f32, [batch, 64]>) -> Tensor<f32, [batch, 23]> {
      softmax(relu(x @ randn([64, 64], seed=1) + 0.5) @ (0.1 * randn([64, 23], seed=2)))
    })");
  return model;
}

const Model& recurrent() {
  static const Model model = Model::compile(R"(
    fn main(x: Tensor<f32, [5, 8]>, h: Tensor<f32, [16]>, c: Tensor<f32, [16]>)
        -> (Tensor<f32, [5, 16]>, Tensor<f32, [16]>, Tensor<f32, [16]>) {
      lstm(x, randn([8, 64], seed=1), randn([16, 64], seed=2), h0=h, c0=c)
    })");
  return model;
}

// Item 0 picks from a table of 4, and item 1 is tripled.
const Model& lookup() {
  static const Model model = Model::compile(R"(
    fn main(x: Tensor<i64, [2]>) -> Tensor<i64, []> {
      let table: Tensor<i64, [4]> = [10, 20, 30, 40];
      table[x[0]] + 3 * x[1]
    })");
  return model;
}
using Pair = std::array<int64_t, 2>;
int64_t looked_up(Pair x) { return 10 * (x[0] + 1) + 3 * x[1]; }

std::vector<float> noise(size_t count) {
  std::mt19937 random(7);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

template <class Action>
mind_status status_of(const Action& action) {
  try {
    action();
    return MIND_OK;
  } catch (const Error& error) {
    return error.status();
  }
}

struct RealTimeEngines {
  RealTimeEngines() {
    with_state.carry("h", "output1");
    with_state.carry("c", "output2");
  }
  void call() {
    for (int i = 0; i < 10'000; ++i) {
      plain.infer(x, y);
      with_state.run();
      if (i % 100 == 0) with_state.reset();
    }
  }

  ExtremeEngine plain{mlp()};
  ExtremeEngine with_state{recurrent()};
  std::vector<float> x = noise(64);
  std::array<float, 23> y = {};
};

TEST(ExtremeEngine, CallsNeitherAllocateNorLock) {
  const auto counts = [] {
    return std::array{testing::allocation_count(), aligned_allocations, locks};
  };
  const auto at_start = counts();
  RealTimeEngines engines;
  const auto prepared = counts();
  engines.call();
  EXPECT_EQ(counts(), prepared);
  for (size_t i = 0; i < prepared.size(); ++i) EXPECT_GT(prepared[i], at_start[i]);
  EXPECT_NEAR(std::accumulate(engines.y.begin(), engines.y.end(), 0.0), 1, 1e-5);
}

TEST(ExtremeEngine, RepeatedAddressesMixWithAnyOtherCall) {
  ExtremeEngine engine(Model::compile(R"(
    fn main(x: Tensor<i64, [2]>, total: Tensor<i64, []>) -> (Tensor<i64, [2]>, Tensor<i64, []>) {
      let table: Tensor<i64, [4]> = [1, 2, 3, 4];
      (stack([x[1], table[x[0]]]) + total, total + x[1])
    })"));
  engine.carry("total", "output1");
  std::array<Pair, 2> places = {};
  std::array<int64_t, 1> too_short = {};
  std::mt19937 random(3);
  for (int64_t call = 0, total = 0; call < 2000; ++call) {
    Pair& from = places[random() % 4 == 0];
    Pair& to = places[random() % 4 != 0];
    const Pair x = from = {static_cast<int64_t>(random() % 5), call};
    if (random() % 8 == 0) {
      ASSERT_EQ(status_of([&] { engine.infer(from, too_short); }), MIND_BAD_INPUT);
    }
    const bool by_lists = random() % 4 == 0;
    const void* const inputs[] = {from.data(), nullptr};
    void* const outputs[] = {to.data(), nullptr};
    const mind_status status =
        status_of([&] { by_lists ? engine.run(inputs, outputs) : engine.infer(from, to); });
    ASSERT_EQ(status == MIND_OK, x[0] < 4);
    if (status != MIND_OK) continue;
    ASSERT_EQ(to, (Pair{x[1] + total, x[0] + 1 + total}));
    total += x[1];
  }
}

// From a child process: 0 if the action made no system call, 1 if it did, and 2 if none can tell.
template <class Action>
int run_without_system_calls(const Action& action) {
  const pid_t child = fork();
  if (child == 0) {
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)};
    const sock_fprog program{std::size(rules), rules};
    std::signal(SIGSYS, [](int) { _exit(1); });
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
      _exit(2);
    }
    action();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(ExtremeEngine, CallsMakeNoSystemCall) {
  const int caught = run_without_system_calls([] { sched_yield(); });
  if (caught == 2) GTEST_SKIP() << "this system has no seccomp";
  ASSERT_EQ(caught, 1);
  RealTimeEngines engines;
  EXPECT_EQ(run_without_system_calls([&] { engines.call(); }), 0);
}

TEST(ExtremeEngine, RegroupsOnlyUnderFastMath) {
  const Model model = Model::compile("fn main(x: Tensor<f32, [1]>) { x + 1e9 + -1e9 }");
  std::array<float, 1> y;
  ExtremeEngine(model.with_fast_math()).infer(std::array{3.0F}, y);
  EXPECT_EQ(y[0], 3);
  ExtremeEngine(model).infer(std::array{3.0F}, y);
  EXPECT_EQ(y[0], 0);
}

TEST(ExtremeEngine, SwapsStateAndWritesOverItsInput) {
  const Model model = Model::compile(R"(
    fn main(a: Tensor<i32, [3]>, x: Tensor<i32, [3]>, b: Tensor<i32, [3]>)
        -> (Tensor<i32, [3]>, Tensor<i32, [3]>, Tensor<i32, [3]>) { (x[::-1] + a, b, a) })");
  const std::array first{10, 20, 30};
  const View zeros(static_cast<const int*>(nullptr), {3});
  ExtremeEngine engine(model, {first, zeros, zeros});
  engine.carry("a", "output1");
  engine.carry("b", "output2");
  std::array x{1, 2, 3};
  for (const auto& expected : {std::array{13, 22, 31}, {31, 22, 13}, {23, 42, 61}}) {
    engine.infer(x, x);
    EXPECT_EQ(x, expected);
  }
  engine.reset();
  EXPECT_EQ(engine.input(0).to_vector<int>(), std::vector({10, 20, 30}));
  EXPECT_EQ(status_of([&] { engine.carry("a", "output0"); }), MIND_BAD_INPUT);
  EXPECT_EQ(status_of([&] { engine.infer(std::array<int, 2>(), x); }), MIND_BAD_INPUT);
  EXPECT_EQ(status_of([&] { engine.infer(std::array<float, 3>(), x); }), MIND_BAD_INPUT);
}

TEST(Engines, AgreeBitForBitWhenThreadsShareThem) {
  constexpr int64_t kRows = 1501;
  const std::vector<float> x = noise(kRows * 64);
  std::vector<float> expected(kRows * 23);
  ExtremeEngine extreme(mlp());
  for (int64_t row = 0; row < kRows; ++row) {
    extreme.infer(std::span(&x[row * 64], 64), std::span(&expected[row * 23], 23));
  }
  const ParallelInferenceEngine parallel(mlp(), 3);
  const NeuralNet net(mlp());
  const InferenceActorSystem actors(mlp(), {.workers = 3});
  ASSERT_TRUE(parallel.explain(View(x.data(), {kRows, 64})).starts_with("split"));
  std::vector<std::jthread> callers;
  for (const int64_t rows : {kRows, kRows, kRows - 300, int64_t{1}, int64_t{1}}) {
    callers.emplace_back([&, rows] {
      const std::vector wanted(expected.begin(), expected.begin() + rows * 23);
      const View batch(x.data(), {rows, 64});
      EXPECT_EQ(parallel.infer_batch(batch)[0].to_vector<float>(), wanted);
      EXPECT_EQ(net.predict(batch)[0].to_vector<float>(), wanted);
      std::vector<std::future<Result>> futures;
      futures.reserve(rows);
      for (int64_t row = 0; row < rows; ++row) {
        futures.push_back(actors.submit(View(&x[row * 64], {64})));
      }
      std::vector<float> answers;
      for (std::future<Result>& future : futures) {
        std::copy_n(future.get()[0].data<float>(), 23, std::back_inserter(answers));
      }
      EXPECT_EQ(answers, wanted);
    });
  }
}

// Every request has a number, and one in a thousand is out of range.
struct Flood {
  static constexpr int kThreads = 16;

  explicit Flood(int64_t count) : answers(count), accepted(count) {}

  void send(const InferenceActorSystem& actors, int thread) {
    for (int64_t number = thread; number < std::ssize(answers); number += kThreads) {
      const Pair x{number % 1000 == 999 ? 4 : number % 4, number};
      const mind_status status = status_of([&] {
        actors.submit(x, [this, x](const Result& result) {
          const bool is_right = x[0] == 4 ? result.status() == MIND_INDEX_OUT_OF_BOUNDS
                                          : *result[0].data<int64_t>() == looked_up(x);
          answers[x[1]] += is_right ? 1 : 100;
          ++answered;
        });
      });
      accepted[number] = status == MIND_OK ? 1 : 0;
      if (status == MIND_STOPPED) return;
      ASSERT_EQ(status, MIND_OK);
    }
  }
  std::vector<std::jthread> start(const InferenceActorSystem& actors) {
    std::vector<std::jthread> senders(kThreads);
    for (int i = 0; i < kThreads; ++i) senders[i] = std::jthread([&, i] { send(actors, i); });
    return senders;
  }
  bool each_accepted_has_one_right_answer() const {
    return std::equal(answers.begin(), answers.end(), accepted.begin());
  }

  std::vector<std::atomic<int>> answers;
  std::vector<int> accepted;
  std::atomic<int64_t> answered = 0;
};

TEST(ActorSystem, AnswersAMillionRequestsFromSixteenThreads) {
  constexpr int64_t kCount = 1'000'000;
  Flood flood(kCount);
  const InferenceActorSystem actors(lookup(), {.workers = 3});
  flood.start(actors).clear();
  actors.shutdown();
  EXPECT_EQ(flood.answered, kCount);
  EXPECT_TRUE(flood.each_accepted_has_one_right_answer());
  const ActorStatistics counts = actors.statistics();
  EXPECT_EQ(std::tuple(counts.accepted, counts.completed, counts.failed, counts.rejected),
            std::tuple(kCount, kCount - kCount / 1000, kCount / 1000, 0));
  EXPECT_TRUE(0 < counts.p50_seconds && counts.p50_seconds <= counts.p999_seconds);
}

TEST(ActorSystem, ShutdownUnderLoadDrains) {
  for (int round = 0; round < 10; ++round) {
    Flood flood(200'000);
    const InferenceActorSystem actors(lookup(), {.workers = 2, .mailbox_capacity = 1 << round});
    std::vector<std::jthread> senders = flood.start(actors);
    while (flood.answered < 100 * round) std::this_thread::yield();
    const std::jthread second([&] { actors.shutdown(); });
    actors.shutdown();
    const int64_t answered = flood.answered;
    senders.clear();
    EXPECT_TRUE(flood.each_accepted_has_one_right_answer());
    EXPECT_EQ(answered, actors.statistics().accepted);
  }
}

TEST(ActorSystem, PushesBackAndBatchesWhatWaits) {
  const InferenceActorSystem actors(lookup(), {.workers = 1, .mailbox_capacity = 8});
  std::latch entered(1);
  std::latch released(1);
  mind_status from_callback = MIND_OK;
  actors.submit(Pair{}, [&](const Result&) {
    entered.count_down();
    released.wait();
    from_callback = status_of([&] { actors.submit(Pair{}); });
    throw std::runtime_error("a callback's own failure");
  });
  entered.wait();
  std::vector<std::future<Result>> futures(8);
  for (int64_t i = 0; i < 8; ++i) futures[i] = actors.submit(Pair{1, i}, 0s);
  EXPECT_EQ(status_of([&] { actors.submit(Pair{}, 0s); }), MIND_MAILBOXES_FULL);
  EXPECT_EQ(status_of([&] { actors.submit(Pair{}, 1ms); }), MIND_MAILBOXES_FULL);
  released.count_down();
  for (int64_t i = 0; i < 8; ++i) EXPECT_EQ(*futures[i].get()[0].data<int64_t>(), 20 + 3 * i);
  EXPECT_EQ(from_callback, MIND_MAILBOXES_FULL);
  EXPECT_EQ(actors.statistics().rejected, 3);
  EXPECT_EQ(actors.statistics().batches, 2);
}

TEST(ActorSystem, DelayEndsWithAFullBatchItsLimitOrAShutdown) {
  const InferenceActorSystem patient(lookup(),
                                     {.workers = 1, .max_batch = 2, .max_delay_seconds = 1e6});
  std::future<Result> first = patient.submit(Pair{});
  EXPECT_EQ(first.wait_for(5ms), std::future_status::timeout);
  patient.submit(Pair{}).get();
  EXPECT_EQ(patient.statistics().batches, 1);
  std::future<Result> last = patient.submit(Pair{});
  patient.shutdown();
  EXPECT_EQ(last.wait_for(0s), std::future_status::ready);

  const InferenceActorSystem hasty(lookup(), {.max_delay_seconds = 0.002});
  hasty.submit(Pair{}).get();
  EXPECT_GE(hasty.statistics().max_seconds, 0.002);
}

TEST(ActorSystem, MayBeDestroyedByItsOwnCallback) {
  auto actors = std::make_shared<InferenceActorSystem>(lookup());
  std::promise<void> dropped;
  std::promise<void> destroyed;
  std::future<void> done = destroyed.get_future();
  actors->submit(Pair{}, [last = actors, go = dropped.get_future(),
                          end = std::move(destroyed)](const Result&) mutable {
    go.wait();
    last.reset();
    end.set_value();
  });
  actors.reset();
  dropped.set_value();
  EXPECT_NO_THROW(done.get());
}

TEST(LatencyHistogram, IsNearTheSortedValues) {
  std::mt19937_64 random(1);
  std::vector<int64_t> values(10'000);
  engines::LatencyHistogram histogram;
  EXPECT_EQ(histogram.percentile(0.5), 0);
  for (int64_t& value : values) {
    const uint64_t bits = random();
    value = static_cast<int64_t>(bits >> (1 + bits % 63));
    histogram.add(value);
  }
  std::ranges::sort(values);
  for (const double fraction : {0.01, 0.1, 0.5, 0.99, 0.999, 1.0}) {
    const int64_t exact = values[static_cast<size_t>(std::ceil(fraction * 10'000)) - 1];
    EXPECT_GE(histogram.percentile(fraction), exact);
    EXPECT_LE(histogram.percentile(fraction) - exact, exact / 32);
  }
}

TEST(CInterface, LoadsFromAnotherFolderOnlyIfItIsARoot) {
  const std::string folder = ::testing::TempDir() + "/mind-root-" + std::to_string(getpid());
  std::filesystem::create_directories(folder);
  std::ofstream(folder + "/w.csv") << "2.5\n";
  const std::string text = "fn main() { load(\"" + folder + "/w.csv\") }";
  EXPECT_EQ(status_of([&] { Model::compile(text); }), MIND_FILE_ACCESS);
  EXPECT_EQ(NeuralNet(Model::compile(text, "", {folder})).predict({})[0].data<float>()[0], 2.5);
  std::filesystem::remove_all(folder);
}

TEST(NeuralNet, ClassifiesByTheStatedReading) {
  const Model same = Model::compile("fn main(x: Tensor<f32, [2]>) { x }");
  const std::vector<float> scores = {0.25, 0.75};
  EXPECT_EQ(status_of([&] { NeuralNet(same).classify(scores); }), MIND_BAD_INPUT);
  EXPECT_EQ(NeuralNet(same, Scores::kProbabilities).classify(scores).confidence, 0.75);
  EXPECT_NEAR(NeuralNet(same, Scores::kLogits).classify(scores).confidence, 0.62245933, 1e-7);
  mind_net* net = nullptr;
  EXPECT_EQ(mind_net_create_with_scores(same.handle(), 3, &net), MIND_INVALID_ARGUMENT);
}

TEST(Session, TakesAnyPreparedBlockWithNoAllocation) {
  const Model model = Model::compile(R"(fn main(x: Tensor<f32, [n]>) {
    state last = zeros([2]);
    let all = concat([last, x]);
    last = all[n..];
    all[..n] + x
  })");
  Session session(model);
  session.prepare(32);
  std::vector<float> signal(200);
  std::iota(signal.begin(), signal.end(), 1.0F);
  std::vector<float> out(signal.size());
  const int64_t before = testing::allocation_count() + aligned_allocations;
  size_t done = 0;
  for (const size_t block : {1, 32, 7, 2, 31, 1, 16}) {
    done += session.run_into({View(&signal[done], {static_cast<int64_t>(block)})},
                             std::span(out).subspan(done));
  }
  EXPECT_EQ(testing::allocation_count() + aligned_allocations, before);
  ASSERT_EQ(done, 90U);
  for (size_t i = 0; i < done; ++i) EXPECT_EQ(out[i], signal[i] + (i < 2 ? 0 : signal[i - 2]));
  EXPECT_EQ(
      status_of([&] { session.run_into({View(signal.data(), {9})}, std::span(out).first(8)); }),
      MIND_BAD_INPUT);
}

TEST(CInterface, RefusesMalformedArguments) {
  mind_net* net = nullptr;
  EXPECT_EQ(mind_net_create(nullptr, &net), MIND_INVALID_ARGUMENT);
  EXPECT_EQ(mind_net_create(lookup().handle(), nullptr), MIND_INVALID_ARGUMENT);
  ASSERT_EQ(mind_net_create(lookup().handle(), &net), MIND_OK);
  const int64_t data[3] = {};
  const int64_t two = 2;
  const int64_t negative = -2;
  const int64_t huge[] = {INT64_MAX, 2};
  for (const mind_tensor& bad : {mind_tensor{99, 1, &two, data},
                                 {MIND_I64, -1, &two, data},
                                 {MIND_I64, 13, &two, data},
                                 {MIND_I64, 1, nullptr, data},
                                 {MIND_I64, 1, &negative, data},
                                 {MIND_I64, 2, huge, data},
                                 {MIND_I64, 1, &two, nullptr},
                                 {MIND_I64, 1, &two, reinterpret_cast<const char*>(data) + 1},
                                 {MIND_I32, 1, &two, data}}) {
    mind_result* result = nullptr;
    const mind_status status = mind_net_predict(net, &bad, 1, &result);
    EXPECT_TRUE(status != MIND_OK && status != MIND_INTERNAL_ERROR && result == nullptr);
    EXPECT_NE(std::string(mind_last_error()).find("E" + std::to_string(status)), std::string::npos);
  }
  mind_net_free(net);
  EXPECT_EQ(status_of([] { Model::load("/no/such.mind"); }), MIND_FILE_ACCESS);
  EXPECT_EQ(status_of([] { ParallelInferenceEngine(mlp(), -1); }), MIND_INVALID_ARGUMENT);
  EXPECT_EQ(status_of([] { InferenceActorSystem(mlp(), {.max_batch = -1}); }),
            MIND_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace mind
