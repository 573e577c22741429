#include "engines/request_batcher.h"

#include <bit>
#include <cstring>

#include "engines/failures.h"

namespace mind::engines {

void RequestBatcher::check_not_interrupted() const {
  const Clock::time_point time = interrupted_at_.load(std::memory_order_relaxed);
  for (const Job& job : running_) {
    if (job.request->submitted <= time) fail(Code::kInterrupted, "the request was interrupted");
  }
}

RequestBatcher::Kind RequestBatcher::prepare(List<Tensor> arguments) const {
  Kind kind{model_.specialize(arguments)};
  const Executable& sample = *kind.single->executable;
  // A failed batch is run again one by one, which would print twice.
  if (!arguments.empty() && !sample.graph().has_effects() && !model_.draws_random_numbers()) {
    kind.most_rows = rows_at_once(sample, std::vector(arguments.size(), true));
  }
  return kind;
}

RequestBatcher::Size& RequestBatcher::size_for(Kind& kind, size_t rows) const {
  const auto level = static_cast<size_t>(std::countr_zero(rows));
  if (kind.sizes.size() <= level) kind.sizes.resize(level + 1);
  if (kind.sizes[level]) return *kind.sizes[level];
  std::shared_ptr<const Executable> executable = kind.single->executable;
  if (rows > 1) {
    const std::vector stacked(executable->input_types().size(), true);
    try {
      executable =
          compile_stacked(*executable, stacked, static_cast<int64_t>(rows), model_.options());
    } catch (const Error&) {
      kind.most_rows = static_cast<int64_t>(rows) / 2;
      throw;
    }
  }
  Size size{Runner(executable, Runner::Memory::kShared)};
  size.runner.on_poll = [this] { check_not_interrupted(); };
  size.runner.promote();
  for (const TensorType& type : executable->input_types()) size.inputs.emplace_back(type);
  for (const TensorType& type : executable->output_types()) size.outputs.emplace_back(type);
  return kind.sizes[level].emplace(std::move(size));
}

void RequestBatcher::run(Kind& kind, std::span<const Job> jobs) {
  running_ = jobs;
  check_not_interrupted();
  if (kind.single->executable->segments() != nullptr || model_.draws_random_numbers()) {
    const auto [request, answer] = jobs[0];
    ++runs_;
    answer->outputs =
        model_.run(request->arguments, {.on_poll = [this] { check_not_interrupted(); }});
    for (auto& [name, tensor] : answer->outputs) {
      if (request->lacked_batch_axis) tensor = tensor.reshaped(without_batch_axis(tensor.shape()));
    }
    return;
  }
  Size& size = size_for(kind, jobs.size());
  const Executable& sample = *kind.single->executable;
  inputs_.clear();
  outputs_.clear();
  for (size_t i = 0; i < size.inputs.size(); ++i) {
    const int64_t bytes = sample.input_types()[i].byte_count();
    std::byte* row = size.inputs[i].data();
    inputs_.push_back(row);
    for (const Job& job : jobs) {
      std::memcpy(row, job.request->arguments[i].data(), bytes);
      row += bytes;
    }
  }
  for (const Tensor& output : size.outputs) outputs_.push_back(output.data());
  ++runs_;
  size.runner.run(inputs_, outputs_);

  for (int64_t row = 0; row < std::ssize(jobs); ++row) {
    const auto [request, answer] = jobs[row];
    answer->outputs.clear();
    answer->outputs.reserve(size.outputs.size());
    for (size_t i = 0; i < size.outputs.size(); ++i) {
      TensorType type = sample.output_types()[i];
      if (request->lacked_batch_axis) type.shape = without_batch_axis(type.shape);
      answer->outputs.push_back(
          {kind.single->output_names[i],
           small_copy(type, size.outputs[i].data() + row * type.byte_count())});
    }
  }
}

// In powers of two, so that few sizes are compiled and no row is padding. A batch that fails is
// halved until the request at fault is alone.
void RequestBatcher::answer_kind(Kind& kind, std::span<const Job> jobs) {
  while (!jobs.empty()) {
    const size_t rows = std::bit_floor(std::min<size_t>(jobs.size(), kind.most_rows));
    try {
      run(kind, jobs.first(rows));
    } catch (const std::exception&) {
      if (rows == 1) {
        *jobs[0].answer = {{}, current_error()};
      } else {
        answer_kind(kind, jobs.first(rows / 2));
        answer_kind(kind, jobs.subspan(rows / 2, rows / 2));
      }
    }
    jobs = jobs.subspan(rows);
  }
}

int64_t RequestBatcher::answer(std::span<Request> requests, std::span<Answer> answers) {
  runs_ = 0;
  jobs_.clear();
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].lacked_batch_axis = restore_batch_axis(model_, requests[i].arguments);
    jobs_.push_back({&requests[i], &answers[i]});
  }
  for (auto first = jobs_.begin(); first != jobs_.end();) {
    const std::vector<Tensor>& arguments = first->request->arguments;
    auto last = first + 1;
    try {
      const CallKey key(model_, arguments);
      last = std::partition(last, jobs_.end(),
                            [&](const Job& job) { return key.matches(job.request->arguments); });
      answer_kind(kinds_.find_or_add(model_, arguments, [&] { return prepare(arguments); }),
                  {first, last});
    } catch (const std::exception&) {
      for (const Job& job : std::span(first, last)) *job.answer = {{}, current_error()};
    }
    first = last;
  }
  return runs_;
}

}  // namespace mind::engines
