#include "cli/pe_image.h"

#include <cstring>

#include "base/dims.h"
#include "io/bytes.h"

namespace mind::cli {
namespace {

constexpr int64_t kFileAlignment = 512;
constexpr int64_t kSectionAlignment = 4096;

// The offsets of fields from the PE signature.
constexpr size_t kSectionCountAt = 6;
constexpr size_t kOptionalHeaderSizeAt = 20;
constexpr size_t kOptionalHeaderAt = 24;
constexpr size_t kAlignmentsAt = kOptionalHeaderAt + 32;
constexpr size_t kImageSizeAt = kOptionalHeaderAt + 56;
constexpr size_t kHeadersSizeAt = kOptionalHeaderAt + 60;

struct Section {
  char name[8];
  uint32_t size;
  uint32_t address;
  uint32_t padded_size;
  uint32_t offset;
  uint32_t unused[3];
  uint32_t flags;
};

void require(bool condition) {
  if (!condition) fail(Code::kFileFormat, "it is not laid out as mindc's own");
}

template <class T>
T read_at(std::string_view image, size_t offset) {
  return io::ByteReader(image, offset).read<T>();
}

size_t find_signature(std::string_view image) {
  constexpr size_t kSignatureOffsetAt = 0x3c;
  const size_t at = read_at<uint32_t>(image, kSignatureOffsetAt);
  require(read_at<uint32_t>(image, at) == ('P' | 'E' << 8));
  return at;
}

size_t end_of_sections(std::string_view image) {
  const size_t at = find_signature(image);
  const size_t count = read_at<uint16_t>(image, at + kSectionCountAt);
  require(count > 0);
  return at + kOptionalHeaderAt + read_at<uint16_t>(image, at + kOptionalHeaderSizeAt) +
         count * sizeof(Section);
}

}  // namespace

size_t section_padding(uint64_t size) { return -size % kFileAlignment; }

std::string with_last_section(std::string_view runner, uint64_t size) {
  const size_t at = find_signature(runner);
  const size_t place = end_of_sections(runner);
  const auto address = read_at<uint32_t>(runner, at + kImageSizeAt);
  const size_t headers_size = read_at<uint32_t>(runner, at + kHeadersSizeAt);
  require(read_at<uint32_t>(runner, at + kAlignmentsAt) == kSectionAlignment &&
          read_at<uint32_t>(runner, at + kAlignmentsAt + 4) == kFileAlignment &&
          runner.size() % kFileAlignment == 0 && headers_size <= runner.size() &&
          place + sizeof(Section) <= headers_size);
  constexpr uint64_t kMostImageBytes = 0x7700'0000;
  if (address + size > kMostImageBytes) {
    throw_error(Code::kLimit,
                cat("a Windows executable holds ", kMostImageBytes >> 20, " MiB at most"),
                "write a model file with --emit=model, and load that with the runtime library");
  }

  constexpr uint32_t kReadOnlyData = 0x4000'0040;
  const auto own_size = static_cast<uint32_t>(size);
  const Section section{".mind",
                        own_size,
                        address,
                        static_cast<uint32_t>(size + section_padding(size)),
                        static_cast<uint32_t>(runner.size()),
                        {},
                        kReadOnlyData};
  std::string image(runner);
  const auto write = [&](size_t offset, const auto& value) {
    std::memcpy(image.data() + offset, &value, sizeof value);
  };
  require(at + kHeadersSizeAt <= place);
  write(place, section);
  write(at + kSectionCountAt,
        static_cast<uint16_t>(read_at<uint16_t>(runner, at + kSectionCountAt) + 1));
  write(at + kImageSizeAt,
        static_cast<uint32_t>(round_up(int64_t{address} + own_size, kSectionAlignment)));
  return image;
}

std::string_view last_section(std::string_view image) {
  const auto section = read_at<Section>(image, end_of_sections(image) - sizeof(Section));
  require(section.offset % kFileAlignment == 0);
  if (section.offset > image.size() || section.size > image.size() - section.offset)
    fail(Code::kFileFormat, "it is damaged: its model is cut short");
  return image.substr(section.offset, section.size);
}

}  // namespace mind::cli
