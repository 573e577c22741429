// Order statistics, covariances, and the reductions that leave out NaNs.
#include <limits>

#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

using Axes = std::optional<Dims>;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// A tensor with the reduced axes merged into a last one, and the shape of its reduction.
struct Samples {
  Value rows;
  Shape shape;

  Samples(std::string_view op, Value x, const Axes& axes, bool keepdims) {
    Dims reduced = axes ? normalize_axes(op, *axes, x.rank()) : Dims::iota(x.rank());
    std::sort(reduced.begin(), reduced.end());
    Dims order;
    Shape merged;
    Dim count = 1;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool is_kept = !std::binary_search(reduced.begin(), reduced.end(), axis);
      if (is_kept || keepdims) shape.push_back(is_kept ? x.shape()[axis] : Dim(1));
      if (!is_kept) {
        count *= x.shape()[axis];
        continue;
      }
      order.push_back(axis);
      merged.push_back(x.shape()[axis]);
    }
    for (const int64_t axis : reduced) order.push_back(axis);
    merged.push_back(count);
    rows = prim::reshape(prim::transpose(x, order), merged);
  }
};

// The rows in order, and how many of each count. That is none if a row has a NaN that counts.
class Ranked {
 public:
  Ranked(Value rows, bool skips_nans) {
    const int last = rows.rank() - 1;
    const Dim extent = rows.shape()[last];
    count = sum(~isnan(rows), {last}, true);
    if (!skips_nans) count = where(eq(count, extent), count, 0);
    // The spare NaN is the answer for a row in which nothing counts.
    const Shape none = Shape::filled(rows.rank(), 0);
    sorted_ = pad(sort(rows), none, none.with(last, 1), kNaN);
  }

  Value at(Value rank) const {
    return take_along_axis(sorted_, where(gt(count, 0), clamp(rank, 0, count - 1), -1));
  }

  Value count;

 private:
  Value sorted_;
};

template <bool kSkipsNans>
Value median(Value x, const Axes& axes, bool keepdims) {
  return in_float("median", x, [&](Value wide) {
    const Samples samples("median", wide, axes, keepdims);
    const Ranked ranked(samples.rows, kSkipsNans);
    const Value low = ranked.at((ranked.count - 1) / 2);
    const Value high = ranked.at(ranked.count / 2);
    return prim::reshape(where(eq(ranked.count & 1, 1), low, (low + high) / 2), samples.shape);
  });
}

enum class Between : uint8_t { kLinear, kLower, kHigher, kNearest, kMidpoint };

Value at_position(const Ranked& ranked, Value position, Between method) {
  const auto at = [&](Value whole) { return ranked.at(cast(whole, DType::kI64)); };
  if (method == Between::kLower) return at(floor(position));
  if (method == Between::kHigher) return at(ceil(position));
  if (method == Between::kNearest) return at(round(position));
  if (method == Between::kMidpoint) position = (floor(position) + ceil(position)) / 2;
  const Value low = at(floor(position));
  const Value high = at(floor(position) + 1);
  const Value share = cast(position - floor(position), low.dtype());
  // From the nearer end, so that the result never passes either.
  const Value gap = high - low;
  const Value mixed = where(lt(share, 0.5), low + gap * share, high - gap * (1 - share));
  return where(isnan(mixed) & (eq(share, 0) | eq(low, high)), low, mixed);
}

template <bool kSkipsNans, int kWhole>
Value quantile(Value x, Operand q, const Axes& axes, Between method, bool keepdims) {
  constexpr std::string_view kName = kWhole == 1 ? "quantile" : "percentile";
  Value shares = cast(q.staged(kName, x.builder(), DType::kF64), DType::kF64);
  const std::string range = cat(kName, ": q must be from 0 to ", kWhole);
  if (const auto known = known_number(q); !known) {
    prim::assert_that(all(ge(shares, 0) & le(shares, kWhole)), range);
  } else if (!(known->as<double>() >= 0 && known->as<double>() <= kWhole)) {
    fail(Code::kInvalidArgument, range, ", not ", *known);
  }
  if (kWhole != 1) shares = shares / kWhole;
  return in_float(kName, x, [&](Value wide) {
    const Samples samples(kName, wide, axes, keepdims);
    const Ranked ranked(samples.rows, kSkipsNans);
    const Value position = cast(ranked.count - 1, DType::kF64) * flatten(shares);
    return prim::reshape(move_axis(at_position(ranked, position, method), -1, 0),
                         Shape(shares.shape()).append(samples.shape));
  });
}

