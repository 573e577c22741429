// The sums would spend most of what Strassen saves on waiting for memory. So a round multiplies one
// pair of packed sums while it makes the next pair, a piece after each strip of results, and all
// that a strip and its pieces touch is prefetched while the strip is multiplied.
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "base/text.h"
#include "cpu/dispatch.h"
#include "cpu/matmul/schedule.h"
#include "cpu/matmul/strassen_recipe.h"
#include "cpu/matmul/strategies.h"
#include "cpu/simd/strassen_loops.h"
#include "threads/pool.h"

namespace mind::cpu {
namespace {

using namespace gemm;
using namespace strassen;

// With a smaller side, adding the parts costs as much as the one product in eight that is saved.
constexpr int64_t kLeastPart = 768;
constexpr int kMostLevels = 2;
// A block of this many panels, this deep, stays in the L2 cache.
constexpr int64_t kDepthBytes = 4096;
constexpr int64_t kWideBlockPanels = 2;
constexpr int64_t kNarrowBlockPanels = 4;
// Operands are summed a piece at a time. Long lines are the fastest to read, but a transposed piece
// needs as many lines as a vector has lanes.
constexpr int64_t kPieceElements = 1024;
constexpr int64_t kPieceLength = 256;
constexpr int64_t kTransposedPieceLength = 64;
constexpr int64_t kTasksPerThread = 16;

// The rows and columns of a part that something covers.
struct Area {
  Range rows;
  Range columns;
};

// A matrix that is cut into parts, as if it were padded with zeros to whole ones. It lies in memory
// as dense lines: its rows, or its columns if it is `transposed`.
struct Parts {
  int64_t size;  // Of an element.
  int64_t rows;
  int64_t columns;
  int64_t part_rows;
  int64_t part_columns;
  bool transposed;
  int64_t line_stride;

  Parts(DType dtype, int levels, int64_t all_rows, int64_t all_columns, const Dims& strides)
      : size(size_of(dtype)),
        rows(all_rows),
        columns(all_columns),
        part_rows(ceil_div(rows, 1 << levels)),
        part_columns(ceil_div(columns, 1 << levels)),
        transposed(strides.back() != 1),
        line_stride(strides[strides.size() - (transposed ? 1 : 2)] * size) {}

  // The lines of an area of one part, less what is padding.
  Patch patch(std::byte* matrix, const Term& part, const Area& area) const {
    const int64_t row = part.row * part_rows + area.rows.begin;
    const int64_t column = part.column * part_columns + area.columns.begin;
    const int64_t height = std::min(area.rows.size(), rows - row);
    const int64_t width = std::min(area.columns.size(), columns - column);
    if (height <= 0 || width <= 0) return {matrix, 0, 0, 0};
    if (transposed) return {matrix + column * line_stride + row * size, line_stride, width, height};
    return {matrix + row * line_stride + column * size, line_stride, height, width};
  }

  // Pieces are numbered in the order of memory.
  int64_t piece_length() const { return transposed ? kTransposedPieceLength : kPieceLength; }
  int64_t piece_rows() const {
    return transposed ? piece_length() : kPieceElements / piece_length();
  }
  int64_t piece_columns() const { return kPieceElements / piece_rows(); }
  int64_t piece_count(const Area& area) const {
    return ceil_div(area.rows.size(), piece_rows()) *
           ceil_div(area.columns.size(), piece_columns());
  }
  Area piece(const Area& area, int64_t index) const {
    const int64_t along = ceil_div((transposed ? area.rows : area.columns).size(), piece_length());
    const int64_t row =
        area.rows.begin + (transposed ? index % along : index / along) * piece_rows();
    const int64_t column =
        area.columns.begin + (transposed ? index / along : index % along) * piece_columns();
    return {{row, std::min(row + piece_rows(), area.rows.end)},
            {column, std::min(column + piece_columns(), area.columns.end)}};
  }
};

class Prefetches {
 public:
  explicit Prefetches(int64_t element_size) : size_(element_size) {}

