#include "engines/batch_plan.h"

#include <algorithm>

#include "engines/samples.h"
#include "model/row_split.h"
#include "model/signature.h"

namespace mind::engines {
namespace {

// Matmul works on 6 or 8 rows at a time.
constexpr int64_t kRowUnit = 24;
// Rounding a lower slice up to that unit would leave the threads' shares uneven.
constexpr int64_t kLowestRoundedSlice = 4 * kRowUnit;

constexpr char kNeedsAllRows[] = "whole: the model does not compile the same way for fewer rows";

// Which arguments hold the rows, along their first axis.
struct BatchedArguments {
  std::vector<bool> held;
  int64_t count = -1;

  bool are_found() const { return count >= 0; }
};

// The rows in each slice, which is all of them if there would not be a slice for each thread.
int64_t slice_height(int64_t rows, int64_t most, int threads) {
  const int64_t slices = ceil_div(rows, most);
  if (slices < std::max(threads, 2)) return rows;
  const int64_t even = ceil_div(rows, round_up(slices, threads));
  return even >= kLowestRoundedSlice ? round_up(even, kRowUnit) : even;
}

std::string describe_slices(int64_t rows, int64_t height, int threads) {
  if (height >= rows) return "whole: it has too few rows to be worth splitting";
  return cat("split: ", ceil_div(rows, height), " slices of up to ", height, " rows, on ", threads,
             threads == 1 ? " thread" : " threads");
}

void set_steps(BatchPlan& plan, const std::vector<bool>& held) {
  for (size_t i = 0; i < held.size(); ++i) {
    plan.input_steps.push_back(held[i] ? plan.slice->input_types()[i].byte_count().word() : 0);
  }
  for (const TensorType& type : plan.slice->output_types()) {
    plan.output_steps.push_back(type.byte_count());
  }
}

// A stack of samples. The rows are separate calls by definition, so there is nothing to prove.
class Stack {
 public:
  Stack(const Model& model, List<Tensor> arguments) : sample_(arguments.begin(), arguments.end()) {
    rows_.held.resize(arguments.size());
    for (size_t i = 0; i < std::min(arguments.size(), model.inputs().size()); ++i) {
      const InputSpec& input = model.inputs()[i];
      const Shape& shape = arguments[i].shape();
      if (shape.empty() || input.decides_shapes || fits(input, shape)) continue;
      const bool widens = shape.size() == std::ssize(input.shape);
      const Shape one = widens ? shape.with(0, 1) : shape.from(1);
      if (!fits(input, one)) continue;
      if (rows_.are_found() && rows_.count != shape[0]) {
        fail(Code::kBadInput, "input ", input.name, " has ", shape[0],
             " samples, but an earlier input has ", rows_.count);
      }
      rows_.held[i] = true;
      rows_.count = shape[0];
      widens_axis_ |= widens;
      sample_[i] = Tensor({arguments[i].dtype(), one}, nullptr);
    }
  }

  bool is_found() const { return rows_.are_found(); }
  const std::vector<Tensor>& sample() const { return sample_; }

  BatchPlan plan(const Model& whole, const Model& sliced) const {
    const auto single = sliced.specialize(sample_);
    const Executable& sample = *single->executable;
    sample.expect_fixed_shapes("a stack of samples");
    const int threads = whole.options().threads;
    const int64_t rows = rows_.count;
    BatchPlan plan{single->output_names};
    for (const auto& [dtype, shape] : sample.output_types()) {
      const Shape one = widens_axis_ ? without_batch_axis(shape) : shape;
      plan.output_types.push_back({dtype, one.inserted(0, rows)});
    }
    const bool has_effects = sample.graph().has_effects();
    const int64_t height =
        has_effects ? rows : slice_height(rows, rows_at_once(sample, rows_.held), threads);
    const auto compile = [&](int64_t count) {
      return compile_stacked(sample, rows_.held, count, (count == rows ? whole : sliced).options());
    };
    plan.slice = rows == 0 ? single->executable : compile(height);
    plan.slice_count = rows == 0 ? 0 : rows / height;
    if (rows != 0 && rows % height != 0) plan.rest = compile(rows % height);
    set_steps(plan, rows_.held);
    plan.explanation =
        has_effects ? "whole: the model prints or asserts" : describe_slices(rows, height, threads);
    return plan;
  }

