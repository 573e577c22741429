// A walk down a tree is a chain of dependent loads, and its branches cannot be predicted. So many
// walks take their steps in turn, with no branch. Small trees are swept with vectors instead.
#include <bit>
#include <limits>

#include "cpu/dispatch.h"
#include "cpu/simd/forest_loops.h"
#include "cpu/work_split.h"
#include "kernel/forest_spec.h"
#include "threads/interrupt.h"

namespace mind::cpu {
namespace {

// This many rows go through one tree, or one row through this many trees.
constexpr int64_t kWalks = 256;
constexpr int64_t kFewestRows = 16;
// A sweep beats the walks up to this many splits for each lane of a vector.
constexpr int kSplitsPerLane = 6;
constexpr double kNanosecondsPerStep = 0.8;

[[noreturn]] void fail_tables() { fail(Code::kInvalidArgument, "a forest's tables are damaged"); }

template <class T, class Key>
class ForestKernel final : public Kernel {
 public:
  ForestKernel(const ForestSpec& spec, const Target& target, const ConstantWeights& nodes)
      : spec_(spec),
        loops_(dispatch(target.isa, []<Isa kIsa> { return forest_loops<kIsa>(); })),
        threads_(threads_for(spec.steps() * kNanosecondsPerStep, ceil_div(spec.rows, kRowsInSweep),
                             target)),
        stride_(spec.rows < kFewestRows ? 1 : std::min(kWalks, round_up(spec.rows, kRowsInSweep))),
        worker_bytes_(
            round_up(sizeof(Scratch) + spec.features * stride_ * sizeof(Key), kAlignment)) {
    if (!nodes || !*nodes.next || !*nodes.next->next) return;
    const ConstantWeights thresholds = *nodes.next;
    const ConstantWeights trees = *thresholds.next;
    const auto pack = [&](const std::byte* elements, std::byte* packed) {
      pack_tables(elements + nodes.byte_offset,
                  thresholds.constant->tensor().data() + thresholds.byte_offset,
                  trees.constant->tensor().data() + trees.byte_offset, packed);
    };
    packed_ = nodes.constant->packed(
        {.recipe = {INT64_MIN, nodes.byte_offset, thresholds.constant->identity(),
                    thresholds.byte_offset, trees.constant->identity(), trees.byte_offset,
                    spec.nodes, spec.trees, spec.features, spec.leaves, spec.targets - spec.width},
         .bytes = packed_bytes(),
         .pack = pack});
  }

  void run(const KernelCall& call) const override {
    std::byte* const spare = call.scratch + threads_ * worker_bytes_;
    if (packed_ == nullptr)
      pack_tables(call.arguments[1], call.arguments[2], call.arguments[3], spare);
    const auto* const trees =
        reinterpret_cast<const Tree*>(packed_ != nullptr ? packed_.get() : spare);
    const Tables tables{trees, reinterpret_cast<const Split<Key>*>(trees + spec_.trees),
                        call.argument<const T>(4)};
    for_ranges(threads_, spec_.rows, kRowsInSweep, [&](int64_t first, int64_t last, int worker) {
      auto& scratch = *reinterpret_cast<Scratch*>(call.scratch + worker * worker_bytes_);
      while (first < last) {
        const int64_t rows = last - first < kFewestRows ? 1 : std::min(stride_, last - first);
        T* const result = call.argument<T>(5) + first * spec_.targets;
        std::fill_n(result, rows * spec_.targets, identity());
        const T* const x = call.argument<const T>(0) + first * spec_.features;
        rows == 1 ? walk_trees(tables, x, scratch, result)
                  : walk_rows(tables, x, rows, scratch, result);
        first += rows;
        threads::check_interrupt();
      }
    });
  }

  int64_t scratch_bytes() const override {
    return threads_ * worker_bytes_ + (packed_ != nullptr ? 0 : packed_bytes());
  }
  int thread_count() const override { return threads_; }
  bool has_packed(size_t argument) const override {
    return packed_ != nullptr && argument >= 1 && argument <= 3;
  }