  // Whole cache lines, so that no pace up to a line's length skips one.
  void add(Patch patch) {
    int64_t length = patch.columns * size_;
    if (length == patch.stride) length *= std::exchange(patch.rows, 1);
    for (; patch.rows > 0 && count_ < kMost; --patch.rows, patch.data += patch.stride) {
      const auto before =
          static_cast<int64_t>(reinterpret_cast<uintptr_t>(patch.data) % kAlignment);
      const int64_t bytes = (before + length + kAlignment - 1) & -kAlignment;
      spans_[count_++] = {patch.data - before, patch.data - before + bytes};
      bytes_ += bytes;
    }
  }

  // Spreads the prefetches over the steps, so that the product's own loads do not queue behind
  // them.
  Wanted over(int64_t steps) const {
    constexpr int64_t kSlack = 2;
    return {spans_, spans_ + count_, std::min<int64_t>(bytes_ / steps + kSlack, kAlignment)};
  }

 private:
  static constexpr size_t kMost = 256;
  Span spans_[kMost];
  size_t count_ = 0;
  int64_t bytes_ = 0;
  int64_t size_;
};

class Strassen final : public Kernel {
 public:
  Strassen(const MatMulSpec& spec, const Target& target, int levels)
      : spec_(spec),
        levels_(levels),
        products_(recipe(levels)),
        loops_(loops_of(target.isa, spec.dtype)),
        strip_(dispatch(target.isa, [&]<Isa kIsa> { return strip_loops<kIsa>(spec.dtype); })),
        size_(loops_.element_size),
        left_(spec.dtype, levels, spec.m, spec.k, spec.a_strides),
        right_(spec.dtype, levels, spec.k, spec.n, spec.b_strides),
        result_(spec.dtype, levels, spec.m, spec.n, {spec.n, 1}),
        depth_(ceil_div(right_.part_rows, ceil_div(right_.part_rows * size_, kDepthBytes))),
        passes_(ceil_div(right_.part_rows, depth_)),
        left_stride_(odd_lines(depth_ * size_)),
        width_((loops_.has_narrow_panels ? kNarrowBlockPanels : kWideBlockPanels) *
               strip_.panel_columns),
        blocks_(ceil_div(result_.part_columns, width_)),
        strips_(ceil_div(result_.part_rows, kStripRows)),
        threads_(threads_for(
            estimate_cycles(loops_, result_.part_rows, result_.part_columns, depth_), target)) {}

  void run(const KernelCall& call) const override {
    const int64_t rounds = std::ssize(products_) * passes_;
    const int64_t tasks = threads_ == 1 ? 1 : threads_ * kTasksPerThread;
    for (int64_t item = 0; item < spec_.batch.product(); ++item) {
      const Matrices matrices = {
          call.arguments[0] + offset_of(spec_.batch, spec_.a_strides, item) * size_,
          call.arguments[1] + offset_of(spec_.batch, spec_.b_strides, item) * size_,
          call.arguments[2] + item * spec_.m * spec_.n * size_,
          spec_.epilogue.add_bias ? call.arguments[3] : nullptr};
      for (int64_t index = 0; index <= rounds; ++index) {
        const Round now = index > 0 ? round(index - 1, call.scratch) : Round();
        const Round next = index < rounds ? round(index, call.scratch) : Round();
        threads::parallel_for(threads_, tasks, [&](int64_t task, int worker) {
          const Range strips = share(blocks_ * strips_, task, tasks);
          const Range pieces = share(next.left_pieces + next.right_pieces, task, tasks);
          std::byte* own = call.scratch + 2 * sums_bytes() + worker * worker_bytes();
          if (now.product == nullptr || strips.size() == 0) {
            return make_pieces(matrices, next, pieces, own);
          }
          for (int64_t strip = 0; strip < strips.size(); ++strip) {
            const Range some = share(pieces.size(), strip, strips.size());
            work(matrices, now, strips.begin + strip, next,
                 {pieces.begin + some.begin, pieces.begin + some.end}, own);
          }
        });
      }
    }
  }

