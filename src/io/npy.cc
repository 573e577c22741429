#include "io/npy.h"

#include <algorithm>
#include <charconv>

#include "base/memory.h"
#include "io/bytes.h"
#include "io/zip.h"

namespace mind::io {
namespace {

constexpr std::string_view kMemberSuffix = ".npy";

// Empty if NumPy has no such dtype.
std::string type_code(DType dtype) {
  if (dtype == DType::kBool) return "b1";
  if (is_integer(dtype)) return cat(is_unsigned(dtype) ? 'u' : 'i', size_of(dtype));
  const bool is_ieee = dtype == DType::kF16 || dtype == DType::kF32 || dtype == DType::kF64;
  return is_ieee ? cat('f', size_of(dtype)) : "";
}

struct Header {
  TensorType type;
  std::endian order = std::endian::little;
  bool is_column_major = false;
};

// The header is a Python dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    int keys_seen = 0;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        keys_seen |= 1;
        parse_dtype();
      } else if (key == "fortran_order") {
        keys_seen |= 2;
        header_.is_column_major = accept("True");
        if (!header_.is_column_major) expect("False");
      } else if (key == "shape") {
        keys_seen |= 4;
        parse_shape();
      } else {
        fail_damaged();
      }
      accept(",");
    }
    if (keys_seen != 7) fail_damaged();
    return header_;
  }

 private:
  [[noreturn]] static void fail_damaged() { fail(Code::kFileFormat, "its npy header is damaged"); }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_damaged();
  }

  std::string_view string() {
    const bool is_single_quoted = accept("'");
    if (!is_single_quoted) expect("\"");
    const size_t end = rest_.find(is_single_quoted ? '\'' : '"');
    if (end == rest_.npos) fail_damaged();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void parse_dtype() {
    if (accept("[")) fail(Code::kFileFormat, "it holds a structured array, which is not a tensor");
    const std::string_view description = string();
    const std::string_view code = description.substr(description.find_first_of("<>|=") == 0);
    if (code.starts_with('O')) {
      throw_error(Code::kFileFormat, "it holds pickled Python objects, which are never loaded",
                  "save a numeric array, as in np.save(path, np.asarray(x, dtype=np.float32))");
    }
    const std::optional<DType> dtype = find_dtype(code, type_code);
    if (code.empty() || !dtype) {
      fail(Code::kFileFormat, "its dtype ", quote(description.substr(0, 40)), " is not supported",
           code.starts_with('U') || code.starts_with('S') ? ": it holds strings" : "");
    }
    header_.type.dtype = *dtype;
    header_.order = description.starts_with('>') ? std::endian::big : std::endian::little;
  }

  void parse_shape() {
    header_.type.shape = {};
    expect("(");
    while (!accept(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc()) fail_damaged();
      rest_.remove_prefix(end - rest_.data());
      header_.type.shape.push_back(extent);
      accept("L");  // Python 2 marked long integers.
      if (!accept(",")) return expect(")");
    }
  }

  std::string_view rest_;
  Header header_;
};

Tensor from_column_major(const Tensor& stored) {
  const Dims& shape = stored.shape();
  const Dims strides = dense_strides(shape);
  const int size = size_of(stored.dtype());
  Tensor result(stored.type());
  Dims index = Dims::filled(shape.size(), 0);
  int64_t target = 0;
  for (int64_t source = 0, count = stored.count(); source < count; ++source) {
    std::memcpy(result.data() + target * size, stored.data() + source * size, size);
    for (int axis = 0; axis < shape.size(); ++axis) {
      target += strides[axis];
      if (++index[axis] < shape[axis]) break;
      target -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

}  // namespace

Tensor read_npy(const FileBytes& file) {
  ByteReader reader(file.bytes);
  if (reader.take(kNpyMagic.size()) != kNpyMagic) fail(Code::kFileFormat, "it is not an npy file");
  const int major = reader.read<uint8_t>();
  const int minor = reader.read<uint8_t>();
  if (major < 1 || major > 3) {
    fail(Code::kFileFormat, "npy version ", major, '.', minor, " is not supported");
  }
  const uint32_t header_size = major == 1 ? reader.read<uint16_t>() : reader.read<uint32_t>();
  const Header header = HeaderParser(reader.take(header_size)).parse();
  const Tensor stored = tensor_from_bytes(header.type, {reader.rest(), file.owner}, header.order);
  return header.is_column_major ? from_column_major(stored) : stored;
}

std::vector<Member> list_npz(const FileBytes& file) {
  std::vector<Member> members;
  for (const PackedMember& member : read_zip(file)) {
    std::string name = member.name;
    // Folders, and what macOS puts beside each file, hold no array.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    if (name.ends_with(kMemberSuffix)) name.resize(name.size() - kMemberSuffix.size());
    members.push_back({name, member.packed, [member](const FileBytes& /*stored*/) {
                         return read_npy(member.unpack());
                       }});
  }
  return members;
}

Pieces write_npy(const Tensor& tensor) {
  const std::string code = type_code(tensor.dtype());
  MIND_CHECK(!code.empty());
  std::string header = cat("{'descr': '", size_of(tensor.dtype()) == 1 ? '|' : '<', code,
                           "', 'fortran_order': False, 'shape': (");
  for (const int64_t extent : tensor.shape()) header += cat(extent, ", ");
  header += "), }";
  constexpr int64_t kPrefixBytes = 10;
  header.resize(round_up(kPrefixBytes + std::ssize(header) + 1, kAlignment) - kPrefixBytes, ' ');
  header.back() = '\n';
  const std::string fields = pack(uint8_t{1}, uint8_t{0}, static_cast<uint16_t>(header.size()));
  return {own(cat(kNpyMagic, fields, header)), canonical_bytes(tensor)};
}

Pieces write_npz(List<NamedTensor> tensors) {
  std::vector<ZipMember> members;
  for (const auto& [name, tensor] : tensors) {
    members.push_back({cat(name, kMemberSuffix), write_npy(tensor)});
  }
  return write_zip(members);
}

}  // namespace mind::io
