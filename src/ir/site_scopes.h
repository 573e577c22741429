// What a node belongs to beside its line: a module of a network, and the backward pass. Each is a
// site with no line among the node's callers, so it is stored and inlined as any other site is.
#pragma once

#include "ir/site.h"

namespace mind {

// A site to give as the caller of what a module's code stages.
SiteId add_module_scope(SiteTable& table, std::string_view module, SiteId caller);
// The same place as `id`, in the backward pass.
SiteId in_backward_pass(SiteTable& table, SiteId id);

// The site itself, or if that is a scope, its nearest caller that is none.
SiteId without_scopes(const SiteTable& table, SiteId id);

struct SiteScopes {
  std::string module;  // The innermost, or empty.
  bool is_backward = false;
};
SiteScopes scopes_of(const SiteTable& table, SiteId id);

}  // namespace mind