  int64_t scratch_bytes() const override { return 2 * sums_bytes() + threads_ * worker_bytes(); }
  int thread_count() const override { return threads_; }
  std::string strategy() const override {
    return cat("Strassen, ", levels_, levels_ == 1 ? " level" : " levels", ", blocks ", depth_, 'x',
               width_);
  }

 private:
  struct Matrices {
    std::byte* left;
    std::byte* right;
    std::byte* result;
    std::byte* bias;
  };

  // One product over some of its steps, with the memory for its two sums.
  struct Round {
    const PartProduct* product = nullptr;
    Range steps;
    std::byte* left = nullptr;   // Rows, `left_stride_` apart.
    std::byte* right = nullptr;  // Whole panels, `depth_` deep.
    int64_t left_pieces = 0;
    int64_t right_pieces = 0;
  };

  struct Piece {
    const Parts& parts;
    std::byte* matrix;
    const Terms& terms;
    Area area;
    bool is_left;
  };

  static Range share(int64_t count, int64_t index, int64_t shares) {
    return {count * index / shares, count * (index + 1) / shares};
  }

  int64_t left_bytes() const { return (strips_ + 1) * kStripRows * left_stride_; }
  int64_t sums_bytes() const { return left_bytes() + blocks_ * width_ * depth_ * size_; }
  int64_t worker_bytes() const { return std::max(kPieceElements, kStripRows * width_) * size_; }
  Area left_area(const Round& at) const { return {{0, left_.part_rows}, at.steps}; }
  Area right_area(const Round& at) const { return {at.steps, {0, right_.part_columns}}; }

  Round round(int64_t index, std::byte* scratch) const {
    const int64_t first = index % passes_ * depth_;
    std::byte* sums = scratch + index % 2 * sums_bytes();
    Round result = {&products_[index / passes_],
                    {first, std::min(first + depth_, right_.part_rows)},
                    sums,
                    sums + left_bytes()};
    result.left_pieces = left_.piece_count(left_area(result));
    result.right_pieces = right_.piece_count(right_area(result));
    return result;
  }

  Piece find_piece(const Matrices& matrices, const Round& at, int64_t index) const {
    if (index < at.left_pieces) {
      return {left_, matrices.left, at.product->left, left_.piece(left_area(at), index), true};
    }
    return {right_, matrices.right, at.product->right,
            right_.piece(right_area(at), index - at.left_pieces), false};
  }

  // Where a piece's sum goes, from left to right.
  template <class Visit>
  void for_each_destination(const Round& at, const Piece& piece, const Visit& visit) const {
    const auto& [rows, columns] = piece.area;
    if (piece.is_left) {
      return visit({at.left + rows.begin * left_stride_ + (columns.begin - at.steps.begin) * size_,
                    left_stride_, rows.size(), columns.size()});
    }
    const int64_t panel = strip_.panel_columns;
    for (int64_t column = columns.begin; column < columns.end; column = (column & -panel) + panel) {
      const int64_t inside = column & (panel - 1);
      const int64_t offset =
          (column - inside) * depth_ + (rows.begin - at.steps.begin) * panel + inside;
      visit({at.right + offset * size_, panel * size_, rows.size(),
             std::min(panel - inside, columns.end - column)});
    }
  }

  void make_pieces(const Matrices& matrices, const Round& at, Range pieces, std::byte* sum) const {
    for (int64_t index = pieces.begin; index < pieces.end; ++index) {
      const Piece piece = find_piece(matrices, at, index);
      const int64_t stride = piece.parts.piece_length() * size_;
      Update update = Update::kSet;
      for (const Term& term : piece.terms) {
        const Patch from = piece.parts.patch(piece.matrix, term, piece.area);
        if (update == Update::kSet && from.rows * from.columns < kPieceElements) {
          std::memset(sum, 0, kPieceElements * size_);
        }
        strip_.accumulate({sum, stride, from.rows, from.columns}, {from.data, from.stride},
                          term.sign, update);
        update = Update::kAdd;
      }
      Source from =
          piece.parts.transposed ? Source{sum, size_, stride} : Source{sum, stride, size_};
      for_each_destination(at, piece, [&](const Patch& to) {
        loops_.copy(from, to.rows, to.columns, {to.data, to.stride}, RowEnd::kExact);
        from.data += to.columns * from.column_stride;
      });
    }
  }

