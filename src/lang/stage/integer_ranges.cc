#include "lang/stage/integer_ranges.h"

#include "base/symbols.h"

#include <algorithm>
#include <cmath>

namespace mind::lang {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargestExact = 0x1p53 - 1;
constexpr Range kUnknown{-kInfinity, kInfinity};
// Past these, nothing is proved. A node of a region and an element of a constant each count as one.
constexpr int64_t kMostWork = 4'000'000;
constexpr int kDeepestRegion = 16;
constexpr int kMostTripsFollowed = 64;

Range whole(DType dtype) {
  if (is_float(dtype)) return kUnknown;
  if (size_of(dtype) == 8) return {is_unsigned(dtype) ? 0 : -kInfinity, kInfinity};
  return {lowest_of(dtype).as<double>(), highest_of(dtype).as<double>()};
}

Range within(const Range& range, DType dtype) { return range.fits(dtype) ? range : whole(dtype); }
Range hull(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.base};
}
Range negated(const Range& a) { return {-a.high, -a.low}; }
Range plus(const Range& a, const Range& b) { return {a.low + b.low, a.high + b.high, a.base}; }
double magnitude(const Range& a) { return std::max(-a.low, a.high); }
bool is_false(const Range& flag) { return flag.base < 0 && flag.high == 0; }

Range times(const Range& a, const Range& b) {
  const auto product = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax({product(a.low, b.low), product(a.low, b.high),
                                        product(a.high, b.low), product(a.high, b.high)});
  return {low, high};
}

Range power(const Range& base, double most_factors) {
  double most = 1;
  for (int i = 0; i < most_factors && i < 64; ++i) most *= std::max(magnitude(base), 1.0);
  return {base.low < 0 ? -most : 0, most};
}

Range both_true(const Range& a, const Range& b) {
  return a.base >= 0 ? a : b.base >= 0 ? b : whole(DType::kBool);
}

// Shifts and the bitwise functions are meant to drop bits.
bool is_arithmetic(const Node& node) {
  if (node.op == Op::kElementwise)
    return info(node.scalar_op()).kind == ScalarOpKind::kPlain && !node.is(ScalarOp::kSelect);
  return node.op == Op::kReduce || node.op == Op::kCumSum || node.op == Op::kMatMul;
}

// How many trips a loop can make that goes on only while a counter is within `limits`.
double most_trips(const Range& first, const Range& step, const Range& limits) {
  const double steps = step.low >= 1     ? (limits.high - first.low) / step.low
                       : step.high <= -1 ? (limits.low - first.high) / step.high
                                         : kInfinity;
  return std::max(std::floor(steps) + 2, 1.0);
}

// A scalar counter ends at most two steps past the limit, even if some trips leave it alone.
Range up_to_limits(Range total, const Range& first, const Range& step, const Range& limits) {
  if (total.base >= 0) return total;
  if (step.low >= 0)
    total.high = std::min(total.high, std::max(first.high, limits.high + step.high) + step.high);
  if (step.high <= 0)
    total.low = std::max(total.low, std::min(first.low, limits.low + step.low) + step.low);
  return total;
}

DType carried_dtype(const Graph& body, size_t i) {
  return body[body.outputs()[kFirstCarriedInRegion + i]].dtype();
}

// The carried values that start within an i32, and are not known to stay there.
std::vector<size_t> unproved(const Graph& body, List<Range> starts, List<Range> results) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < results.size(); ++i) {
    if (carried_dtype(body, i) == DType::kI64 && starts[i].fits(DType::kI32) &&
        !results[i].fits(DType::kI32))
      positions.push_back(i);
  }
  return positions;
}

}  // namespace

bool Range::fits(DType dtype) const {
  const Range all = whole(dtype);
  return low >= std::max(all.low, -kLargestExact) && high <= std::min(all.high, kLargestExact);
}

Range IntegerRanges::of(Value value) {
  advance(staged_, nullptr);
  return staged_.nodes[value.id()];
}

bool IntegerRanges::may_wrap_since(NodeId first) {
  advance(staged_, nullptr);
  return staged_.after_last_wrap > first;
}

Range IntegerRanges::absolute(const Range& range, DType dtype) const {
  if (range.base < 0) return range;
  return dtype == DType::kBool ? whole(dtype) : within(plus(bases_[range.base], range), dtype);
}

Range IntegerRanges::either(const Range& a, const Range& b, DType dtype) const {
  return a.base == b.base ? hull(a, b) : hull(absolute(a, dtype), absolute(b, dtype));
}

