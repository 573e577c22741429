// Blocks of memory, advice about their pages, and executable pages. A system may ignore the advice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace mind::os {

// Null if there is no room.
void* allocate_aligned(size_t bytes, size_t alignment);
void free_aligned(void* block);
// Gives the system what the allocator keeps for later.
void trim_heap();

// Gets the pages of memory that is about to be filled, which is quicker than a fault for each.
void populate_pages(std::string_view bytes);
// Gives the whole pages of `bytes` back to the system. Nothing may read them afterwards.
void release_pages(std::string_view bytes);
// Lets the system take the pages of a block whenever it needs them. False if it cannot.
bool offer_pages(void* block, size_t bytes);
void prefer_huge_pages(void* block, size_t bytes);
// A huge page goes back to the system only whole, and to make one the system would fill the holes
// that `release_pages` leaves.
void avoid_huge_pages(std::string_view bytes);

struct MappedCode {
  const char* first = nullptr;  // Null after a failure.
  bool is_denied = false;       // The system would refuse again.
};
// A copy in pages of its own, which can be run and not written.
MappedCode map_code(std::string_view code);
void unmap_code(std::string_view code);
int64_t page_bytes();

}  // namespace mind::os
