/* Which team and which service a user name belongs to, by the configuration. */
#pragma once

#include "decoder/input/catalog.h"

struct account {
    name_id team, service;
};

struct accounts {
    struct account *by_user; /* indexed by name_id */
    size_t count;
};

struct accounts accounts_make(const struct catalog *catalog);
void accounts_release(struct accounts *accounts);

static inline struct account accounts_find(const struct accounts *accounts, name_id user)
{
    return user < accounts->count ? accounts->by_user[user] : (struct account){0};
}
