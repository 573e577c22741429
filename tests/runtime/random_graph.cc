#include "runtime/random_graph.h"

#include <cmath>
#include <random>

#include "base/symbols.h"
#include "ir/primitives.h"

namespace mind::testing {
namespace {

using enum ScalarOp;

// Every draw is a statement of its own, because compilers order a call's arguments differently.
class Generator {
 public:
  Generator(uint64_t seed, bool favours_rows) : random_(seed), favours_rows_(favours_rows) {
    is_large_ = chance(4);
    has_specials_ = chance(40);
  }

  RandomGraph generate_with_symbols() {
    is_large_ = false;
    builder_.symbols = std::make_shared<Symbols>();
    for (const char* name : {"m", "n"})
      symbols_.push_back(builder_.symbols->add_symbol(name, Knowledge::kGiven, 2 + below(12), 2));
    pool_.push_back(new_parameter({DType::kF32, symbols_}));
    return generate();
  }

  RandomGraph generate() {
    for (int64_t left = 1 + below(3); left > 0; --left) {
      const DType dtype = any_dtype();
      pool_.push_back(fresh({dtype, any_shape()}));
    }
    grow(2 + below(is_large_ ? 8 : 30));
    Values outputs{pool_.back()};
    for (int64_t left = below(4); left > 0; --left) outputs.push_back(any_value());
    return {builder_.finish(outputs), inputs_};
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  bool chance(int percent) { return below(100) < percent; }
  int any_axis(Value x) { return static_cast<int>(below(x.rank())); }
  int64_t most_elements() const { return is_large_ ? 60'000 : 1500; }

  DType any_dtype() { return chance(60) ? DType::kF32 : static_cast<DType>(below(kDTypeCount)); }

  Dim any_extent() {
    if (!symbols_.empty() && chance(50)) return symbols_[below(2)];
    if (chance(2)) return 0;
    if (is_large_) return 1 + below(chance(30) ? 3000 : 200);
    return 1 + below(chance(80) ? 5 : 70);
  }

  Shape any_shape() {
    Shape shape;
    for (int64_t left = below(5); left > 0; --left) {
      shape.push_back(any_extent());
      if (hint_of(shape.product()) > most_elements()) shape.pop_back();
    }
    return shape;
  }

  Scalar any_scalar(DType dtype) {
    constexpr double kSpecials[] = {NAN, INFINITY, -INFINITY, -0.0, 1e-40, -1e-310, 3e38, 1e300};
    constexpr double kRound[] = {0, 1, -1, 2, 0.5, 4, 3, -0.0};
    if (has_specials_ && chance(3)) return Scalar::of(dtype, kSpecials[below(8)]);
    if (chance(20)) return Scalar::of(dtype, kRound[below(8)]);
    if (dtype == DType::kBool) return {dtype, random_() & 1};
    if (!is_float(dtype)) return Scalar::of(dtype, below(24) - 8);
    return Scalar::of(dtype, static_cast<double>(below(1 << 30)) * 0x1p-28 - 2);
  }

  Value literal(Scalar value) { return prim::literal(builder_, value); }

  Tensor any_tensor(TensorType type) {
    for (Dim& extent : type.shape) extent = hint_of(extent);
    Tensor tensor(type);
    for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, any_scalar(type.dtype));
    return tensor;
  }

  Value new_parameter(const TensorType& type) {
    inputs_.push_back(any_tensor(type));
    return builder_.param(type);
  }

  Value fresh(const TensorType& type) {
    if (chance(10)) return prim::broadcast(literal(any_scalar(type.dtype)), type.shape);
    if (chance(5)) return prim::cast(prim::iota(builder_, type.shape), type.dtype);
    if (hint_of(type.shape.product()) > 4 * most_elements()) fail(Code::kLimit, "too large");
    if (!type.shape.is_fixed())
      return depth_ > 0 ? prim::cast(prim::iota(builder_, type.shape), type.dtype)
                        : new_parameter(type);
    const Tensor tensor = any_tensor(type);
    if (depth_ > 0 || chance(20)) return prim::constant(builder_, tensor);
    inputs_.push_back(tensor);
    return builder_.param(type);
  }

  // Recent values are likelier, which makes chains.
  Value any_value() {
    const int64_t reach = chance(60) ? std::min<int64_t>(3, std::ssize(pool_)) : std::ssize(pool_);
    return pool_[pool_.size() - 1 - below(reach)];
  }

  Value value_of(const TensorType& type) {
    for (int tries = 0; tries < 6; ++tries) {
      const Value x = any_value();
      if (!surely_equal(x.count(), type.shape.product())) continue;
      return prim::cast(prim::reshape(x, type.shape), type.dtype);
    }
    return fresh(type);
  }

  Value broadcasting_to(DType dtype, Shape shape) {
    if (chance(20)) return literal(any_scalar(dtype));
    if (chance(25)) shape = shape.from(static_cast<int>(below(shape.size() + 1)));
    for (Dim& extent : shape) extent = chance(8) ? Dim(1) : extent;
    return value_of({dtype, shape});
  }

  Value with_rank(Value x, int rank) {
    Shape shape = x.shape();
    while (shape.size() < rank)
      shape = shape.inserted(static_cast<int>(below(shape.size() + 1)), 1);
    return prim::reshape(x, shape);
  }

  Value elementwise(Value x) {
    constexpr ScalarOp kCommon[] = {kAdd, kMul, kSub, kRelu, kMax, kDiv};
    ScalarOp op = chance(50) ? kCommon[below(6)] : static_cast<ScalarOp>(below(kScalarOpCount));
    if (op == kCast || !contains(info(op).dtypes, x.dtype())) return prim::cast(x, any_dtype());
    Values operands{x};
    while (std::ssize(operands) < info(op).arity) {
      operands.push_back(broadcasting_to(x.dtype(), x.shape()));
    }
    std::swap(operands[0], operands[below(std::ssize(operands))]);
    if (op == kSelect) operands[0] = prim::elementwise(kLess, {operands[0], operands[1]});
    return prim::elementwise(op, operands);
  }

  Value view(Value x) {
    switch (below(6)) {
      case 0: {
        Shape shape;
        Dim rest = x.count();
        for (int64_t factor = 2 + below(4);
             hint_of(rest) > 1 && surely_equal(rest % factor, 0) && shape.size() < 3;
             factor = 1 + below(4)) {
          shape.push_back(factor);
          rest = rest / factor;
        }
        return prim::reshape(x, shape.inserted(static_cast<int>(below(shape.size() + 1)), rest));
      }
      case 1:
      case 2: {
        Dims order = Dims::iota(x.rank());
        for (int i = 1; i < x.rank(); ++i) std::swap(order[i], order[below(i + 1)]);
        return prim::transpose(x, order);
      }
      case 3: {
        Shape shape = x.shape();
        for (Dim& extent : shape) extent = extent == 1 ? any_extent() : extent;
        return prim::broadcast(x, chance(40) ? shape.inserted(0, 1 + below(3)) : shape);
      }
      case 4: return slice(x);
      default: return windows(with_rank(x, 1));
    }
  }

  Value slice(Value x) {
    Shape starts = Shape::filled(x.rank(), 0);
    Dims steps = Dims::filled(x.rank(), 1);
    Shape counts = x.shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (counts[axis] == 0 || chance(40)) continue;
      steps[axis] = chance(60) ? 1 : 2 + below(2);
      const int64_t skipped =
          chance(40)
              ? 0
              : below(counts[axis].is_fixed() ? counts[axis].word()
                                              : std::max<int64_t>(low_bound(counts[axis]), 1));
      counts[axis] = ceil_div(counts[axis] - skipped, steps[axis]);
      starts[axis] = skipped;
      if (chance(70)) continue;
      starts[axis] = x.shape()[axis] - 1 - skipped;
      steps[axis] = -steps[axis];
    }
    return prim::slice(x, starts, counts, steps);
  }

