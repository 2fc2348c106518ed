/*
 * One interval's activity, gathered over any number of drains of the kernel's tables, and the
 * rules that make socket records of it.
 */
#pragma once

#include "agent/bpf/shared.h"
#include "agent/owners.h"
#include "proto/records.h"

struct journal;

/* It holds at most `rows_max` pairs of tuple and owner, within their quotas. The rest are lost. */
struct journal *journal_new(size_t rows_max);
void journal_free(struct journal *journal);

void journal_add(struct journal *journal, const struct activity_key *key,
                 const struct activity *activity);

/* Books stalls to the interval's end, and gives what the next interval must start with. */
typedef void stall_visitor(void *context, const struct activity_key *key,
                           const struct activity *activity);
void journal_extend_stalls(struct journal *journal, int64_t start_ns, int64_t end_ns,
                           stall_visitor *visit, void *context);

/* One record for each tuple and owner, without `host`. Empties the journal. Free the result. */
struct socket_record *journal_take_records(struct journal *journal, const struct owners *owners,
                                           size_t *count);

uint64_t journal_lost(const struct journal *journal);
