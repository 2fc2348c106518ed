/*
 * User names, cached. NSS may ask a directory server that does not answer, so a thread of its own
 * does the asking, and the caller waits only as long as it chooses.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum { USER_NAME_SIZE = 128 };

/* Fills in `name`, or returns false. May block. */
typedef bool user_lookup(uint32_t uid, char name[USER_NAME_SIZE]);

user_lookup user_lookup_nss;

struct users;

struct users *users_new(user_lookup *lookup, struct error *err);
void users_free(struct users *users);

/* The name, or the uid in decimal if there is none, or none by `deadline_ns` (monotonic). */
const char *users_name(struct users *users, uint32_t uid, int64_t deadline_ns,
                       char name[USER_NAME_SIZE]);
