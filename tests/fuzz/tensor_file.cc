// Reads a tensor file. It is built once for each format, which MIND_FUZZED_FORMAT names.
#include "io/tensor_file.h"

#include "fuzz/attempt.h"
#include "fuzz/dice.h"
#include "io/bytes.h"
#include "io/checksum.h"
#include "io/inflate.h"
#include "io/zip.h"

namespace mind::fuzz {
namespace {

constexpr std::string_view kFormat = MIND_FUZZED_FORMAT;

io::TableOptions choose_options(Dice& dice) {
  io::TableOptions options;
  for (const char* flag : {"header", "row_labels", "skip_empty", "allow_missing"}) {
    if (dice.one_in(4)) options.set(flag, dice.one_in(2) ? "true" : "false");
  }
  if (dice.one_in(4)) options.decimal = dice.one_in(2) ? '.' : ',';
  if (dice.one_in(8)) options.skip_rows = static_cast<int64_t>(dice.below(4));
  if (dice.one_in(8)) options.dtype = static_cast<DType>(dice.below(kDTypeCount));
  return options;
}

void read(std::string_view bytes) {
  Dice dice(bytes);
  const Shape shapes[] = {{-1, -1}, {-1, -1}, {-1}, {}, {-1, 2}, {1, -1, 1}, {2, -1}};
  const io::ReadOptions options{choose_options(dice), static_cast<DType>(dice.below(kDTypeCount)),
                                dice.pick(shapes)};
  const std::string path = cat("fuzzed.", kFormat == "gzip" ? "gz" : kFormat);
  io::TensorFile file(io::own(std::string(bytes)), path, options);
  for (size_t index = 0; index < file.names().size(); ++index) {
    Tensor tensor;
    if (!attempt([&] { tensor = file.tensor(index); })) continue;
    if (reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.dtype()) != 0) {
      report_finding("the elements are not aligned");
    }
    // UBSan checks each bool, and ASan that the last element is there.
    const int64_t count = tensor.count();
    for (int64_t i = tensor.dtype() == DType::kBool ? 0 : count - 1; i >= 0 && i < count; ++i) {
      cat(tensor.at(i));
    }
  }
}

void mutate_text(std::string& text, Dice& dice) {
  dice.one_in(3) ? dice.change_number_in(text) : mutate_bytes(text);
}

// For a header that follows its own length, which lies at `position`.
template <class Length>
void mutate_header(std::string& file, size_t position, Dice& dice) {
  io::ByteReader reader(file, position);
  std::string header(reader.take(reader.read<Length>()));
  mutate_text(header, dice);
  file = cat(file.substr(0, position), io::pack(static_cast<Length>(header.size())), header,
             reader.rest());
}

void mutate_npy(std::string& file, Dice& dice) {
  if (file.starts_with("\x93NUMPY\x01")) return mutate_header<uint16_t>(file, 8, dice);
  mutate_header<uint32_t>(file, 8, dice);
}

void mutate_zip_member(std::string& file, Dice& dice) {
  std::vector<io::ZipMember> members;
  for (const io::PackedMember& member : io::read_zip(io::own(file))) {
    members.push_back({member.name, {member.unpack()}});
  }
  if (members.empty()) return;
  io::ZipMember& member = dice.pick(members);
  std::string contents(member.contents[0].bytes);
  dice.one_in(4) ? mutate_bytes(member.name) : mutate_npy(contents, dice);
  member.contents = {io::own(contents)};
  file.clear();
  for (const io::FileBytes& piece : io::write_zip(members)) file += piece.bytes;
}

// Packs the changed contents as one stored block.
void mutate_gzip_contents(std::string& file, Dice& dice) {
  std::string contents(io::gunzip(file).bytes.substr(0, 4096));
  mutate_text(contents, dice);
  const auto size = static_cast<uint16_t>(contents.size());
  file = cat("\x1f\x8b\x08", std::string(7, '\0'),
             io::pack(uint8_t{1}, size, static_cast<uint16_t>(~size)), contents,
             io::pack(io::crc32(contents), uint32_t{size}));
}

// Keeps lengths and checksums right, so that the change reaches what lies behind them.
void mutate_inside(std::string& file, Dice& dice) {
  if (kFormat == "npy") return mutate_npy(file, dice);
  if (kFormat == "npz") return mutate_zip_member(file, dice);
  if (kFormat == "safetensors") return mutate_header<uint64_t>(file, 0, dice);
  if (kFormat == "gzip") return mutate_gzip_contents(file, dice);
  mutate_text(file, dice);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  attempt([&] { read(text_of(data, size)); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  Dice dice(seed);
  std::string file(text_of(data, size));
  if (dice.one_in(2) || !attempt([&] { mutate_inside(file, dice); })) mutate_bytes(file);
  return deliver(file, data, capacity);
}

}  // namespace mind::fuzz
