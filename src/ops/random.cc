#include "ops/random.h"

#include <cmath>
#include <numbers>

#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// Keeps the keys that fold_in makes apart from the numbers that their parent gives.
constexpr uint64_t kFoldMask = 0x9e3779b97f4a7c15;

Value as_word(std::string_view role, Value x) {
  if (!is_integer(x.dtype()) || x.rank() != 0) {
    fail(Code::kTypeMismatch, role, " is one integer, not ", x.type());
  }
  return cast(x, DType::kU64);
}

Value threefry(Value key, Value counter) {
  return prim::elementwise(ScalarOp::kRandomBits, {as_word("a random seed", key), counter});
}

Value counters(Value key, const Shape& shape) {
  return cast(prim::iota(key.builder(), shape), DType::kU64);
}

void expect_float_dtype(std::string_view op, DType dtype) {
  if (!is_float(dtype)) fail(Code::kDTypeNotAllowed, op, " makes floats, not ", dtype);
}

// As many of the top bits as the dtype holds exactly, as a fraction.
Value fraction(Value bits, DType dtype) {
  int digits = 53;
  if (dtype == DType::kF32) digits = 24;
  if (dtype == DType::kF16) digits = 11;
  if (dtype == DType::kBF16) digits = 8;
  const Value whole = cast(shift_right(bits, 64 - digits), digits < 32 ? DType::kI32 : DType::kI64);
  return cast(whole, dtype) * std::ldexp(1.0, -digits);
}

}  // namespace

Value random_key(Builder& builder, uint64_t seed) {
  return prim::literal(builder, {DType::kU64, seed});
}

Value fold_in(Value key, Operand counter) {
  const Value count = counter.tensor()
                          ? counter.tensor()
                          : counter.staged("fold_in", key.builder(), counter.number_dtype());
  const Value parent = bit_xor(as_word("a random seed", key), kFoldMask);
  return threefry(parent, as_word("the counter of fold_in", count));
}

Value random_bits(Value key, const Shape& shape) { return threefry(key, counters(key, shape)); }

Value random_uniform(Value key, const Shape& shape, DType dtype) {
  expect_float_dtype("random_uniform", dtype);
  return fraction(random_bits(key, shape), dtype);
}

// Box and Muller's transform. One draw has enough bits for two f32 fractions, but not for two f64.
Value random_normal(Value key, const Shape& shape, DType dtype) {
  expect_float_dtype("random_normal", dtype);
  const DType working = compute_dtype(dtype);
  const Value counter = counters(key, shape);
  const Value bits = threefry(key, counter);
  const Value more_bits = working == DType::kF64 ? threefry(key, ~counter) : shift_left(bits, 32);
  const Value radius = sqrt(-2 * log(1 - fraction(bits, working)));
  return cast(radius * cos(2 * std::numbers::pi * fraction(more_bits, working)), dtype);
}

Value random_integers(Value key, const Shape& shape, int64_t low, int64_t high, DType dtype) {
  if (low >= high) {
    fail(Code::kInvalidArgument, "random_integers: the range ", low, "..", high, " is empty");
  }
  for (const int64_t end : {low, high - 1}) {
    Operand(end).staged("random_integers", key.builder(), dtype);
  }
  const uint64_t choices = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return cast(cast(rem(random_bits(key, shape), choices), DType::kI64) + low, dtype);
}

Value random_permutation(Value key, Dim count) {
  return prim::argsort(random_bits(key, {count}), 0);
}

Value dropout(Value x, Operand rate, Value key) {
  expect_float("dropout", x);
  if (const auto known = known_number(rate)) {
    const auto share = known->as<double>();
    if (!(share >= 0 && share <= 1)) {
      fail(Code::kInvalidArgument, "dropout: the rate ", *known, " is not from 0 to 1");
    }
    if (share == 0) return x;
  }
  const Value dropped = staged_scalar("dropout", rate, x.builder(), compute_dtype(x.dtype()));
  const Value draw = cast(random_uniform(key, x.shape()), dropped.dtype());
  return cast(widened(x) * where(lt(draw, dropped), 0, 1 / (1 - dropped)), x.dtype());
}

