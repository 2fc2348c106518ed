#include "decoder/join/accounts.h"

#include <stdlib.h>

static struct account *obtain(struct accounts *accounts, name_id user)
{
    if (user >= accounts->count) {
        size_t capacity = accounts->count;

        accounts->by_user =
            memory_reserve(accounts->by_user, &capacity, user + 1, sizeof(struct account));
        memset(accounts->by_user + accounts->count, 0,
               (capacity - accounts->count) * sizeof(struct account));
        accounts->count = capacity;
    }
    return &accounts->by_user[user];
}

struct accounts accounts_make(const struct catalog *catalog)
{
    const struct config *config = catalog->config;
    struct names *names = catalog->names;
    struct accounts accounts = {0};

    for (size_t i = 0; i < config->team_count; i++) {
        const struct group_config *team = &config->teams[i];

        for (size_t k = 0; k < team->users.count; k++)
            obtain(&accounts, names_add(names, team->users.words[k]))->team =
                names_add(names, team->name);
        for (size_t k = 0; k < team->namespaces.count; k++)
            obtain(&accounts, names_add(names, team->namespaces.words[k]))->namespace_team =
                names_add(names, team->name);
    }
    for (size_t i = 0; i < config->service_count; i++) {
        const struct group_config *service = &config->services[i];

        for (size_t k = 0; k < service->users.count; k++)
            obtain(&accounts, names_add(names, service->users.words[k]))->service =
                names_add(names, service->name);
    }
    return accounts;
}

void accounts_release(struct accounts *accounts)
{
    free(accounts->by_user);
}
