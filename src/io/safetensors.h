#pragma once

#include "io/elements.h"
#include "io/member.h"

namespace mind::io {

// The format has no signature, so this goes by the header's length and first character.
bool looks_like_safetensors(std::string_view bytes);

// In the order of the header.
std::vector<Member> list_safetensors(const FileBytes& file);
Pieces write_safetensors(List<NamedTensor> tensors);

}  // namespace mind::io
