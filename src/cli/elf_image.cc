#include "cli/elf_image.h"

#include <cstring>

#include "base/dims.h"
#include "io/bytes.h"

namespace mind::cli {
namespace {

constexpr uint64_t kLargestPage = 2 << 20;

void require(bool condition) {
  if (!condition) fail(Code::kFileFormat, "it is not laid out as mindc's own");
}

template <class T>
T read_at(std::string_view image, uint64_t offset) {
  return io::ByteReader(image, offset).read<T>();
}

// The offset of its header.
uint64_t find_last_segment(std::string_view image) {
  const auto file = read_at<Elf64_Ehdr>(image, 0);
  require(image.starts_with(ELFMAG) && file.e_ident[EI_CLASS] == ELFCLASS64);
  uint64_t last = 0;
  for (uint64_t i = 0; i < file.e_phnum; ++i) {
    const uint64_t at = file.e_phoff + i * sizeof(Elf64_Phdr);
    if (read_at<Elf64_Phdr>(image, at).p_type == PT_LOAD) last = at;
  }
  require(last != 0);
  return last;
}

}  // namespace

std::string_view last_segment(std::string_view image) {
  const auto segment = read_at<Elf64_Phdr>(image, find_last_segment(image));
  if (segment.p_offset > image.size() || segment.p_filesz > image.size() - segment.p_offset) {
    fail(Code::kFileFormat, "it is damaged: its model is cut short");
  }
  return image.substr(segment.p_offset, segment.p_filesz);
}

template <class T>
T ElfImage::read(uint64_t offset) const {
  return read_at<T>(bytes_, offset);
}

template <class T>
void ElfImage::write(uint64_t offset, const T& value) {
  read<T>(offset);
  std::memcpy(bytes_.data() + offset, &value, sizeof value);
}

ElfImage::ElfImage(std::string_view bytes) : bytes_(bytes), file_(read<Elf64_Ehdr>(0)) {
  require(bytes.starts_with(ELFMAG) && file_.e_ident[EI_CLASS] == ELFCLASS64);
}

std::string_view ElfImage::text_at(uint64_t offset) const {
  return io::ByteReader(bytes_, offset).rest().data();
}

uint64_t ElfImage::find_section(FunctionRef<bool(const Elf64_Shdr&)> is_wanted) const {
  for (uint64_t i = 0;; ++i) {
    require(i < file_.e_shnum);
    const uint64_t at = file_.e_shoff + i * sizeof(Elf64_Shdr);
    if (is_wanted(read<Elf64_Shdr>(at))) return at;
  }
}

Elf64_Shdr ElfImage::section(uint32_t type) const {
  return read<Elf64_Shdr>(
      find_section([&](const Elf64_Shdr& candidate) { return candidate.sh_type == type; }));
}

uint64_t ElfImage::find_names() const {
  return read<Elf64_Shdr>(file_.e_shoff + section(SHT_DYNSYM).sh_link * sizeof(Elf64_Shdr))
      .sh_offset;
}

void ElfImage::set_soname(std::string_view name) {
  for (uint64_t at = section(SHT_DYNAMIC).sh_offset;; at += sizeof(Elf64_Dyn)) {
    const auto entry = read<Elf64_Dyn>(at);
    require(entry.d_tag != DT_NULL);
    if (entry.d_tag != DT_SONAME) continue;
    const uint64_t first = find_names() + entry.d_un.d_val;
    const size_t room = text_at(first).size();
    if (name.size() > room) fail(Code::kInvalidArgument, quote(name), " is too long a name");
    bytes_.replace(first, room, std::string(name).append(room - name.size(), '\0'));
    return;
  }
}

// Each exported name starts with padding, whose end the prefix takes. The hash table becomes one
// chain of those few names, which is right whatever they are.
void ElfImage::set_prefix(std::string_view prefix) {
  const Elf64_Shdr symbols = section(SHT_DYNSYM);
  const uint64_t table = section(SHT_HASH).sh_offset;
  const uint64_t chain = table + 3 * sizeof(uint32_t);
  uint32_t last = STN_UNDEF;
  for (uint32_t index = 0; index < symbols.sh_size / sizeof(Elf64_Sym); ++index) {
    const uint64_t at = symbols.sh_offset + index * sizeof(Elf64_Sym);
    auto symbol = read<Elf64_Sym>(at);
    const size_t room = text_at(find_names() + symbol.st_name).find("_engine_");
    const bool is_exported = symbol.st_shndx != SHN_UNDEF && room != std::string_view::npos;
    write(chain + index * sizeof(uint32_t), is_exported ? last : uint32_t{STN_UNDEF});
    if (!is_exported) continue;
    if (prefix.size() > room) {
      fail(Code::kInvalidArgument, "the library's name has more than ", room, " characters");
    }
    symbol.st_name += room - prefix.size();
    bytes_.replace(find_names() + symbol.st_name, prefix.size(), prefix);
    write(at, symbol);
    last = index;
  }
  require(last != STN_UNDEF);
  write(table, uint32_t{1});
  write(table + 2 * sizeof(uint32_t), last);
}

void ElfImage::make_room(uint64_t size) {
  const uint64_t last = find_last_segment(bytes_);
  auto segment = read<Elf64_Phdr>(last);
  require(segment.p_flags == PF_R && segment.p_align > 0 && segment.p_align <= kLargestPage &&
          segment.p_vaddr % segment.p_align == 0);
  bytes_.resize(round_up(std::ssize(bytes_), static_cast<int64_t>(segment.p_align)));
  segment.p_offset = bytes_.size();
  segment.p_filesz = segment.p_memsz = size;
  write(last, segment);

  const uint64_t at = find_section([&](const Elf64_Shdr& candidate) {
    return candidate.sh_addr == segment.p_vaddr && candidate.sh_size > 0;
  });
  auto holder = read<Elf64_Shdr>(at);
  holder.sh_offset = segment.p_offset;
  holder.sh_size = size;
  write(at, holder);
}

}  // namespace mind::cli
