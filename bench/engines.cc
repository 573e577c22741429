// Times the engines from C++ for rows/engines.py, and prints one "name value" a line.
#include <mind/engines.h>

#include <Eigen/Core>
#include <atomic>
#include <cstdio>
#include <functional>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
template <int kSize>
using Vector = Eigen::Matrix<float, kSize, 1>;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double percentile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  return values[static_cast<size_t>(fraction * static_cast<double>(values.size() - 1))];
}

void report(const std::string& name, double value) { std::printf("%s %g\n", name.c_str(), value); }

// Seeded weights, as an expression that both sides take their numbers from.
std::string weights(const std::string& shape, int seed) {
  return "(0.1 * randn([" + shape + "], seed=" + std::to_string(seed) + "))";
}

std::vector<float> evaluate(const std::string& shape, int seed) {
  const auto model = mind::Model::compile("fn main() -> Tensor<f32, [" + shape + "]> { " +
                                          weights(shape, seed) + " }");
  return mind::NeuralNet(model).predict({})[0].to_vector<float>();
}

template <int kInputs, int kOutputs, int kOrder>
struct Dense {
  explicit Dense(int seed) {
    const std::string outputs = std::to_string(kOutputs);
    matrix = Eigen::Map<const Eigen::Matrix<float, kOutputs, kInputs>>(
        evaluate(std::to_string(kInputs) + ", " + outputs, seed).data());
    bias = Eigen::Map<const Vector<kOutputs>>(evaluate(outputs, seed + 1).data());
  }
  Eigen::Matrix<float, kOutputs, kInputs, kOrder> matrix;
  Vector<kOutputs> bias;
};

// Eigen is timed with both storage orders, and with both of its ways to multiply.
template <bool kLazy, class Matrix, class Input, class Sum>
void add_product(const Matrix& matrix, const Input& x, Sum& sum) {
  if constexpr (kLazy) {
    sum += matrix.lazyProduct(x);
  } else {
    sum.noalias() += matrix * x;
  }
}

template <int kOrder, bool kLazy>
struct EigenMlp {
  [[gnu::noinline]] void operator()(const Vector<64>& x, Vector<23>& y) {
    Vector<64> hidden = first.bias;
    add_product<kLazy>(first.matrix, x, hidden);
    hidden = hidden.cwiseMax(0.0F);
    y = second.bias;
    add_product<kLazy>(second.matrix, hidden, y);
  }
  Dense<64, 64, kOrder> first{1};
  Dense<64, 23, kOrder> second{3};
};

template <int kOrder, bool kLazy>
struct EigenLstm {
  [[gnu::noinline]] void operator()(const Vector<32>& x, Vector<32>& y) {
    Vector<128> gates = from_input.bias;
    add_product<kLazy>(from_input.matrix, x, gates);
    add_product<kLazy>(from_hidden.matrix, hidden, gates);
    const auto gate = [&](int which) { return gates.segment<32>(32 * which).array(); };
    cell = gate(1).logistic() * cell.array() + gate(0).logistic() * gate(2).tanh();
    y = hidden = gate(3).logistic() * cell.array().tanh();
  }
  Dense<32, 128, kOrder> from_input{1};
  Dense<32, 128, kOrder> from_hidden{3};
  Vector<32> hidden = Vector<32>::Zero();
  Vector<32> cell = Vector<32>::Zero();
};

mind::Model mlp() {
  return mind::Model::compile(
      "fn main(x: Tensor<f32, [n, 64]>) -> Tensor<f32, [n, 23]> { relu(x @ " +
      weights("64, 64", 1) + " + " + weights("64", 2) + ") @ " + weights("64, 23", 3) + " + " +
      weights("23", 4) + " }");
}

mind::Model lstm() {
  return mind::Model::compile(
      "fn main(x: Tensor<f32, [1, 32]>, h: Tensor<f32, [32]>, c: Tensor<f32, [32]>)"
      " -> (Tensor<f32, [32]>, Tensor<f32, [32]>) { let (steps, next_h, next_c) = lstm(x, " +
      weights("32, 128", 1) + ", " + weights("32, 128", 3) + ", b_ih=" + weights("128", 2) +
      ", h0=h, c0=c); (next_h, next_c) }");
}