 private:
  std::vector<Tensor> sample_;
  BatchedArguments rows_;
  bool widens_axis_ = false;
};

// Arguments that fit the model. The results must be those of one call on all of them.
class OpenBatch {
 public:
  OpenBatch(const Model& whole, const Model& sliced, List<Tensor> arguments)
      : whole_(whole), sliced_(sliced), arguments_(arguments) {
    check_arguments(whole.inputs(), arguments);
    rows_.held.resize(arguments.size());
    std::string_view symbol;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const InputSpec& input = whole.inputs()[i];
      if (input.shape.empty() || input.shape[0].is_fixed() || input.decides_shapes) continue;
      if (!rows_.are_found()) {
        rows_.count = arguments[i].shape()[0];
        symbol = input.shape[0].symbol;
      }
      rows_.held[i] = input.shape[0].symbol == symbol && arguments[i].shape()[0] == rows_.count;
    }
  }

  BatchPlan plan() const {
    if (whole_.draws_random_numbers()) return run_whole({});
    if (!rows_.are_found()) return run_whole("whole: no input has an open leading axis");
    const int64_t rows = rows_.count;
    const int threads = whole_.options().threads;
    if (rows < 2) return run_whole(describe_slices(rows, rows, threads));
    std::vector<int> axes;
    axes.reserve(rows_.held.size());
    for (const bool holds_rows : rows_.held) axes.push_back(holds_rows ? 0 : transforms::kNoRows);
    const RowSplit split(whole_, arguments_, axes);
    if (split.has_effects()) return run_whole("whole: the model prints or asserts");
    if (!split.is_proved()) return run_whole("whole: its rows are not provably independent");
    const GraphPtr graph = split.graph_for(rows);
    for (size_t i = 0; i < graph->outputs().size(); ++i) {
      const int axis = split.axis_of_output(i);
      if (axis == transforms::kNoRows ||
          (*graph)[graph->outputs()[i]].shape().product(0, axis) != 1)
        return run_whole("whole: an output does not have the rows along its first axis");
    }

    // The fewest rows that it allows say what a row costs. It stays alive while the others are
    // compiled, so that they share its packed weights.
    const int64_t fewest = split.allows(1) ? 1 : 2;
    if (!split.allows(fewest)) return run_whole(kNeedsAllRows);
    const auto probe = sliced_.specialize(with_rows(fewest));
    const int64_t height =
        slice_height(rows, fewest * rows_at_once(*probe->executable, rows_.held), threads);
    if (height >= rows) return run_whole(describe_slices(rows, height, threads));
    if (!split.allows(height) || (rows % height != 0 && !split.allows(rows % height)))
      return run_whole(kNeedsAllRows);

    BatchPlan plan{split.output_names()};
    for (const NodeId output : graph->outputs())
      plan.output_types.push_back(*(*graph)[output].type);
    plan.slice = sliced_.specialize(with_rows(height))->executable;
    plan.slice_count = rows / height;
    if (rows % height != 0) plan.rest = sliced_.specialize(with_rows(rows % height))->executable;
    set_steps(plan, rows_.held);
    plan.explanation = describe_slices(rows, height, threads);
    return plan;
  }

 private:
  std::vector<Tensor> with_rows(int64_t count) const {
    std::vector<Tensor> part(arguments_.begin(), arguments_.end());
    for (size_t i = 0; i < part.size(); ++i) {
      if (rows_.held[i]) part[i] = {{part[i].dtype(), part[i].shape().with(0, count)}, nullptr};
    }
    return part;
  }

  BatchPlan run_whole(std::string explanation) const {
    const auto compiled = whole_.specialize(arguments_);
    BatchPlan plan{compiled->output_names, compiled->executable->output_types(),
                   compiled->executable};
    plan.needs_plain_call = whole_.draws_random_numbers() || plan.slice->segments() != nullptr;
    if (plan.needs_plain_call) {
      plan.explanation = whole_.draws_random_numbers() ? "whole: it draws random numbers"
                                                       : "whole: its shapes depend on data";
      return plan;
    }
    set_steps(plan, rows_.held);
    plan.explanation = std::move(explanation);
    return plan;
  }

  const Model& whole_;
  const Model& sliced_;
  List<Tensor> arguments_;
  BatchedArguments rows_;
};

}  // namespace

BatchPlan plan_batch(const Model& whole, const Model& sliced, List<Tensor> arguments) {
  const Stack stack(whole, arguments);
  return stack.is_found() && !whole.draws_random_numbers()
             ? stack.plan(whole, sliced)
             : OpenBatch(whole, sliced, arguments).plan();
}

std::vector<Tensor> one_call_of(const Model& model, List<Tensor> arguments) {
  return Stack(model, arguments).sample();
}

}  // namespace mind::engines