 private:
  struct alignas(16) Tree {
    int32_t root;  // As a child is.
    int32_t first_target;
    int32_t splits;  // Counted only as far as a sweep goes.
  };
  struct Tables {
    const Tree* trees;
    const Split<Key>* splits;
    const T* leaves;
  };
  struct Walk {
    int32_t split;
    int32_t number;
  };
  // The keys follow it.
  struct Scratch {
    int32_t swept[kMostSweptSplits][kRowsInSweep];
    int32_t reached[kWalks];
    Walk walks[2][kWalks];

    Key* keys() { return reinterpret_cast<Key*>(this + 1); }
  };

  // Both zeros have one key.
  static Key key_of(T x, Key for_nan) {
    const auto bits = std::bit_cast<Key>(x);
    const Key size = bits & std::numeric_limits<Key>::max();
    return size > std::bit_cast<Key>(std::numeric_limits<T>::infinity()) ? for_nan
           : bits < 0                                                    ? -size
                                                                         : size;
  }
  static Key key_of(T x) { return key_of(x, std::numeric_limits<Key>::max()); }

  // The trees, the splits, and while they are made, each node's number as a child.
  int64_t packed_bytes() const {
    return spec_.trees * sizeof(Tree) + spec_.nodes * (sizeof(Split<Key>) + sizeof(int32_t));
  }

  void pack_tables(const std::byte* node_table, const std::byte* thresholds,
                   const std::byte* tree_table, std::byte* packed) const {
    const auto* const nodes = reinterpret_cast<const ForestNode*>(node_table);
    auto* const trees = reinterpret_cast<Tree*>(packed);
    auto* const splits = reinterpret_cast<Split<Key>*>(trees + spec_.trees);
    auto* const numbers = reinterpret_cast<int32_t*>(splits + spec_.nodes);
    int32_t count = 0;
    for (int64_t i = 0; i < spec_.nodes; ++i) {
      const auto& [feature, children, leaf] = nodes[i];
      const auto [least, most] = std::minmax(children[0], children[1]);
      const bool is_leaf = least == i && most == i;
      if (feature < 0 || feature >= spec_.features ||
          (is_leaf ? leaf < 0 || leaf >= spec_.leaves : least <= i || most >= spec_.nodes))
        fail_tables();
      numbers[i] = is_leaf ? ~leaf : count++;
    }
    for (int64_t i = 0; i < spec_.nodes; ++i) {
      if (numbers[i] < 0) continue;
      splits[numbers[i]] = {
          key_of(reinterpret_cast<const T*>(thresholds)[i], std::numeric_limits<Key>::min()),
          nodes[i].feature,
          {numbers[nodes[i].children[0]], numbers[nodes[i].children[1]]}};
    }
    for (int64_t i = 0; i < spec_.trees; ++i) {
      const auto [root, first] = reinterpret_cast<const ForestTree*>(tree_table)[i];
      if (root < 0 || root >= spec_.nodes || first < 0 || first > spec_.targets - spec_.width)
        fail_tables();
      const int32_t top = numbers[root];
      int32_t last = top;
      for (int32_t at = top; at >= 0 && at <= last && last - top < kMostSweptSplits; ++at)
        last = std::max({last, splits[at].children[0], splits[at].children[1]});
      trees[i] = {top, first, last - top + 1};
    }
  }

  T identity() const {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    return spec_.combine == ReduceKind::kSum   ? 0
           : spec_.combine == ReduceKind::kMin ? kInfinity
                                               : -kInfinity;
  }

  // Each round keeps the walks that have not reached a leaf.
  static void descend(const Split<Key>* splits, int64_t count, Scratch& scratch,
                      const auto& key_for) {
    for (Walk *from = scratch.walks[0], *to = scratch.walks[1]; count > 0; std::swap(from, to)) {
      int64_t kept = 0;
      for (const auto [at, number] : std::span(from, count)) {
        const Split<Key>& split = splits[at];
        const int32_t next = split.children[key_for(split.feature, number) > split.threshold];
        scratch.reached[number] = next;
        to[kept] = {next, number};
        kept += static_cast<uint32_t>(~next) >> 31;
      }
      count = kept;
    }
  }