mind::ExtremeEngine engine_for(const mind::Model& model) {
  mind::ExtremeEngine engine(model);
  if (model.inputs().size() > 1) {
    engine.carry("h", "output0");
    engine.carry("c", "output1");
  }
  return engine;
}

template <int kInputs, int kOutputs, template <int, bool> class Peer>
void compare(const std::string& name, const mind::Model& model) {
  constexpr int kCalls = 2000;
  mind::ExtremeEngine engine = engine_for(model);
  mind::ExtremeEngine fast_engine = engine_for(model.with_fast_math());
  const Vector<kInputs> x = Vector<kInputs>::LinSpaced(-2, 3);
  Vector<kOutputs> y;
  const auto ours = [&](const Vector<kInputs>& from, Vector<kOutputs>& to) {
    engine.infer(from, to);
  };
  const auto fast = [&](const Vector<kInputs>& from, Vector<kOutputs>& to) {
    fast_engine.infer(from, to);
  };
  const auto timer = [&](auto side) -> std::function<double()> {
    return [&, side]() mutable {
      const Clock::time_point start = Clock::now();
      for (int call = 0; call < kCalls; ++call) {
        side(x, y);
        asm volatile("" : : "r"(x.data()), "r"(y.data()) : "memory");
      }
      return seconds_since(start) / kCalls;
    };
  };
  const std::vector sides = {timer(ours),
                             timer(fast),
                             timer(Peer<Eigen::ColMajor, false>()),
                             timer(Peer<Eigen::ColMajor, true>()),
                             timer(Peer<Eigen::RowMajor, false>()),
                             timer(Peer<Eigen::RowMajor, true>())};
  sides[0]();
  const Vector<kOutputs> mine = y;
  for (size_t peer = 1; peer < sides.size(); ++peer) {
    sides[peer]();
    if (!mine.isApprox(y, 1e-4F)) throw std::runtime_error(name + ": the results differ");
  }
  std::vector<std::vector<double>> times(sides.size());
  for (int round = 0; round < 151; ++round) {
    for (size_t side = 0; side < sides.size(); ++side) times[side].push_back(sides[side]());
  }
  // As in harness.py, each side is a multiple of our time in the same round.
  std::vector<double> medians = {percentile(times[0], 0.5)};
  for (size_t side = 1; side < sides.size(); ++side) {
    std::ranges::transform(times[side], times[0], times[side].begin(), std::divides());
    medians.push_back(medians[0] * percentile(times[side], 0.5));
  }
  report(name + "_ours", medians[0]);
  report(name + "_fast", medians[1]);
  report(name + "_eigen", *std::min_element(medians.begin() + 2, medians.end()));

  std::vector<double> each(300'000);
  for (double& time : each) {
    const Clock::time_point start = Clock::now();
    ours(x, y);
    time = seconds_since(start);
  }
  report(name + "_p50", percentile(each, 0.5));
  report(name + "_p99", percentile(each, 0.99));
  report(name + "_p999", percentile(each, 0.999));
}

// Callers that flood never wait for an answer, and the others send one request at a time.
void load_actors(const std::string& name, int callers, int requests_each, bool floods) {
  const mind::InferenceActorSystem actors(mlp());
  const std::vector<float> x = evaluate("64", 9);
  const auto call = [&] {
    for (int request = 0; request < requests_each; ++request) {
      if (floods) {
        actors.submit(x, [](const mind::Result&) {});
      } else {
        actors.submit(x).get();
      }
    }
  };
  const Clock::time_point start = Clock::now();
  std::vector<std::thread> threads(callers);
  for (std::thread& thread : threads) thread = std::thread(call);
  for (std::thread& thread : threads) thread.join();
  actors.shutdown();
  const double seconds = seconds_since(start);
  const mind::ActorStatistics counts = actors.statistics();
  if (counts.completed != callers * requests_each) throw std::runtime_error("requests failed");
  report(name + "_rate", static_cast<double>(counts.completed) / seconds);
  report(name + "_p50", counts.p50_seconds);
  report(name + "_p99", counts.p99_seconds);
  report(name + "_p999", counts.p999_seconds);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1 && std::string(argv[1]) == "actors") {
    load_actors("alone", 1, 20'000, false);
    load_actors("waiting", 16, 10'000, false);
    load_actors("flooding", 16, 50'000, true);
  } else {
    compare<64, 23, EigenMlp>("mlp", mlp());
    compare<32, 32, EigenLstm>("lstm", lstm());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