Value nan_as(Value x, Operand fill) { return is_float(x.dtype()) ? where(isnan(x), fill, x) : x; }

// An empty list means no axis, as it does to NumPy.
Value reduced(Value (*function)(Value, const Dims&, bool), Value x, const Axes& axes,
              bool keepdims) {
  if (axes && axes->empty()) return function(expand_dims(x, {0}), {0}, false);
  return function(x, or_all(axes), keepdims);
}

Value nansum(Value x, const Axes& axes, bool keepdims) {
  return reduced(sum, nan_as(x, 0), axes, keepdims);
}

Value nanprod(Value x, const Axes& axes, bool keepdims) {
  return reduced(prod, nan_as(x, 1), axes, keepdims);
}

Value count_numbers(Value x, const Axes& axes, bool keepdims) {
  return cast(reduced(sum, ~isnan(x), axes, keepdims), x.dtype());
}

Value nanmean(Value x, const Axes& axes, bool keepdims) {
  return in_float("nanmean", x, [&](Value wide) {
    return nansum(wide, axes, keepdims) / count_numbers(wide, axes, keepdims);
  });
}

Value nanvar(Value x, const Axes& axes, bool keepdims, Dim ddof) {
  return in_float("nanvar", x, [&](Value wide) {
    const Value deviations = where(isnan(wide), 0, wide - nanmean(wide, axes, true));
    const Value freedom = count_numbers(wide, axes, keepdims) - ddof;
    return where(gt(freedom, 0), reduced(sum, square(deviations), axes, keepdims) / freedom, kNaN);
  });
}

Value nanstd(Value x, const Axes& axes, bool keepdims, Dim ddof) {
  return root_of_squares(nanvar(x, axes, keepdims, ddof));
}

template <bool kIsMax>
Value nan_extreme(Value x, const Axes& axes, bool keepdims) {
  const Value losing = nan_as(x, kIsMax ? lowest_of(x.dtype()) : highest_of(x.dtype()));
  const Value best = reduced(kIsMax ? max : min, losing, axes, keepdims);
  return is_float(x.dtype()) ? where(reduced(all, isnan(x), axes, keepdims), kNaN, best) : best;
}

template <bool kIsMax>
Value nan_arg_extreme(Value x, const Axes& axes, bool keepdims) {
  const Value best = nan_extreme<kIsMax>(x, axes, true);
  if (is_float(x.dtype())) {
    prim::assert_that(~any(isnan(best)),
                      cat(kIsMax ? "nanargmax" : "nanargmin", ": a slice holds only NaNs"));
  }
  return reduced(argmax, eq(x, best), axes, keepdims);
}

Value covariance(Value x, bool variables_are_rows, Dim ddof, Value frequencies, Value weights) {
  if (x.rank() > 2) fail(Code::kRank, "cov takes a vector or a matrix, not ", x.shape());
  const Value rows = x.rank() < 2         ? prim::reshape(x, {1, x.count()})
                     : variables_are_rows ? x
                                          : transpose(x);
  const Dim count = rows.shape()[1];
  Value weight;
  for (Value* const given : {&frequencies, &weights}) {
    if (!*given) continue;
    if (given->rank() != 1 || !must_equal(given->count(), count))
      fail(Code::kDimension, "cov: the weights ", given->shape(), " do not match ", x.shape());
    *given = cast(*given, x.dtype());
    prim::assert_that(~any(lt(*given, 0)), "cov: a weight is negative");
    weight = weight ? weight * *given : *given;
  }
  if (!weight) {
    const Value centred = rows - mean(rows, {1}, true);
    return matmul(centred, transpose(centred)) / max_of(count - ddof, 0);
  }
  const Value total = sum(weight);
  const Value centred = rows - sum(rows * weight, {1}, true) / total;
  const Value freedom = weights ? total - sum(weight * weights) * ddof / total : total - ddof;
  return matmul(centred, transpose(centred * weight)) / maximum(freedom, 0);
}