// The graph that is being staged has no arguments.
void IntegerRanges::advance(Sweep& sweep, const Ranges* arguments) {
  size_t next_argument = 0;
  for (auto id = static_cast<NodeId>(sweep.nodes.size()); id < sweep.graph.size(); ++id) {
    const Node& node = sweep.graph[id];
    Range range = kUnknown;
    if (node.op == Op::kParam && arguments != nullptr) {
      sweep.nodes.push_back((*arguments)[next_argument++]);
      continue;
    }
    if (is_float(node.dtype()) || !gives_tensor(node.op)) {
      sweep.nodes.push_back(range);
      continue;
    }
    if (node.op == Op::kParam) {
      if (const auto trips = trips_of_.find(id); trips != trips_of_.end())
        range = {0, std::max(sweep.nodes[trips->second].high - 1, 0.0)};
    } else if (node.op == Op::kResult) {
      const Node& source = sweep.graph[node.operands[0]];
      const auto [results, is_new] = sweep.region_results.try_emplace(node.operands[0]);
      if (is_new) {
        Ranges operands;
        for (const NodeId operand : source.operands) operands.push_back(sweep.nodes[operand]);
        results->second =
            source.op == Op::kIf ? of_branch(source, operands) : of_loop(source, operands);
      }
      range = results->second[node.as<attrs::Result>().index];
    } else {
      range = of_node(sweep, node);
    }
    const bool is_known = range.base < 0 ? range.fits(node.dtype())
                                         : node.dtype() == DType::kBool || range.fits(DType::kI64);
    if (!is_known && is_arithmetic(node)) sweep.after_last_wrap = id + 1;
    sweep.nodes.push_back(is_known ? range : whole(node.dtype()));
  }
}

Range IntegerRanges::of_extent(Dim extent) const {
  const auto exactly = [](int64_t number) {
    return Range{static_cast<double>(number), static_cast<double>(number)};
  };
  if (extent.is_fixed() || extent.expression()->table->only_checks())
    return exactly(hint_of(extent));
  if (assumption_ == kLeastExtents)
    return exactly(std::clamp<int64_t>(0, low_bound(extent), high_bound(extent)));
  // The square of the least bound fits in an i32, as the sum of a loop's counters then does.
  const double size = std::abs(static_cast<double>(hint_of(extent)));
  int64_t most = knowledge_of(extent) == Knowledge::kGiven && !staged_.graph.has_measures()
                     ? 1 << 15
                     : INT32_MAX;
  while (static_cast<double>(most) < size && most < kMaxElements) most *= 2;
  if (!stays_within(extent, -most, most)) return kUnknown;
  return hull(exactly(std::max(low_bound(extent), -most)),
              exactly(std::min(high_bound(extent), most)));
}

Range IntegerRanges::of_node(const Sweep& sweep, const Node& node) {
  const DType dtype = node.dtype();
  if (node.op == Op::kElementwise) return of_function(sweep, node);
  if (node.op == Op::kLiteral) return {node.literal().as<double>(), node.literal().as<double>()};
  if (dtype == DType::kBool) return whole(dtype);
  if (node.op == Op::kExtent) return of_extent(node.as<attrs::Extent>().value);
  if (node.is_surely_empty()) return {};
  const auto most = [&](Dim count) { return of_extent(count).high; };
  if (node.op == Op::kConstant) return of_constant(node.payload->constant.tensor());
  if (node.op == Op::kIota) return {0, std::max(most(node.count()) - 1, 0.0)};

  const auto operand = [&](size_t i) { return sweep.nodes[node.operands[i]]; };
  const Shape& shape = sweep.graph[node.operands[0]].shape();
  const auto sum_of = [&](const Range& term, Dim count) {
    return times(absolute(term, dtype), {0, most(count)});
  };
  if (is_view(node.op) || role_of(node.op) == Role::kAlias || node.op == Op::kGather ||
      node.op == Op::kContiguous)
    return operand(0);
  if (node.op == Op::kScatter && !node.as<attrs::Scatter>().add)
    return either(operand(0), operand(2), dtype);
  if (node.op == Op::kSetSlice && !node.as<attrs::SetSlice>().add)
    return either(operand(0), operand(1), dtype);
  if (node.op == Op::kArgSort)
    return {0, std::max(most(shape[node.as<attrs::ArgSort>().axis]) - 1, 0.0)};
  if (node.op == Op::kCumSum) return sum_of(operand(0), shape[node.as<attrs::CumSum>().axis]);
  if (node.op == Op::kMatMul)
    return sum_of(times(absolute(operand(0), dtype), absolute(operand(1), dtype)), shape.back());
  if (node.op == Op::kPad || node.op == Op::kConcat) {
    Range all = operand(0);
    for (size_t i = 1; i < node.operands.size(); ++i) all = either(all, operand(i), dtype);
    return all;
  }
  if (node.op != Op::kReduce) return kUnknown;
  const ReduceKind kind = node.as<attrs::Reduce>().kind;
  const Dim count = floor_quotient(shape.product(), node.count());
  if (gives_index(kind)) return {0, std::max(most(count) - 1, 0.0)};
  if (kind == ReduceKind::kSum) return sum_of(operand(0), count);
  if (kind == ReduceKind::kProd) return power(absolute(operand(0), dtype), most(count));
  return operand(0);
}