  // Leaf i goes to `result_for(i)`.
  void take_leaves(const T* leaves, const int32_t* reached, int64_t count,
                   const auto& result_for) const {
    const auto with = [&](const auto width, const auto& combine) {
      for (int64_t i = 0; i < count; ++i) {
        T* __restrict const result = result_for(i);
        const T* __restrict const leaf = leaves + int64_t{~reached[i]} * width;
        for (int64_t j = 0; j < width; ++j) result[j] = combine(result[j], leaf[j]);
      }
    };
    if (spec_.combine == ReduceKind::kMin)
      return with(spec_.width, [](T a, T b) { return std::min(a, b); });
    if (spec_.combine == ReduceKind::kMax)
      return with(spec_.width, [](T a, T b) { return std::max(a, b); });
    if (spec_.width == 1) return with(std::integral_constant<int64_t, 1>(), std::plus());
    with(spec_.width, std::plus());
  }

  bool sweep(const Tables& tables, const Tree& tree, int64_t rows, Scratch& scratch) const {
    if constexpr (std::is_same_v<Key, int32_t>) {
      if (tree.splits > std::min(kMostSweptSplits, kSplitsPerLane * loops_.lanes)) return false;
      for (int64_t row = 0; row < rows; row += kRowsInSweep) {
        loops_.sweep(tables.splits, tree.root, tree.splits, scratch.keys() + row, stride_,
                     scratch.swept);
        std::ranges::copy(scratch.swept[0], scratch.reached + row);
      }
      return true;
    }
    return false;
  }

  void walk_rows(const Tables& tables, const T* x, int64_t rows, Scratch& scratch,
                 T* result) const {
    Key* const keys = scratch.keys();
    const int64_t stride = stride_;
    for (int64_t feature = 0; feature < spec_.features; ++feature) {
      for (int64_t row = 0; row < rows; ++row)
        keys[feature * stride + row] = key_of(x[row * spec_.features + feature]);
      std::fill(keys + feature * stride + rows, keys + (feature + 1) * stride, 0);
    }
    for (const Tree& tree : std::span(tables.trees, spec_.trees)) {
      if (tree.root < 0) {
        std::fill_n(scratch.reached, rows, tree.root);
      } else if (!sweep(tables, tree, rows, scratch)) {
        for (int32_t row = 0; row < rows; ++row) scratch.walks[0][row] = {tree.root, row};
        descend(tables.splits, rows, scratch,
                [=](int64_t feature, int64_t row) { return keys[feature * stride + row]; });
      }
      take_leaves(tables.leaves, scratch.reached, rows,
                  [first = result + tree.first_target, targets = spec_.targets](int64_t row) {
                    return first + row * targets;
                  });
    }
  }

  void walk_trees(const Tables& tables, const T* x, Scratch& scratch, T* result) const {
    Key* const keys = scratch.keys();
    std::transform(x, x + spec_.features, keys, [](T value) { return key_of(value); });
    for (int64_t first = 0; first < spec_.trees; first += kWalks) {
      const Tree* const trees = tables.trees + first;
      const int64_t count = std::min(kWalks, spec_.trees - first);
      int64_t walks = 0;
      for (int32_t i = 0; i < count; ++i) {
        scratch.walks[0][walks] = {scratch.reached[i] = trees[i].root, i};
        walks += trees[i].root >= 0 ? 1 : 0;
      }
      descend(tables.splits, walks, scratch,
              [=](int64_t feature, int64_t /*tree*/) { return keys[feature]; });
      take_leaves(tables.leaves, scratch.reached, count,
                  [=](int64_t i) { return result + trees[i].first_target; });
    }
  }

  ForestSpec spec_;
  ForestLoops loops_;
  int threads_;
  int64_t stride_;  // Between the keys of two features.
  int64_t worker_bytes_;
  PackedWeights packed_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const ForestSpec& spec, const Target& target,
                                const ConstantWeights& weights) {
  if (spec.dtype == DType::kF32)
    return std::make_unique<ForestKernel<float, int32_t>>(spec, target, weights);
  return std::make_unique<ForestKernel<double, int64_t>>(spec, target, weights);
}

}  // namespace mind::cpu
