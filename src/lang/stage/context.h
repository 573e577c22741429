// Makes objects, and turns them into tensors of the graph or into numbers that are known now.
#pragma once

#include <functional>
#include <unordered_map>

#include "ir/evaluate.h"
#include "ir/extent_evaluator.h"
#include "ir/primitives.h"
#include "lang/module.h"
#include "lang/stage/integer_types.h"
#include "lang/stage/object.h"

namespace mind::lang {

// Thrown to stage the program again, with these inputs as constants.
struct NeedsConstantInputs {
  std::vector<size_t> inputs;
};

// An assertion that has not been staged yet.
struct Check {
  Value holds;
  std::string why;
};

class Context {
 public:
  explicit Context(const ModuleRequest& request)
      : evaluator(request.evaluator), language_version(request.language_version) {}

  static Object tensor(Value value, Adapts adapts = Adapts::kFixed) {
    const bool is_wide = adapts == Adapts::kListed && value.dtype() == DType::kI64;
    return {Object::kTensor, value.dtype(), adapts, false, is_wide, false, {value.id()}};
  }
  // The same, and integers that adapt default to i32 only if they are proved to fit in it.
  Object computed(Value value, Adapts adapts);
  // What a function gives for operands of this typing. Its dtype is fixed, unless it is an i64 only
  // because integers that adapt may need one.
  Object derived(Value value, Typing operands);
  // A number if it can be one, and else a literal in the graph.
  Object typed(Scalar value, bool symbolic = false);
  // A tensor of literals. It is made again in the dtype that it meets, since a cast of its f32 form
  // would lose digits.
  Object of_literals(DType dtype, std::function<Value(DType)> make);
  Object string(std::string_view text);
  Object shape(const Shape& extents);
  // The items must be in the arena.
  Object compound(Object::Kind kind, Compound parts);
  Object compound_of(Object::Kind kind, List<Object> items) {
    return compound(kind, {arena.copy<Object>(items)});
  }
  template <class T = Object>
  std::span<T> new_items(size_t count) {
    return {arena.allocate<T>(count), count};
  }
  // The same kind of thing, with other items.
  Object with_items(const Object& model, std::span<const Object> items);

  // Goes into tuples, structs and lists, but not into a list of numbers.
  Object map_leaves(const Object& object, FunctionRef<Object(const Object&)> change);
  // Likewise, for as far as the two are built alike.
  Object zip_leaves(const Object& a, const Object& b,
                    FunctionRef<Object(const Object&, const Object&)> change);

  Value node(const Object& staged) { return {builder, staged.node}; }
  // In this dtype if it adapts, and otherwise in its own.
  Value adapted(const Object& object, DType dtype);
  Scalar adapted_number(const Object& number, DType dtype);
  // The same for a scalar that is given a type.
  Object typed_number(const Object& number, DType dtype);
  // In its own dtype or the default one.
  Value settled(const Object& object) { return adapted(object, typing_of(object).dtype); }
  // As it is stored: untyped numbers stay in 64 bits.
  Value held(const Object& object, Typing typing);
  Value held(const Object& object) { return held(object, typing_of(object)); }
  Value converted(const Object& object, DType dtype);
  Typing typing_of(const Object& object);
  Shape shape_of(const Object& object);
  bool is_scalar(const Object& object) {
    return object.kind == Object::kNumber ||
           (object.kind == Object::kTensor && node(object).rank() == 0);
  }
  // Whether the items of a numeric list all have one shape.
  bool is_rectangular(const Object& list);

  // The object as a kNumber, if it is a scalar that depends on no input.
  std::optional<Object> known(const Object& object);
  // These fail if it is not known now. `what` is for the message.
  Object constant(const Object& object, std::string_view what);
  Dim integer(const Object& object, std::string_view what);
  // A list, a tuple, a vector, or one integer.
  Shape integers(const Object& object, std::string_view what);
  // Throws `NeedsConstantInputs` if that would make the value a constant.
  void ask_for_constant(Value value);

  std::string describe(const Object& object);

  // Whether this is a check of a program whose extents are open.
  bool is_guessing() const {
    return builder.symbols != nullptr && !builder.symbols->symbols().empty();
  }

  const Evaluator evaluator;
  const int language_version;
  Builder builder;
  IntegerTypes ranges{builder.graph()};
  std::vector<Check>* postponed_checks = nullptr;  // If set, it collects the checks of overflow.
  int64_t checking_work = 0;                       // Of evaluating those checks.
  bool has_integers_near_the_limit = false;        // Untyped ones, in the graph.
  Arena arena;
  // Of the strings, tuples, lists and structs made so far. A visit to a list's item counts as 4,
  // so that this bounds time too.
  int64_t value_bytes = 0;

  // The parameters of the integer inputs that could decide shapes, with their positions.
  std::vector<std::pair<NodeId, size_t>> scalar_inputs;

 private:
  std::optional<Object> known_from_extents(const Object& object);
  Value list_tensor(const Object& list, DType dtype);

  ExtentEvaluator extents_;
  int64_t evaluation_work_ = 0;
  std::unordered_map<NodeId, std::function<Value(DType)>> literal_makers_;
};

}  // namespace mind::lang