Range IntegerRanges::of_function(const Sweep& sweep, const Node& node) const {
  using enum ScalarOp;
  const auto operand = [&](size_t i) { return sweep.nodes[node.operands[i]]; };
  const auto dtype_of = [&](size_t i) { return sweep.graph[node.operands[i]].dtype(); };
  const Range a = absolute(operand(0), dtype_of(0));
  const Range b = node.operands.size() > 1 ? absolute(operand(1), dtype_of(1)) : a;
  if (node.dtype() == DType::kBool) {
    if (node.is(kAnd)) return both_true(operand(0), operand(1));
    if ((!node.is(kLess) && !node.is(kLessEqual)) || dtype_of(0) != DType::kI64)
      return whole(DType::kBool);
    const double gap = node.is(kLess) ? 1 : 0;
    if (operand(0).base >= 0) return {-kInfinity, b.high - gap - operand(0).low, operand(0).base};
    if (operand(1).base >= 0) return {a.low + gap - operand(1).high, kInfinity, operand(1).base};
    return whole(DType::kBool);
  }
  switch (node.scalar_op()) {
    case kCast: return a;
    case kNeg: return negated(a);
    case kAbs: return {0, magnitude(a)};
    case kRelu: return {0, std::max(a.high, 0.0)};
    case kNot: return plus(negated(a), {-1, -1});
    case kAdd: return operand(0).base >= 0 ? plus(operand(0), b) : plus(operand(1), a);
    case kSub: return plus(operand(0), negated(b));
    case kMul: return times(a, b);
    case kFma: return plus(times(a, b), absolute(operand(2), node.dtype()));
    case kDiv:
      if (b.low < 1) return {-magnitude(a), magnitude(a)};
      return hull({std::trunc(a.low / b.low), std::trunc(a.high / b.low)}, {});
    case kRem: {
      const double most = std::max(magnitude(b) - 1, 0.0);
      return {std::clamp(a.low, -most, 0.0), std::clamp(a.high, 0.0, most)};
    }
    case kPow: return power(a, b.high);
    case kMin: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case kMax: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case kAnd:
      if (a.low >= 0 || b.low >= 0)
        return {0, std::min(a.low >= 0 ? a.high : kInfinity, b.low >= 0 ? b.high : kInfinity)};
      [[fallthrough]];
    case kOr:
    case kXor: {
      const double most = 2 * std::max(magnitude(a), magnitude(b));
      return {a.low >= 0 && b.low >= 0 ? 0 : -most, most};
    }
    case kShiftLeft: return times(a, power({2, 2}, b.high));
    case kShiftRight: return hull(a, {});
    case kSelect: return either(operand(1), operand(2), node.dtype());
    default: return kUnknown;
  }
}

Range IntegerRanges::of_constant(const Tensor& tensor) {
  // Quantised weights and data sets must not use up the work that the loops need.
  constexpr int64_t kMostElements = 1 << 17;
  if (size_of(tensor.dtype()) < 4 || tensor.count() > kMostElements || work_ > kMostWork)
    return kUnknown;
  work_ += tensor.count();
  Range range{kInfinity, -kInfinity};
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const auto element = tensor.at(i).as<double>();
    range = hull(range, {element, element});
  }
  return range;
}

IntegerRanges::Ranges IntegerRanges::of_region(const Graph& region, const Ranges& arguments) {
  Sweep sweep{region};
  const bool is_followed = depth_ < kDeepestRegion && work_ + region.size() <= kMostWork;
  if (is_followed) {
    work_ += region.size();
    sweep.nodes.reserve(region.size());
    ++depth_;
    advance(sweep, &arguments);
    --depth_;
  }
  Ranges outputs;
  outputs.reserve(region.outputs().size());
  for (const NodeId id : region.outputs())
    outputs.push_back(is_followed ? sweep.nodes[id] : whole(region[id].dtype()));
  return outputs;
}

IntegerRanges::Ranges IntegerRanges::of_branch(const Node& node, const Ranges& operands) {
  const Graph& taken = node.region(0);
  const Ranges arguments(operands.begin() + 1, operands.end());
  Ranges results = of_region(taken, arguments);
  const Ranges otherwise = of_region(node.region(1), arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    const DType dtype = taken[taken.outputs()[i]].dtype();
    // `a && b` is a branch.
    const bool is_and = dtype == DType::kBool && is_false(otherwise[i]);
    results[i] =
        is_and ? both_true(operands[0], results[i]) : either(results[i], otherwise[i], dtype);
  }
  return results;
}

