// Advice to the system about the pages of a large block of memory.
#pragma once

#include <string_view>

namespace mind {

// Gets the pages of memory that is about to be filled, which is quicker than a fault for each.
void populate_pages(std::string_view bytes);
// Gives the whole pages of `bytes` back to the system. Nothing may read them afterwards.
void release_pages(std::string_view bytes);
// A huge page goes back to the system only whole, and to make one the system would fill the holes
// that `release_pages` leaves.
void avoid_huge_pages(std::string_view bytes);

}  // namespace mind
