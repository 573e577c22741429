// The encoding inside a stored model: variable-length integers, texts and aligned blocks.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/constant.h"

namespace mind {

class ByteWriter {
 public:
  void integer(int64_t value);
  void size(size_t value) { integer(static_cast<int64_t>(value)); }
  void text(std::string_view value);
  void integers(std::span<const int64_t> values);
  // Starts on a 64-byte boundary, so that a reader can use it where it lies.
  void block(std::string_view value);
  // A block for the caller to fill at once.
  std::span<char> blank_block(size_t length);
  // A tensor that has been written before is only referred to.
  void tensor(const Tensor& value);

  std::string bytes;

 private:
  std::unordered_map<const void*, std::pair<Tensor, int64_t>> written_;
  int64_t tensor_count_ = 0;
};

// Trusts nothing: whatever does not fit is E6104. Its constants take over their part of the bytes.
class ByteReader {
 public:
  ByteReader(std::string_view bytes, size_t position, std::shared_ptr<const void> owner)
      : bytes_(bytes), position_(position), owner_(std::move(owner)) {}

  int64_t integer();
  int64_t integer_below(int64_t limit);
  // A number of items that each take at least a byte.
  size_t count() { return integer_below(static_cast<int64_t>(bytes_.size() - position_) + 1); }
  std::string_view text() { return take(count()); }
  std::vector<int64_t> integers();
  std::string_view block();
  Constant constant();

  const std::shared_ptr<const void>& owner() const { return owner_; }
  void require(bool condition) const;
  void expect_end() const { require(position_ == bytes_.size()); }

 private:
  std::string_view take(size_t length);

  std::string_view bytes_;
  size_t position_;
  std::shared_ptr<const void> owner_;
  std::vector<Constant> constants_;
};

}  // namespace mind
