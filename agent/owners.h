/* The owners of one interval, under the names that records carry. */
#pragma once

#include "agent/bpf/shared.h"
#include "agent/jobs.h"
#include "agent/users.h"
#include "proto/records.h"

struct owners;

struct owners *owners_new(void);
void owners_free(struct owners *owners);

/* Keeps the labels and drops the arguments. */
void owners_add(struct owners *owners, const struct owner *owner);

/*
 * Looks up the users, waiting a bounded time, and the jobs unless NULL. Call it once, after the
 * last owners_add().
 */
void owners_resolve(struct owners *owners, struct users *users, const struct jobs *jobs);

/* Adds one of an earlier interval's owners, which have been resolved. */
void owners_copy(struct owners *to, const struct owners *from, uint64_t id);

/* Fills in who the record is of. False if there is no such owner. */
bool owners_describe(const struct owners *owners, uint64_t id, struct socket_record *record);

/* The table behind the records' names. */
struct names *owners_names(const struct owners *owners);