Value one_or_matrix(Value matrix) {
  return matrix.shape()[0] == 1 ? prim::reshape(matrix, {}) : matrix;
}

Value cov(Value x, bool rowvar, Dim ddof, Value frequencies, Value weights) {
  return in_float("cov", x, [&](Value wide) {
    return one_or_matrix(covariance(wide, rowvar, ddof, frequencies, weights));
  });
}

Value corrcoef(Value x, bool rowvar) {
  return in_float("corrcoef", x, [&](Value wide) {
    const Value matrix = covariance(wide, rowvar, 1, {}, {});
    const Value each = arange(x.builder(), matrix.shape()[0]);
    const Value spread = sqrt(index(matrix, {each, each}));
    return one_or_matrix(clamp(matrix / expand_dims(spread, {1}) / spread, -1, 1));
  });
}

#define MIND_AXES "axis|axes|dim: ints = none, "
#define MIND_KEEP "keepdims|keepdim: bool = false"
#define MIND_QUANTILE               \
  "(x: data, q: scalar, " MIND_AXES \
  "method: {linear|lower|higher|nearest|midpoint} = linear, " MIND_KEEP ")"

constexpr Schema kOps[] = {
    define<median<false>>("median(x: data, " MIND_AXES MIND_KEEP ")",
                          "The middle element, or the mean of the middle two. NaN wins."),
    define<quantile<false, 1>>(
        "quantile" MIND_QUANTILE,
        "The value below which the share `q` of the elements lie. The axes of `q` come first."),
    define<quantile<false, 100>>("percentile" MIND_QUANTILE, "`quantile`, with `q` up to 100."),
    define<cov>("cov(x: data, rowvar: bool = true, ddof: extent = 1, fweights: tensor = none, "
                "aweights: tensor = none)",
                "The covariances of the rows of a matrix, or without `rowvar` of its columns. Each "
                "observation may have a frequency and a weight."),
    define<corrcoef>("corrcoef(x: data, rowvar: bool = true)", "Their correlation coefficients."),
    define<nansum>("nansum(x: tensor, " MIND_AXES MIND_KEEP ") -> total",
                   "`sum`, with the NaNs left out."),
    define<nanprod>("nanprod(x: tensor, " MIND_AXES MIND_KEEP ") -> total",
                    "`prod`, with the NaNs left out."),
    define<nanmean>("nanmean(x: data, " MIND_AXES MIND_KEEP ")", "`mean`, with the NaNs left out."),
    define<nanvar>("nanvar(x: data, " MIND_AXES MIND_KEEP ", ddof: extent = 0)",
                   "`var`, with the NaNs left out."),
    define<nanstd>("nanstd(x: data, " MIND_AXES MIND_KEEP ", ddof: extent = 0)",
                   "`std`, with the NaNs left out."),
    define<nan_extreme<true>>("nanmax(x: tensor, " MIND_AXES MIND_KEEP ") -> elements",
                              "The largest element that is not NaN, or NaN if there is none."),
    define<nan_extreme<false>>("nanmin(x: tensor, " MIND_AXES MIND_KEEP ") -> elements",
                               "The smallest element that is not NaN, or NaN if there is none."),
    define<nan_arg_extreme<true>>("nanargmax(x: tensor, " MIND_AXES MIND_KEEP ") -> indices",
                                  "The position of `nanmax`. It is an error if there is none."),
    define<nan_arg_extreme<false>>("nanargmin(x: tensor, " MIND_AXES MIND_KEEP ") -> indices",
                                   "The position of `nanmin`. It is an error if there is none."),
    define<median<true>>("nanmedian(x: data, " MIND_AXES MIND_KEEP ")",
                         "`median`, with the NaNs left out."),
    define<quantile<true, 1>>("nanquantile" MIND_QUANTILE, "`quantile`, with the NaNs left out."),
    define<quantile<true, 100>>("nanpercentile" MIND_QUANTILE,
                                "`percentile`, with the NaNs left out."),
};

#undef MIND_AXES
#undef MIND_KEEP
#undef MIND_QUANTILE

}  // namespace

Family statistics_family() { return {"Statistics", kOps}; }

}  // namespace mind::ops