  void deliver(const Matrices& matrices, const Round& at, const Area& area, std::byte* sums) const {
    for (const Term& term : at.product->result) {
      const Patch to = result_.patch(matrices.result, term, area);
      if (to.rows == 0) continue;
      Update update = term.is_first && at.steps.begin == 0 ? Update::kSet : Update::kAdd;
      if (term.is_last && at.steps.end == right_.part_rows) {
        const int64_t column = term.column * result_.part_columns + area.columns.begin;
        if (matrices.bias)
          strip_.accumulate(to, {matrices.bias + column * size_, 0}, 1, Update::kAdd);
        if (spec_.epilogue.relu) update = Update::kAddThenRelu;
      }
      strip_.accumulate(to, {sums, width_ * size_}, term.sign, update);
    }
  }

  // A strip of this round's product, and some pieces of the next one's sums.
  void work(const Matrices& matrices, const Round& now, int64_t strip, const Round& next,
            Range pieces, std::byte* scratch) const {
    const int64_t row = strip % strips_ * kStripRows;
    const int64_t column = strip / strips_ * width_;
    const Area area = {{row, std::min(row + kStripRows, result_.part_rows)},
                       {column, std::min(column + width_, result_.part_columns)}};
    Prefetches prefetches(size_);
    std::byte* left = now.left + row * left_stride_;
    for (const Term& term : now.product->result) {
      prefetches.add(result_.patch(matrices.result, term, area));
    }
    for (int64_t index = pieces.begin; index < pieces.end; ++index) {
      const Piece piece = find_piece(matrices, next, index);
      for_each_destination(next, piece, [&](const Patch& to) { prefetches.add(to); });
      for (const Term& term : piece.terms) {
        prefetches.add(piece.parts.patch(piece.matrix, term, piece.area));
      }
    }
    prefetches.add({left + kStripRows * left_stride_, left_stride_, kStripRows, depth_});
    const int64_t panels = ceil_div(area.columns.size(), strip_.panel_columns);
    strip_.multiply({{left, left_stride_},
                     {now.right + column * depth_ * size_, strip_.panel_columns * depth_ * size_},
                     {scratch, width_ * size_},
                     panels,
                     now.steps.size()},
                    prefetches.over(panels * now.steps.size()));
    deliver(matrices, now, area, scratch);
    make_pieces(matrices, next, pieces, scratch);
  }

  MatMulSpec spec_;
  int levels_;
  std::vector<PartProduct> products_;
  Loops loops_;
  StripLoops strip_;
  int64_t size_;
  Parts left_;
  Parts right_;
  Parts result_;
  int64_t depth_;   // The most steps in a round.
  int64_t passes_;  // Rounds for each product.
  int64_t left_stride_;
  int64_t width_;  // Of a block of columns.
  int64_t blocks_;
  int64_t strips_;  // In each block. A strip is one tile high.
  int threads_;
};

}  // namespace

int strassen_levels(const MatMulSpec& spec) {
  const auto has_dense_lines = [&](const Dims& strides) {
    return strides.back() == 1 || strides[spec.batch.size()] == 1;
  };
  if (!is_float(spec.dtype) || !has_dense_lines(spec.a_strides) ||
      !has_dense_lines(spec.b_strides)) {
    return 0;
  }
  const int64_t least = std::min({spec.m, spec.n, spec.k});
  int levels = 0;
  while (levels < kMostLevels && least >> (levels + 1) >= kLeastPart) ++levels;
  return levels;
}

std::unique_ptr<Kernel> prepare_strassen(const MatMulSpec& spec, const Target& target, int levels) {
  return std::make_unique<Strassen>(spec, target, levels);
}

}  // namespace mind::cpu
