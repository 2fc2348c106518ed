/* Says where an answer rests on the hosts' own counts. */
#pragma once

#include "decoder/facts/scan.h"

void completeness_check_hosts(const struct traffic *traffic, const struct query *query,
                              struct span range, enum scope scope);
