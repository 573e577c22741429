#include "io/zip.h"

#include <algorithm>

#include "io/bytes.h"
#include "io/checksum.h"
#include "io/inflate.h"
#include "os/memory.h"

namespace mind::io {
namespace {

constexpr uint32_t kLocalHeader = 0x04034b50;
constexpr uint32_t kDirectoryEntry = 0x02014b50;
constexpr uint32_t kEnd = 0x06054b50;
constexpr uint32_t kEnd64 = 0x06064b50;
constexpr uint32_t kEnd64Locator = 0x07064b50;
constexpr size_t kEndBytes = 22;
constexpr size_t kLocatorBytes = 20;

constexpr uint16_t kZip64Field = 1;
constexpr uint32_t kSeeZip64 = 0xffffffff;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kEncryptedFlag = 1;

struct Directory {
  uint64_t count;
  uint64_t offset;
};

struct Entry {
  std::string_view name;
  uint16_t flags;
  uint16_t method;
  uint32_t crc;
  uint64_t packed_size;
  uint64_t size;
  uint64_t offset;
};

void expect_signature(ByteReader& reader, uint32_t signature) {
  if (reader.read<uint32_t>() != signature) fail(Code::kFileFormat, "its zip directory is damaged");
}

Directory find_directory(std::string_view bytes) {
  const size_t end =
      bytes.size() < kEndBytes ? bytes.npos : bytes.rfind(pack(kEnd), bytes.size() - kEndBytes);
  if (end == bytes.npos) fail(Code::kFileFormat, "it is cut short: the zip directory is missing");
  if (end >= kLocatorBytes && bytes.substr(end - kLocatorBytes).starts_with(pack(kEnd64Locator))) {
    ByteReader record(bytes, ByteReader(bytes, end - kLocatorBytes + 8).read<uint64_t>());
    expect_signature(record, kEnd64);
    record.take(28);  // Its own size, versions and disks.
    const auto count = record.read<uint64_t>();
    record.take(8);
    return {count, record.read<uint64_t>()};
  }
  return {ByteReader(bytes, end + 10).read<uint16_t>(),
          ByteReader(bytes, end + 16).read<uint32_t>()};
}

Entry read_entry(ByteReader& reader) {
  Entry entry{};
  expect_signature(reader, kDirectoryEntry);
  reader.take(4);  // Versions.
  entry.flags = reader.read<uint16_t>();
  entry.method = reader.read<uint16_t>();
  reader.take(4);  // Time and date.
  entry.crc = reader.read<uint32_t>();
  entry.packed_size = reader.read<uint32_t>();
  entry.size = reader.read<uint32_t>();
  const auto name_size = reader.read<uint16_t>();
  const auto fields_size = reader.read<uint16_t>();
  const auto comment_size = reader.read<uint16_t>();
  reader.take(8);  // Disk and attributes.
  entry.offset = reader.read<uint32_t>();
  entry.name = reader.take(name_size);
  for (ByteReader fields(reader.take(fields_size)); fields.rest().size() >= 4;) {
    const auto kind = fields.read<uint16_t>();
    ByteReader field(fields.take(fields.read<uint16_t>()));
    if (kind != kZip64Field) continue;
    for (uint64_t* value : {&entry.size, &entry.packed_size, &entry.offset}) {
      if (*value == kSeeZip64) *value = field.read<uint64_t>();
    }
  }
  reader.take(comment_size);
  return entry;
}

PackedMember locate(const FileBytes& file, const Entry& entry) {
  ByteReader reader(file.bytes, entry.offset);
  expect_signature(reader, kLocalHeader);
  reader.take(22);  // What the directory has told us already.
  const auto name_size = reader.read<uint16_t>();
  const auto fields_size = reader.read<uint16_t>();
  if (reader.take(name_size) != entry.name) {
    fail(Code::kFileFormat, "the name of its member ", quote(entry.name), " is damaged");
  }
  reader.take(fields_size);
  return {std::string(entry.name),
          {reader.take(entry.packed_size), file.owner},
          entry.method,
          (entry.flags & kEncryptedFlag) != 0,
          entry.crc,
          entry.size};
}

void check_disjoint(List<PackedMember> members) {
  std::vector<std::pair<const char*, const char*>> parts;
  for (const PackedMember& member : members) {
    const std::string_view bytes = member.packed.bytes;
    parts.emplace_back(bytes.data(), bytes.data() + bytes.size());
  }
  std::ranges::sort(parts);
  const auto overlap = [](const auto& a, const auto& b) { return a.second > b.first; };
  if (std::ranges::adjacent_find(parts, overlap) != parts.end()) {
    fail(Code::kFileFormat, "its members overlap");
  }
}

}  // namespace

FileBytes PackedMember::unpack() const {
  if (is_encrypted) fail(Code::kFileFormat, "it is encrypted");
  if (method != kStored && method != kDeflated) {
    fail(Code::kFileFormat, "it uses zip compression method ", method,
         ", and only deflate is supported");
  }
  FileBytes contents = method == kDeflated ? inflate_exactly(packed.bytes, size) : packed;
  if (method == kDeflated) os::release_pages(packed.bytes);
  if (crc32(contents.bytes) != crc) fail(Code::kFileFormat, "it is damaged: the checksum differs");
  return contents;
}

std::vector<PackedMember> read_zip(const FileBytes& file) {
  const Directory directory = find_directory(file.bytes);
  ByteReader reader(file.bytes, directory.offset);
  std::vector<Entry> entries;
  uint64_t packed_left = file.bytes.size();
  uint64_t unpacked_left = kMaxStreamBytes;
  for (uint64_t i = 0; i < directory.count; ++i) {
    const Entry& entry = entries.emplace_back(read_entry(reader));
    if (entry.packed_size > packed_left) {
      fail(Code::kFileFormat, "its members overlap or run past the end");
    }
    packed_left -= entry.packed_size;
    if (entry.method == kStored) continue;
    if (entry.size > unpacked_left) {
      fail(Code::kLimit, "it unpacks to more than the limit of ", kMaxStreamBytes >> 30, " GiB");
    }
    unpacked_left -= entry.size;
  }
  if (reader.rest().starts_with(pack(kDirectoryEntry))) {
    fail(Code::kFileFormat, "its zip directory lists more members than it counts");
  }
  std::vector<PackedMember> members;
  members.reserve(entries.size());
  for (const Entry& entry : entries) members.push_back(locate(file, entry));
  check_disjoint(members);
  return members;
}

// Always zip64, so that large files take no path that small ones leave untested.
Pieces write_zip(List<ZipMember> members) {
  constexpr uint16_t kVersion = 45;
  constexpr uint16_t kUtf8Flag = 1 << 11;
  constexpr uint32_t kEarliestTime = 0x21 << 16;  // 1980-01-01 00:00.
  constexpr uint16_t kZero16 = 0;
  constexpr uint32_t kZero32 = 0;

  Pieces pieces;
  std::string directory;
  uint64_t offset = 0;
  for (const auto& [name, contents] : members) {
    if (name.size() > UINT16_MAX) fail(Code::kLimit, "a name is too long for a zip file");
    uint64_t size = 0;
    uint32_t crc = 0;
    for (const FileBytes& piece : contents) {
      size += piece.bytes.size();
      crc = crc32(piece.bytes, crc);
    }
    const std::string common = pack(kVersion, kUtf8Flag, kStored, kEarliestTime, crc, kSeeZip64,
                                    kSeeZip64, static_cast<uint16_t>(name.size()));
    directory += cat(pack(kDirectoryEntry, kVersion), common,
                     pack(uint16_t{28}, kZero16, kZero16, kZero16, kZero32, kSeeZip64), name,
                     pack(kZip64Field, uint16_t{24}, size, size, offset));
    pieces.push_back(own(cat(pack(kLocalHeader), common, pack(uint16_t{20}), name,
                             pack(kZip64Field, uint16_t{16}, size, size))));
    offset += pieces.back().bytes.size() + size;
    pieces.insert(pieces.end(), contents.begin(), contents.end());
  }
  const uint64_t count = members.size();
  const uint64_t directory_size = directory.size();
  directory += pack(kEnd64, uint64_t{44}, kVersion, kVersion, kZero32, kZero32, count, count,
                    directory_size, offset);
  directory += pack(kEnd64Locator, kZero32, offset + directory_size, uint32_t{1});
  directory += pack(kEnd, kZero32, kSeeZip64, kSeeZip64, kSeeZip64, kZero16);
  pieces.push_back(own(std::move(directory)));
  return pieces;
}

}  // namespace mind::io
