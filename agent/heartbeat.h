/* The addresses that an agent answers for. */
#pragma once

#include "proto/records.h"

/*
 * The host's routable addresses and every record's `local`, sorted, each once. Free the result.
 */
struct addr *heartbeat_addresses(const struct socket_record *records, size_t record_count,
                                 size_t *count);
