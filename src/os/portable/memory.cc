// Takes no advice, and has no executable memory: generated code follows Linux's calling convention.
#include "os/memory.h"

#include "os/cgroup.h"

namespace mind::os {

void trim_heap() {}
void populate_pages(std::string_view /*bytes*/) {}
void release_pages(std::string_view /*bytes*/) {}
bool offer_pages(void* /*block*/, size_t /*bytes*/) { return false; }
void prefer_huge_pages(void* /*block*/, size_t /*bytes*/) {}
void avoid_huge_pages(std::string_view /*bytes*/) {}

MappedCode map_code(std::string_view /*code*/) { return {nullptr, /*is_denied=*/true}; }
void unmap_code(std::string_view /*code*/) {}

std::optional<MemoryLimit> cgroup_memory_limit(const std::string& /*root*/) { return std::nullopt; }

}  // namespace mind::os