  Value windows(Value x) {
    const int axis = any_axis(x);
    const Dims sizes{1 + below(3), 1 + below(3), 1 + below(2)};
    const Value all = prim::windows(x, axis, sizes[0], sizes[1], sizes[2]);
    if (chance(50)) return all;
    const Value changed = chance(50) ? all : value_of(all.type());
    return prim::overlap_add(changed, axis, x.shape()[axis], sizes[1], sizes[2]);
  }

  // The ops of the front ends refuse a maximum of nothing.
  static Value reduce(ReduceKind kind, Value x, int first, int last) {
    const bool needs_elements = kind != ReduceKind::kSum && kind != ReduceKind::kProd;
    if (needs_elements && x.shape().product(first, last).word() == 0)
      fail(Code::kDimension, "empty");
    return prim::reduce(kind, x, first, last);
  }

  Value along_axes(Value x) {
    const int first = any_axis(x);
    const bool flag = chance(50);
    if (chance(12)) return prim::cumsum(x, first, flag);
    if (chance(12)) return prim::argsort(x, first, flag);
    const auto kind = flag ? ReduceKind::kSum : static_cast<ReduceKind>(below(6));
    const int last = first + 1 + static_cast<int>(below(x.rank() - first));
    const Value reduced = reduce(kind, x, first, last);
    if (gives_index(kind) || chance(60)) return reduced;
    Shape kept = x.shape();
    std::fill(kept.begin() + first, kept.begin() + last, 1);
    return prim::elementwise(kSub, {x, prim::reshape(reduced, kept)});
  }

