// A node holds its attributes as plain integers, so that comparing, hashing and storing them needs
// no code for each primitive. These convert between those words and the structs of op.h.
#pragma once

#include <span>

#include "ir/op.h"

namespace mind {

// For what no front end can get wrong, but a damaged file can.
[[noreturn]] void fail_malformed(Op op);

class AttrWords {
 public:
  template <class Attrs>
  explicit AttrWords(Attrs attrs) {
    attrs.fields(*this);
  }

  std::span<const int64_t> words() const { return {words_, count_}; }

  void operator()(auto&... fields) { (write(fields), ...); }
  void interleaved(const Shape& a, const Shape& b, const Shape& c) {
    for (int axis = 0; axis < a.size(); ++axis) {
      for (const Shape* shape : {&a, &b, &c}) words_[count_++] = (*shape)[axis].word();
    }
  }

 private:
  template <class Field>
  void write(Field& field) {
    if constexpr (std::is_same_v<Field, Dims>) {
      for (const int64_t value : field) words_[count_++] = value;
    } else if constexpr (std::is_same_v<Field, Shape>) {
      for (const Dim value : field) words_[count_++] = value.word();
    } else if constexpr (std::is_same_v<Field, Dim>) {
      words_[count_++] = field.word();
    } else if constexpr (std::is_class_v<Field>) {
      field.fields(*this);
    } else {
      words_[count_++] = static_cast<int64_t>(field);
    }
  }

  int64_t words_[3 * kMaxRank];
  size_t count_ = 0;
};

// For words from a file, `translate(Enum{}, word)` gives the enumerator's number, and
// `translate(Dim{}, word)` the extent's word.
template <class Translate>
struct AttrReader {
  Op op;
  std::span<const int64_t> words;
  Translate translate;

  void operator()(auto&... fields) { (read(fields), ...); }
  void interleaved(Shape& a, Shape& b, Shape& c) {
    while (!words.empty()) {
      for (Shape* shape : {&a, &b, &c}) shape->push_back(next_dim());
    }
  }

  // A list of dimensions takes all the words that are left.
  template <class Field>
  void read(Field& field) {
    if constexpr (std::is_same_v<Field, Dims>) {
      field.append(words);
      words = {};
    } else if constexpr (std::is_same_v<Field, Shape>) {
      while (!words.empty()) field.push_back(next_dim());
    } else if constexpr (std::is_same_v<Field, Dim>) {
      field = next_dim();
    } else if constexpr (std::is_class_v<Field>) {
      field.fields(*this);
    } else if constexpr (std::is_enum_v<Field>) {
      const int64_t number = translate(Field{}, next());
      if (number < 0 || number >= enumerator_count(Field{})) fail_malformed(op);
      field = static_cast<Field>(number);
    } else {
      const int64_t word = next();
      field = static_cast<Field>(word);
      if (static_cast<int64_t>(field) != word) fail_malformed(op);
    }
  }

  Dim next_dim() { return Dim::from_word(translate(Dim{}, next())); }

  int64_t next() {
    if (words.empty()) fail_malformed(op);
    const int64_t word = words.front();
    words = words.subspan(1);
    return word;
  }
};

template <class Attrs, class Translate>
Attrs read_attrs(std::span<const int64_t> words, Translate translate) {
  AttrReader<Translate> reader{op_of<Attrs>(), words, translate};
  Attrs attrs;
  attrs.fields(reader);
  if (!reader.words.empty()) fail_malformed(reader.op);
  return attrs;
}

}  // namespace mind
