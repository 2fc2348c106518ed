/* Which team and which service a user or a Kubernetes namespace belongs to, by the configuration.
 */
#pragma once

#include "decoder/input/catalog.h"

struct account {
    name_id team, service; /* of the user with this name */
    name_id namespace_team;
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

/* The namespace comes first, because a uid within a pod is the image's choice. */
static inline name_id accounts_find_team(const struct accounts *accounts, name_id user,
                                         name_id pod_namespace)
{
    return accounts_find(accounts, pod_namespace).namespace_team
               ?: accounts_find(accounts, user).team;
}
