// What a node of an operator may have. Anything else would be ignored, so it is refused when the
// model is opened.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "onnx/proto.h"

namespace mind::onnx {

struct Step;

// Each member is a list of names, separated by spaces, in these forms:
//
//   axis           in every opset
//   axes<13        before opset 13
//   mode(a|b)>=11  from opset 11, and with one of these values
//   inputs...      any number of them
struct Signature {
  std::string_view inputs = "X";
  std::string_view attributes;
  std::string_view outputs = "Y";
  std::string_view shared_attributes;  // More attributes, which related operators have too.
};

// A phrase for each thing that the step has and its operator's signature lacks.
std::vector<std::string> outside_signature(const Step& step);

// In the step's opset.
std::vector<std::string_view> input_names(const Step& step);

// Fails if the attribute has a value that the signature does not list.
void check_value(const Step& step, std::string_view name, const proto::Attribute& attribute);

// Attributes whose names start with two underscores are tools' own notes, by ONNX's rules.
inline bool is_annotation(std::string_view attribute) { return attribute.starts_with("__"); }

// Without the quotes, if nothing in it needed escaping.
std::string printable(std::string_view text);

}  // namespace mind::onnx
