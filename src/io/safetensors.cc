#include "io/safetensors.h"

#include <algorithm>

#include "base/memory.h"
#include "io/bytes.h"
#include "io/json_text.h"

namespace mind::io {
namespace {

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

std::string type_name(DType dtype) {
  switch (dtype) {
    case DType::kBool: return "BOOL";
    case DType::kU8: return "U8";
    case DType::kU16: return "U16";
    case DType::kU32: return "U32";
    case DType::kU64: return "U64";
    case DType::kI8: return "I8";
    case DType::kI16: return "I16";
    case DType::kI32: return "I32";
    case DType::kI64: return "I64";
    case DType::kF16: return "F16";
    case DType::kBF16: return "BF16";
    case DType::kF32: return "F32";
    case DType::kF64: return "F64";
  }
  return {};
}

struct Entry {
  std::string name;
  std::optional<std::string> dtype;
  std::optional<std::vector<int64_t>> shape;  // It may have more axes than a Dims can.
  std::vector<int64_t> offsets;

  Dims span() const { return {offsets[0], offsets[1]}; }
};

// Takes the header as a stream of events, which keeps its order and any repeated names. Depth 1
// holds the tensors' names, depth 2 their fields, and depth 3 the numbers of a list.
class HeaderReader final : public Json::json_sax_t {
 public:
  std::vector<Entry> entries;

  bool key(std::string& text) override {
    if (depth_ == 1) {
      in_metadata_ = text == kMetadataKey;
      if (!in_metadata_) entries.push_back({text});
      field_.clear();
    } else if (depth_ == 2) {
      field_ = text;
    }
    return true;
  }

  bool start_object(size_t /*count*/) override {
    const bool is_expected = depth_ < 2 || is_ignored();
    ++depth_;
    return is_expected;
  }

  bool start_array(size_t /*count*/) override {
    if (!is_ignored()) {
      if (depth_ != 2 || field_ == "dtype") return false;
      Entry& entry = entries.back();
      list_ = field_ == "shape" ? &entry.shape.emplace() : &entry.offsets;
    }
    ++depth_;
    return true;
  }

  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool number_unsigned(uint64_t value) override {
    if (is_ignored()) return true;
    if (depth_ != 3 || value > INT64_MAX) return false;
    list_->push_back(static_cast<int64_t>(value));
    return true;
  }

  bool string(std::string& text) override {
    if (is_ignored()) return true;
    if (depth_ != 2 || field_ != "dtype") return false;
    entries.back().dtype = text;
    return true;
  }

  bool null() override { return is_ignored(); }
  bool boolean(bool /*value*/) override { return is_ignored(); }
  bool number_integer(int64_t /*value*/) override { return is_ignored(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return is_ignored(); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool is_ignored() const {
    if (in_metadata_) return true;
    return depth_ >= 2 && field_ != "dtype" && field_ != "shape" && field_ != "data_offsets";
  }

  int depth_ = 0;
  bool in_metadata_ = false;
  std::string field_;
  std::vector<int64_t>* list_ = nullptr;
};

// The format demands that the tensors cover the data exactly.
void check_offsets(const std::vector<Entry>& entries, int64_t data_size) {
  std::vector<const Entry*> sorted;
  sorted.reserve(entries.size());
  for (const Entry& entry : entries) sorted.push_back(&entry);
  std::ranges::sort(sorted, {}, [](const Entry* entry) {
    return std::pair(entry->offsets[0], entry->offsets[1]);
  });
  int64_t covered = 0;
  for (const Entry* entry : sorted) {
    const auto refuse = [&](std::string_view why) {
      fail(Code::kFileFormat, "the offsets ", entry->span(), " of ", quote(entry->name), ' ', why);
    };
    if (entry->offsets[1] < entry->offsets[0]) refuse("run backwards");
    if (entry->offsets[1] > data_size) refuse("run past the end: the file is cut short or damaged");
    if (entry->offsets[0] < covered) refuse("overlap those of another tensor");
    if (entry->offsets[0] > covered) refuse("leave a gap before it");
    covered = entry->offsets[1];
  }
  if (covered != data_size) {
    fail(Code::kFileFormat, "it is too long: ", data_size - covered, " bytes follow the tensors");
  }
}

Tensor decode(const Entry& entry, const FileBytes& elements) {
  const std::optional<DType> dtype = find_dtype(*entry.dtype, type_name);
  if (!dtype) {
    fail(Code::kFileFormat, "its dtype ", quote(entry.dtype->substr(0, 40)), " is not supported");
  }
  TensorType type{*dtype};
  for (const int64_t extent : *entry.shape) type.shape.push_back(extent);
  if (element_count(type.shape) * size_of(type.dtype) != std::ssize(elements.bytes)) {
    fail(Code::kFileFormat, "the offsets ", entry.span(), " do not span the ", type.byte_count(),
         " bytes of ", type);
  }
  return tensor_from_bytes(type, elements);
}

}  // namespace

bool looks_like_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes[8] == '{' &&
         ByteReader(bytes).read<uint64_t>() <= kMaxHeaderBytes;
}

std::vector<Member> list_safetensors(const FileBytes& file) {
  ByteReader reader(file.bytes);
  const auto header_size = reader.read<uint64_t>();
  if (header_size > kMaxHeaderBytes) fail(Code::kFileFormat, "it is not a safetensors file");
  const std::string_view text = reader.take(header_size);
  HeaderReader header;
  if (!Json::sax_parse(text.begin(), text.end(), &header)) {
    fail(Code::kFileFormat, "its safetensors header is damaged",
         header.entries.empty() ? "" : " at or after " + quote(header.entries.back().name));
  }
  for (const Entry& entry : header.entries) {
    if (!entry.dtype || !entry.shape || entry.offsets.size() != 2) {
      fail(Code::kFileFormat, quote(entry.name), " lacks a dtype, a shape or two data offsets");
    }
  }
  check_offsets(header.entries, std::ssize(reader.rest()));
  std::vector<Member> members;
  members.reserve(header.entries.size());
  for (const Entry& entry : header.entries) {
    const std::string_view elements =
        reader.rest().substr(entry.offsets[0], entry.offsets[1] - entry.offsets[0]);
    members.push_back({entry.name, {elements, file.owner}, [entry](const FileBytes& stored) {
                         return decode(entry, stored);
                       }});
  }
  return members;
}

Pieces write_safetensors(List<NamedTensor> tensors) {
  // The format allows no padding, so putting wide dtypes first is what keeps every tensor aligned.
  Pieces pieces(1);
  std::vector<int64_t> starts(tensors.size());
  int64_t offset = 0;
  for (const int size : {8, 4, 2, 1}) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (size_of(tensors[i].tensor.dtype()) != size) continue;
      starts[i] = offset;
      offset += tensors[i].tensor.byte_count();
      pieces.push_back(canonical_bytes(tensors[i].tensor));
    }
  }
  Json::object_t fields;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, tensor] = tensors[i];
    if (name == kMetadataKey) fail(Code::kBadInput, "safetensors reserves the name ", quote(name));
    fields.emplace_back(name, Json{{"dtype", type_name(tensor.dtype())},
                                   {"shape", Dims(tensor.shape())},
                                   {"data_offsets", {starts[i], starts[i] + tensor.byte_count()}}});
  }
  std::string header = json_text(std::move(fields));
  constexpr int64_t kPrefixBytes = 8;
  header.resize(round_up(kPrefixBytes + std::ssize(header), kAlignment) - kPrefixBytes, ' ');
  pieces.front() = own(pack(uint64_t{header.size()}) + header);
  return pieces;
}

}  // namespace mind::io
