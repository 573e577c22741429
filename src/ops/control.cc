#include "ops/control.h"

#include "ops/make.h"

namespace mind::ops {
namespace {

Value always(Builder& builder) { return prim::literal(builder, {DType::kBool, 1}); }

}  // namespace

Values cond(Value condition, FunctionRef<Values()> taken, FunctionRef<Values()> otherwise) {
  Builder& builder = condition.builder();
  const Region first = builder.trace({}, [&](List<Value>) { return taken(); });
  const Region second = builder.trace({}, [&](List<Value>) { return otherwise(); });
  return prim::branch(condition, first, second);
}

Values repeat(Value trips, List<Value> carried, FunctionRef<Values(Value, List<Value>)> body,
              Dim trip_bound) {
  Builder& builder = trips.builder();
  if (!is_integer(trips.dtype()) || trips.rank() != 0) {
    fail(Code::kTypeMismatch, "the number of trips of a loop is one integer, not ", trips.type());
  }
  std::vector<TensorType> params = types_of(carried);
  params.insert(params.begin(), {DType::kI64, {}});
  const Region region = builder.trace(params, [&](List<Value> arguments) {
    Values next = body(arguments[0], arguments.subspan(1));
    next.insert(next.begin(), always(builder));
    return next;
  });
  return prim::loop(cast(trips, DType::kI64), always(builder), carried, region, trip_bound);
}

Scanned scan(Builder& builder, Dim length, List<Value> carried, List<Value> inputs,
             FunctionRef<Scanned(List<Value>, List<Value>)> body, bool reverse) {
  if (!must_be_at_most(0, length))
    fail(Code::kInvalidArgument, "scan: the length ", length, " is negative");
  std::vector<TensorType> params = types_of(carried);
  for (const Value input : inputs) {
    if (input.rank() == 0 || !must_equal(input.shape()[0], length)) {
      fail(Code::kDimension, "scan: the input ", input.shape(), " does not have ", length, " rows");
    }
    params.push_back({input.dtype(), input.shape().from(1)});
  }
  // Traced apart from the loop, whose buffers depend on the types of the body's outputs.
  const Region step = builder.trace(params, [&](List<Value> arguments) {
    Scanned next = body(arguments.first(carried.size()), arguments.subspan(carried.size()));
    if (next.carried.size() != carried.size()) {
      fail(Code::kTypeMismatch, "scan: the body takes ", carried.size(),
           " carried values, but returns ", next.carried.size());
    }
    next.carried.insert(next.carried.end(), next.outputs.begin(), next.outputs.end());
    return next.carried;
  });
  Values state(carried.begin(), carried.end());
  for (const NodeId output : std::span(step.graph->outputs()).subspan(carried.size())) {
    const Node& row = (*step.graph)[output];
    state.push_back(zeros(builder, row.shape().inserted(0, length), row.dtype()));
  }
  const auto run_step = [&](Value trip, List<Value> old) {
    const Value row = reverse ? (length - 1) - trip : trip;
    Values arguments(old.begin(), old.begin() + std::ssize(carried));
    for (const Value input : inputs) arguments.push_back(prim::gather(input, row, 0));
    arguments.insert(arguments.end(), step.captures.begin(), step.captures.end());
    Values next = builder.inline_graph(*step.graph, arguments);
    for (size_t i = carried.size(); i < next.size(); ++i) {
      next[i] = prim::scatter(old[i], row, next[i], 0, 0, false);
    }
    return next;
  };
  if (knowledge_of(length) != Knowledge::kGiven || length > 0)
    state = repeat(prim::extent(builder, length), state, run_step);
  const auto first_output = state.begin() + std::ssize(carried);
  return {{state.begin(), first_output}, {first_output, state.end()}};
}

}  // namespace mind::ops
