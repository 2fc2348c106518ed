/* From what the kernel booked of a TCP sender's waits to the figures in its socket record. */
#pragma once

#include "agent/bpf/shared.h"
#include "proto/records.h"

void health_merge(struct health *sum, const struct health *part);

/* Books a stall, if there is one, to the interval's end. Returns whether it goes on after that. */
bool health_extend_stall(struct activity *activity, uint64_t start_ns, uint64_t end_ns);

/* What the next interval starts with. */
struct activity health_stall_from(const struct activity *stalled, uint64_t start_ns);

/* The record has its times and payload already. */
void health_describe(const struct health *health, struct socket_record *record);