  // Statistics of each row that are broadcast back over it, as in a softmax or a norm.
  Value normalize_rows(Value x) {
    const int last = x.rank() - 1;
    for (int64_t left = 1 + below(2); left > 0; --left) {
      const ReduceKind kind = chance(60) ? ReduceKind::kSum : ReduceKind::kMax;
      const Value terms =
          chance(50) ? x : prim::elementwise(is_float(x.dtype()) ? kExp : kAbs, {x});
      Value row = prim::reshape(reduce(kind, terms, last, last + 1), x.shape().with(last, 1));
      if (chance(50)) row = prim::elementwise(kDiv, {literal(any_scalar(x.dtype())), row});
      const Value source = chance(50) ? x : terms;
      x = prim::elementwise(chance(50) ? kSub : kMul, {source, row});
      if (chance(20)) pool_.push_back(row);
    }
    return x;
  }

  Value with_epilogue(Value product) {
    if (chance(50)) {
      product =
          prim::elementwise(kAdd, {product, value_of({product.dtype(), {product.shape().back()}})});
    }
    return chance(50) ? prim::elementwise(kRelu, {product}) : product;
  }

  Value matmul(Value a) {
    const int last = a.rank() - 1;
    Shape shape = a.shape().with(last - 1, a.shape().back()).with(last, any_extent());
    if (hint_of(a.count() * shape.back()) > 40 * most_elements()) shape.back() = 1 + below(20);
    if (chance(50)) shape = shape.from(last - 1);
    if (chance(70)) return with_epilogue(prim::matmul(a, value_of({a.dtype(), shape})));
    const Dims flip{1, 0};
    const Value b = value_of({a.dtype(), {shape.back(), a.shape().back()}});
    return with_epilogue(prim::matmul(a, prim::transpose(b, flip)));
  }

  Value conv(Value image) {
    const int64_t channels = image.shape().back();
    ConvGeometry geometry{{1 + below(2), 1 + below(2), below(3), below(3)},
                          {1 + below(2), 1 + below(2), below(3), below(3)},
                          chance(30) ? std::max<int64_t>(channels, 1) : 1};
    const Shape filter{1 + below(3), 1 + below(3), channels / geometry.groups,
                       geometry.groups * (1 + below(geometry.groups == 1 ? 9 : 2))};
    const Value output = prim::conv(image, value_of({image.dtype(), filter}), geometry);
    if (chance(60)) return with_epilogue(output);
    return prim::conv_filter_grad(image, value_of(output.type()), geometry, filter[0], filter[1]);
  }

  Value join(Value x) {
    if (chance(50)) {
      const int axis = any_axis(x);
      const Shape other = chance(50) ? x.shape() : x.shape().with(axis, below(4));
      return prim::concat({x, value_of({x.dtype(), other})}, axis);
    }
    Dims amounts[3];
    for (int i = 0; i < 3 * x.rank(); ++i) amounts[i % 3].push_back(chance(25) ? below(3) : 0);
    return prim::pad(x, value_of({x.dtype(), {}}), amounts[0], amounts[1], amounts[2]);
  }

  Value index(Value table, bool must_update) {
    const int axis = any_axis(table);
    const int batch_axes = chance(30) ? static_cast<int>(below(axis + 1)) : 0;
    Shape shape = table.shape().range(0, batch_axes);
    for (int64_t left = below(3); left > 0; --left) shape.push_back(1 + below(4));
    const Value numbers = value_of({chance(50) ? DType::kI32 : DType::kI64, shape});
    const auto bound = [&](Dim end) { return prim::extent(builder_, end, numbers.dtype()); };
    const Dim extent = table.shape()[axis];
    const Value indices = prim::elementwise(
        kMin, {prim::elementwise(kMax, {numbers, bound(-extent)}), bound(extent - 1)});
    const Value picked = prim::gather(table, indices, axis, batch_axes);
    if (!must_update && chance(50)) return picked;
    const Value updates = chance(30) ? picked : value_of(picked.type());
    return prim::scatter(table, indices, updates, axis, batch_axes,
                         table.dtype() != DType::kBool && chance(50));
  }

