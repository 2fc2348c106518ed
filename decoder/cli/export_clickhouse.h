/* probe-decode export --clickhouse: back-fills a store. */
#pragma once

#include "decoder/cli/command.h"

enum exit_status export_to_clickhouse(struct invocation *invocation, const char *target,
                                      bool overwrites, struct error *err);
