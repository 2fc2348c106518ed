/*
 * A bundle is a name for some links. It is never stored, so a new [bundle] also applies to the
 * past: a scan reads links, and a share gets its link's bundle on the way out.
 */
#pragma once

#include "decoder/facts/query.h"

/* Replaces the conditions on bundles by ones on links. */
void query_resolve_bundles(struct query *query, const struct config *config, struct names *names);
