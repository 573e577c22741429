#pragma once

#include "ir/graph.h"
#include "model/byte_stream.h"

namespace mind {

// A graph with its sites, and with its symbols if it has any. Ops and dtypes are stored by name, so
// the enums are free to change.
void write_graph(ByteWriter& out, const Graph& graph);

// Checks every node as it is read.
GraphPtr read_graph(ByteReader& in, bool has_symbols = false);

}  // namespace mind
