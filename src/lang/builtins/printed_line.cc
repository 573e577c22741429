#include "lang/builtins/printed_line.h"

#include <charconv>

#include "lang/syntax/number_literal.h"

namespace mind::lang {
namespace {

[[noreturn]] void fail_format(Code code, const std::string& problem) {
  throw_error(code, problem,
              "each `{}`, `{:.3}` or `{0}` takes an argument, and `{{` and `}}` are plain braces");
}

// Whether the first brace is doubled or opens a gap, which that of JSON does not.
bool looks_like_a_format(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_of("{}"), text.size()));
  if (text.starts_with("{{") || text.starts_with("}}")) return true;
  if (!text.starts_with('{')) return false;
  const auto end = std::find_if_not(text.begin() + 1, text.end(),
                                    [](char c) { return is_letter(c) || is_digit(c) || c == '.'; });
  return end != text.end() && (*end == '}' || *end == ':');
}

}  // namespace

PrintedLine::PrintedLine(Context& context, List<Argument> arguments, bool is_printed)
    : context_(context), is_printed_(is_printed) {
  size_t next = 0;
  if (!arguments.empty() && arguments[0].value.kind == Object::kString) {
    const Syntax* written = arguments[0].syntax;
    const bool is_literal = written != nullptr && written->kind == Syntax::kString;
    if (context.language_version < 2) {
      next = add_by_first_version(arguments);
    } else if (arguments.size() > 1 ||
               (is_printed && is_literal && looks_like_a_format(*arguments[0].value.text))) {
      next = add_by_format(arguments);
    }
  }
  for (; next < arguments.size(); ++next) {
    if (next > 0) add(" ");
    add(arguments[next].value);
  }
}

size_t PrintedLine::add_by_format(List<Argument> arguments) {
  std::string_view rest = *arguments[0].value.text;
  const List<Argument> given = arguments.subspan(1);
  std::vector<bool> is_used(given.size());
  size_t unnumbered = 0;
  for (size_t brace = 0; (brace = rest.find_first_of("{}")) != std::string_view::npos;) {
    add(rest.substr(0, brace));
    rest.remove_prefix(brace);
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      add(rest.substr(0, 1));
      rest.remove_prefix(2);
      continue;
    }
    const size_t end = rest.find('}');
    if (end == 0 || end == std::string_view::npos)
      fail_format(Code::kInvalidArgument, cat("the format has an unmatched `", rest[0], '`'));
    const std::string_view gap = rest.substr(0, end + 1);
    rest.remove_prefix(gap.size());
    const size_t colon = std::min(gap.find(':'), end);
    size_t position = colon == 1 ? unnumbered++ : SIZE_MAX;
    if (colon > 1 && std::from_chars(&gap[1], &gap[colon], position).ptr != &gap[colon])
      fail_format(Code::kInvalidArgument, cat("the format ", quote(gap), " is not understood"));
    if (position >= given.size()) {
      fail_format(Code::kArity, cat("the format needs more than the ",
                                    counted(given.size(), "argument"), " that it is given"));
    }
    is_used[position] = true;
    add(given[position].value, colon == end ? "" : gap.substr(colon + 1, end - colon - 1));
  }
  add(rest);
  const auto used = static_cast<size_t>(std::ranges::count(is_used, true));
  if (used != 0 && used != given.size()) {
    fail_format(Code::kArity, cat("the format uses ", counted(used, "argument"), ", but is given ",
                                  given.size()));
  }
  return 1 + used;
}

// Only `{}` is special, and only while arguments are left.
size_t PrintedLine::add_by_first_version(List<Argument> arguments) {
  std::string_view rest = *arguments[0].value.text;
  size_t next = 1;
  for (size_t gap = 0;
       next < arguments.size() && (gap = rest.find("{}")) != std::string_view::npos;) {
    add(rest.substr(0, gap));
    add(arguments[next++].value);
    rest.remove_prefix(gap + 2);
  }
  add(rest);
  return next;
}

void PrintedLine::add(const Object& object, std::string_view spec) {
  const Format format = Format::parse(spec);
  const bool is_shape = object.kind == Object::kList && object.compound->is_shape;
  if (!object.is_numeric() || is_shape ||
      (object.kind == Object::kList && !context_.is_rectangular(object))) {
    if (object.has_parts()) return add_parts(object, spec);
    format.expect_to_suit_text();
    const std::string text = object.kind == Object::kString  ? cat(*object.text)
                             : object.kind == Object::kDType ? cat(object.dtype)
                                                             : context_.describe(object);
    return append_formatted(texts_.back(), text, format);
  }
  // An untyped float is an f32 on its own, but digits that are asked for come from all its 64 bits.
  const Typing typing = object.typing();
  const bool is_untyped_float = is_float(typing.dtype) && typing.adapts != Adapts::kFixed;
  const DType dtype = is_untyped_float && format.precision ? DType::kF64 : typing.dtype;
  format.expect_to_suit(dtype);
  if (object.kind == Object::kNumber && !(object.is_open && (is_printed_ || object.symbolic))) {
    return append_formatted(
        texts_.back(), is_untyped_float ? context_.adapted_number(object, dtype) : object.scalar(),
        format);
  }
  values_.push_back(is_float(dtype) ? context_.adapted(object, dtype) : context_.held(object));
  specs_.emplace_back(spec);
  texts_.emplace_back();
}

// The format is for the numbers among the parts.
void PrintedLine::add_parts(const Object& object, std::string_view spec) {
  const Syntax* structure = object.kind == Object::kRecord ? object.compound->syntax : nullptr;
  add(structure ? cat(structure->text(), " { ") : object.kind == Object::kTuple ? "(" : "[");
  for (size_t i = 0; i < object.items().size(); ++i) {
    if (i > 0) add(", ");
    if (structure != nullptr) add(cat(structure->members()[i]->pattern().text(), ": "));
    const Object& item = object.items()[i];
    const bool takes_format =
        item.is_numeric() ? item.typing().dtype != DType::kBool : item.has_parts();
    add(item, takes_format ? spec : "");
  }
  add(structure ? " }" : object.kind == Object::kTuple ? ")" : "]");
}

void PrintedLine::print() {
  if (!std::ranges::all_of(specs_, &std::string::empty))
    texts_.insert(texts_.end(), specs_.begin(), specs_.end());
  prim::print(context_.settled(Object::boolean(true)), values_, std::move(texts_));
}

std::string PrintedLine::fixed_text() const {
  std::string text = texts_[0];
  for (size_t i = 1; i < texts_.size(); ++i) text += '_' + texts_[i];
  return text;
}

}  // namespace mind::lang
