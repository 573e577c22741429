// The syntax tree of a program and its imports. It lives in one arena, and never changes once its
// names are resolved.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/scalar.h"
#include "ir/arena.h"

namespace mind::lang {

struct Builtin;

struct Span {
  uint32_t file = 0;
  uint32_t offset = 0;
  uint32_t length = 0;
  uint32_t line = 0;  // 0 stands for the file as a whole.
  uint32_t column = 0;

  bool operator==(const Span&) const = default;
};

// An identifier or a string. Equal texts are one `Name`, so pointers can be compared.
struct Name {
  std::string_view text;
  uint32_t hash = 0;
  uint8_t token = 0;                // The lexer's `Token::Kind`, once it has seen the name.
  bool is_gradient_target = false;  // Somewhere it is the `x` of `backward(loss, x)`.
  uint32_t member = 0;              // Its position where it was last a field or a parameter.
  int32_t binding = -1;             // The resolver's innermost binding.
};

// clang-format off
enum class Operator : uint8_t {
  kNone, kAdd, kSub, kMul, kDiv, kRem, kPow, kMatMul, kBitAnd, kBitOr, kBitXor, kShiftLeft,
  kShiftRight, kAnd, kOr, kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual,
};
// clang-format on

std::string_view spelling_of(Operator op);

// Where a variable lives: in the top-level frame of a file, or some functions out from this one.
struct Address {
  uint32_t slot = 0;
  uint16_t steps = 0;  // The file, or the number of functions.
  bool in_file = false;
};

// Every frame starts with how it is being left, if it is, and with what `return` gave.
inline constexpr uint32_t kExitSlot = 0;
inline constexpr uint32_t kResultSlot = 1;
inline constexpr uint32_t kFirstVariableSlot = 2;

struct Syntax {
  // Each comment lists the children. One with a question mark may be null.
  enum Kind : uint8_t {
    kNumber,      // `value`, which has a dtype of its own if kTyped.
    kString,      // `name`
    kName,        // `name`, until the resolver makes it one of the next four.
    kVariable,    // At `address`. As a callee: (the function that it hides)?
    kBuiltin,     // `builtin`
    kDType,       // `value.dtype`
    kUnknown,     // A mistake that has been reported.
    kTuple,       // (items...), as an expression, a pattern or a type.
    kList,        // (items...)
    kRepeat,      // (item, count), as an expression or a type.
    kRange,       // (start?, end?, step?)
    kLabeled,     // (value), named `name`.
    kRecord,      // (struct, labeled fields..., base), or a pattern of that form.
    kField,       // (record), and `name`.
    kIndex,       // (indexed, subscripts...)
    kCall,        // (callee, arguments...)
    kMethodCall,  // (user's function?, receiver, arguments...), with `name` and `builtin`.
    kNegate,      // (operand)
    kNot,         // (operand)
    kBinary,      // (left, right)
    kCast,        // (value, dtype)
    kShaped,      // (name, tensor type): `x<[2, 3]>`.
    kBlock,       // (statements...). After `on(device)`, `name` is the device.
    kIf,          // (condition, block, otherwise?)
    kFor,         // (pattern, items, block, tuple of the outer variables that it assigns)
    kWhile,       // (null, condition, block, tuple of the outer variables that it assigns)
    kBreak,
    kContinue,
    kReturn,    // (value?)
    kLet,       // (pattern, type?, value?). Also a parameter, a field, and with kConstant a const.
    kAssign,    // (place, value, the variable's declared type?)
    kFunction,  // (tuple of parameters, result type?, body, tuple of generic names)
    kStruct,    // (tuple of fields, null, null, tuple of generic names)
    kAlias,     // (empty tuple, type, null, tuple of generic names)
    kImport,    // (tuple of path names, items...). An item is a name or is labeled with an alias.

    kTensorType,  // (dtype, dimensions?...)
    kAnyType,     // `_`, a function type, or `Tensor` with no arguments.
    kStringType,
  };
  enum Flag : uint8_t {
    kTyped = 1,      // kNumber
    kMutable = 1,    // A name in a pattern.
    kSymbol = 2,     // A name in a type that takes its value from what the type is matched with.
    kInclusive = 1,  // kRange
    kPath = 1,       // kField and kMethodCall, written with `::`.
    kHasValue = 1,   // kBlock: no semicolon follows the last statement.
    kHasItems = 2,   // kBlock
    kDiscarded = 1,  // kIf: nothing uses its value.
    kReturns = 1,    // kFor and kWhile: there is a `return` inside.
    kConstant = 1,   // kLet
    kState = 2,      // kLet
    kMoves = 1,      // kFunction: it sees variables as they were when it was made.
  };

  Kind kind = kUnknown;
  uint8_t flags = 0;
  Operator op = Operator::kNone;
  Span span;
  Address address;
  Name* name = nullptr;
  std::span<Syntax*> children;
  union {
    Scalar value{};
    const Builtin* builtin;
    struct {
      uint32_t slot_count;
      uint32_t id;
    } frame;  // Of a function, a struct, an alias, or a file's block.
  };

  bool has(Flag flag) const { return (flags & flag) != 0; }
  Syntax* child(size_t index) const { return children[index]; }
  bool is_item() const { return kind >= kFunction && kind <= kImport && (name || kind == kImport); }
  bool is_constant() const { return kind == kLet && has(kConstant); }
  std::string_view text() const { return name->text; }

  // The parts of a function, a struct or an alias.
  std::span<Syntax*> members() const { return children[0]->children; }
  // The parts of a `let`.
  Syntax& pattern() const { return *children[0]; }
  Syntax* type() const { return children[1]; }
  Syntax* body() const { return children[2]; }
};

struct SourceFile {
  std::string path;
  std::string text;
  Syntax* block = nullptr;
  std::vector<const Syntax*> inputs;  // The kShaped nodes that declare one.
};

class Tree {
 public:
  Tree();

  // The text must outlive the tree.
  Name* intern(std::string_view text);
  Name* intern_copy(std::string_view text);
  Syntax* make(Syntax::Kind kind, const Span& span, std::span<Syntax* const> children = {});
  Syntax* make(Syntax::Kind kind, const Span& span, std::initializer_list<Syntax*> children) {
    return make(kind, span, std::span(children.begin(), children.size()));
  }
  Syntax* make_named(Syntax::Kind kind, const Span& span, Name* name,
                     std::initializer_list<Syntax*> children = {});

  std::string shown_folder;
  int language_version = 0;
  std::vector<std::unique_ptr<SourceFile>> files;  // The main file comes first.
  std::vector<uint32_t> import_order;              // Each file comes after those that it imports.
  std::vector<const Syntax*> definitions;          // Whatever has a frame, by `frame.id`.
  bool has_gradient_targets = false;
  Arena arena;

 private:
  Name*& bucket_for(std::string_view text, uint32_t hash);

  std::vector<Name*> buckets_;
  size_t name_count_ = 0;
};

// Takes `F32`, `usize` and the like as well as the usual names.
std::optional<DType> dtype_from_spelling(std::string_view text);

}  // namespace mind::lang