  Value any_flag() {
    if (chance(15)) return literal(any_scalar(DType::kBool));
    const Value x = any_value();
    const Value total = prim::reduce(ReduceKind::kSum, prim::cast(x, DType::kF32), 0, x.rank());
    return prim::elementwise(kLess, {total, literal(any_scalar(DType::kF32))});
  }

  // What a region gives for `x`: itself, an update of it, or something else of its type.
  Value successor(Value x) {
    if (chance(15)) return x;
    if (chance(30) && x.rank() > 0 && x.count() > 0) return index(x, true);
    const Value other = value_of(x.type());
    if (chance(40)) return other;
    return prim::elementwise(x.dtype() == DType::kBool ? kXor : kAdd, {x, other});
  }

  Region region(List<TensorType> params, FunctionRef<Values(List<Value>)> finish) {
    struct Restore {
      Generator& generator;
      size_t size;
      ~Restore() {
        generator.pool_.resize(size);
        --generator.depth_;
      }
    } const restore{*this, pool_.size()};
    ++depth_;
    return builder_.trace(params, [&](List<Value> arguments) {
      pool_.insert(pool_.end(), arguments.begin(), arguments.end());
      grow(below(6));
      return finish(arguments);
    });
  }

  Values control() {
    Values state;
    for (int64_t left = 1 + below(3); left > 0; --left) state.push_back(any_value());
    const auto successors = [&](List<Value> values) {
      Values next;
      for (const Value value : values) next.push_back(successor(value));
      return next;
    };
    if (chance(40)) {
      const Value condition = any_flag();
      const Region taken = region({}, [&](List<Value>) { return successors(state); });
      const Region otherwise = region({}, [&](List<Value>) { return successors(state); });
      return prim::branch(condition, taken, otherwise);
    }
    Value trips = literal(Scalar::of(DType::kI64, below(5)));
    if (chance(30)) trips = prim::elementwise(kRem, {value_of(trips.type()), trips});
    const auto any_go = [&] { return chance(25) ? any_flag() : literal({DType::kBool, 1}); };
    const Value go = any_go();
    std::vector<TensorType> types = types_of(state);
    types.insert(types.begin(), trips.type());
    const Region body = region(types, [&](List<Value> params) {
      Values next = successors(params.subspan(1));
      next.insert(next.begin(), any_go());
      return next;
    });
    return prim::loop(trips, go, state, body);
  }

  Values any_op() {
    const Value x = any_value();
    const int64_t choice = below(100);
    if (favours_rows_ && choice < 15) return {normalize_rows(with_rank(x, 2))};
    if (choice < 42) return {elementwise(x)};
    if (choice < 58) return {view(x)};
    if (choice < 68) return {along_axes(with_rank(x, 1))};
    if (choice < 75) return {matmul(with_rank(x, 2))};
    if (choice < 79) return {conv(with_rank(x, 4))};
    if (choice < 84) return {join(with_rank(x, 1))};
    if (choice < 90) return {index(with_rank(x, 1), false)};
    if (choice < 92) return {chance(50) ? prim::contiguous(x) : prim::stop_gradient(x)};
    if (choice < 99) return depth_ < 3 ? control() : Values{};
    prim::print(any_flag(), {x}, {"x: ", ""});
    return {};
  }

  void grow(int64_t op_count) {
    for (; op_count > 0; --op_count) {
      try {
        for (const Value value : any_op()) {
          if (hint_of(value.count()) <= most_elements() && value.rank() <= 6)
            pool_.push_back(value);
        }
      } catch (const Error& error) {
        // The op does not suit its operand, as a sum does not suit bool.
        if (error.code == Code::kInternal || error.code == Code::kInvalidGraph) throw;
      }
    }
  }

  std::mt19937_64 random_;
  bool favours_rows_;
  bool is_large_;
  bool has_specials_;
  int depth_ = 0;
  Builder builder_;
  Shape symbols_;
  Values pool_;
  std::vector<Tensor> inputs_;
};

}  // namespace

RandomGraph random_symbolic_graph(uint64_t seed) {
  return Generator(seed, seed % 2 == 0).generate_with_symbols();
}

RandomGraph random_graph(uint64_t seed, bool favours_rows) {
  return Generator(seed, favours_rows).generate();
}

}  // namespace mind::testing