namespace {

bool is_known_to_be(Operand operand, double number) {
  const std::optional<Scalar> known = known_number(operand);
  return known && known->as<double>() == number;
}

Value in_dtype_of(Value sample, Operand parameter) {
  return cast(parameter.beside("a random number", sample), sample.dtype());
}

Value rand(const Shape& shape, Value key, Operand low, Operand high, DType dtype) {
  const Value unit = random_uniform(key, shape, dtype);
  if (is_known_to_be(low, 0) && is_known_to_be(high, 1)) return unit;
  const Value start = in_dtype_of(unit, low);
  return start + (in_dtype_of(unit, high) - start) * unit;
}

Value uniform(const Shape& shape, Operand low, Operand high, Value key, DType dtype) {
  return rand(shape, key, low, high, dtype);
}

Value randn(const Shape& shape, Value key, Operand deviation, std::optional<Operand> mean,
            DType dtype) {
  Value sample = random_normal(key, shape, dtype);
  if (!is_known_to_be(deviation, 1)) sample = sample * in_dtype_of(sample, deviation);
  return mean ? sample + in_dtype_of(sample, *mean) : sample;
}

Value normal(const Shape& shape, Operand deviation, Value key, std::optional<Operand> mean,
             DType dtype) {
  return randn(shape, key, deviation, mean, dtype);
}

Value integers(const Shape& shape, Dim low, Dim high, Value key, DType dtype) {
  return random_integers(key, shape, low, high, dtype);
}

Value permutation(Dim count, Value key) { return random_permutation(key, count); }

Value dropout_op(Value x, Operand rate, Value key, bool is_training) {
  return is_training ? dropout(x, rate, key) : x;
}

constexpr Schema kOps[] = {
    define<rand>("rand(shape: shape, seed|key: seed = none, low|min|minval|lo: scalar = 0, "
                 "high|max|maxval|hi: scalar = 1, dtype: dtype = f32)",
                 "Uniform numbers from `low` up to `high`. The seed and its position fix each one. "
                 "A call with no seed takes the next of a sequence that is the same in every run."),
    define<uniform>("random_uniform(shape: shape, low|min|minval|lo: scalar = 0, "
                    "high|max|maxval|hi: scalar = 1, seed|key: seed = none, dtype: dtype = f32)",
                    "`rand`, with the bounds before the seed."),
    define<randn>("randn(shape: shape, seed|key: seed = none, stddev|std: scalar = 1, mean: scalar "
                  "= none, dtype: dtype = f32)",
                  "Normal numbers."),
    define<normal>("random_normal(shape: shape, stddev|std: scalar = 1, seed|key: seed = none, "
                   "mean: scalar = none, dtype: dtype = f32)",
                   "`randn`, with the deviation before the seed."),
    define<integers>("random_integers(shape: shape, low: extent, high: extent, seed|key: seed = "
                     "none, dtype: dtype = i64)",
                     "Uniform integers from `low` up to `high`, which is left out."),
    define<integers>("randint(shape: shape, low: extent, high: extent, seed|key: seed = none, "
                     "dtype: dtype = i32)",
                     "`random_integers`, in `i32` by default."),
    define<permutation>("random_permutation(count|n: extent, seed|key: seed = none) -> indices",
                        "The integers below `count`, in a random order."),
    define<fold_in>("fold_in(seed|key: seed, counter: indices)",
                    "A new seed for each value of an integer counter, such as a step."),
    define<dropout_op>("dropout(x: data, rate|p: scalar = 0.5, seed|key: seed = none, "
                       "training|train: bool = true)",
                       "Zeroes each element with probability `rate`, and scales the rest by `1 / "
                       "(1 - rate)`. Without `training` it gives `x`."),
};

}  // namespace

Family random_family() { return {"Random numbers", kOps}; }

}  // namespace mind::ops