// A value that each trip adds to ends within that many steps of its start. What one round proves,
// the next may assume, which bounds a total of another counter.
IntegerRanges::Ranges IntegerRanges::of_loop(const Node& node, const Ranges& operands) {
  constexpr int kRounds = 2;
  const Graph& body = node.region();
  const auto count = static_cast<int>(node.as<attrs::Loop>().carried_count);
  const auto first_base = static_cast<int>(bases_.size());
  const auto dtype_of = [&](int i) { return carried_dtype(body, i); };
  const auto start = [&](int i) { return operands[kFirstCarriedOperand + i]; };
  double trips = std::max(absolute(operands[0], DType::kI64).high, 0.0);
  Ranges arguments(operands.begin() + 1, operands.end());
  Ranges results;
  for (int i = 0; i < count; ++i) {
    results.push_back(whole(dtype_of(i)));
    bases_.push_back(results[i]);
    arguments[kFirstCarriedInRegion + i] =
        is_integer(dtype_of(i)) ? Range{0, 0, first_base + i} : results[i];
  }
  for (int round = 0; round < kRounds; ++round) {
    arguments[0] = within({0, std::max(trips - 1, 0.0)}, DType::kI64);
    const Ranges outputs = of_region(body, arguments);
    const auto next = [&](int i) { return outputs[kFirstCarriedInRegion + i]; };
    const int counter = outputs[0].base - first_base;
    const bool counts = counter >= 0 && next(counter).base == outputs[0].base;
    if (counts) {
      trips = std::min(
          trips, most_trips(absolute(start(counter), DType::kI64), next(counter), outputs[0]));
    }
    for (int i = 0; i < count; ++i) {
      if (!is_integer(dtype_of(i))) continue;
      results[i] = next(i).base == first_base + i ? plus(start(i), times(next(i), {0, trips}))
                                                  : either(start(i), next(i), dtype_of(i));
      if (counts && i == counter &&
          body[body.outputs()[kFirstCarriedInRegion + i]].count().word() == 1)
        results[i] = up_to_limits(results[i], start(i), next(i), outputs[0]);
      bases_[first_base + i] = within(absolute(results[i], dtype_of(i)), dtype_of(i));
    }
  }
  Ranges starts;
  for (int i = 0; i < count; ++i) {
    starts.push_back(absolute(start(i), dtype_of(i)));
    arguments[kFirstCarriedInRegion + i] = bases_[first_base + i];
  }
  bases_.resize(first_base);
  find_invariants(body, arguments, starts, results);
  if (trips <= kMostTripsFollowed)
    follow_each_trip(body, std::move(arguments), starts, static_cast<int>(trips), results);
  return results;
}

// Grows each start until a trip keeps the value within it. This bounds `best = i` and `n /= 2`.
void IntegerRanges::find_invariants(const Graph& body, Ranges arguments, const Ranges& starts,
                                    Ranges& results) {
  constexpr int kMostGrowths = 3;
  const std::span carried = std::span(arguments).subspan(kFirstCarriedInRegion);
  std::vector<size_t> open = unproved(body, starts, results);
  for (const size_t i : open) carried[i] = starts[i];
  bool has_grown = true;
  for (int round = 0; has_grown && !open.empty(); ++round) {
    const Ranges outputs = of_region(body, arguments);
    has_grown = false;
    for (const size_t i : open) {
      const Range next = absolute(outputs[kFirstCarriedInRegion + i], DType::kI64);
      if (next.low >= carried[i].low && next.high <= carried[i].high) continue;
      has_grown = true;
      carried[i] = hull(carried[i], next);
      if (round >= kMostGrowths || !carried[i].fits(DType::kI32)) carried[i] = kUnknown;
    }
    std::erase_if(open, [&](size_t i) { return !carried[i].fits(DType::kI32); });
  }
  for (const size_t i : open) results[i] = carried[i];
}

// This bounds what grows faster than a sum, such as a factorial.
void IntegerRanges::follow_each_trip(const Graph& body, Ranges arguments, const Ranges& starts,
                                     int trips, Ranges& results) {
  const std::span carried = std::span(arguments).subspan(kFirstCarriedInRegion);
  std::ranges::copy(starts, carried.begin());
  std::vector<size_t> open = unproved(body, starts, results);
  Ranges seen = starts;
  for (int trip = 0; trip < trips && !open.empty(); ++trip) {
    arguments[0] = {static_cast<double>(trip), static_cast<double>(trip)};
    const Ranges outputs = of_region(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      carried[i] = absolute(outputs[kFirstCarriedInRegion + i], carried_dtype(body, i));
      seen[i] = hull(seen[i], carried[i]);
    }
    std::erase_if(open, [&](size_t i) { return !seen[i].fits(DType::kI32); });
  }
  for (const size_t i : open) results[i] = seen[i];
}

}  // namespace mind::lang
