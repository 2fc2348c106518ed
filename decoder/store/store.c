#include "decoder/store/store.h"

#include <stdlib.h>
#include <unistd.h>

#include "decoder/store/sqlite/sqlite_store.h"

struct store *store_open(const char *data_folder, const struct config *config, bool writes,
                         struct error *err)
{
    (void)config;
    return sqlite_store_open(data_folder, writes, err);
}

bool store_exists(const char *data_folder, const struct config *config)
{
    char *path = memory_printf("%s/" SQLITE_STORE_FILE, data_folder);
    const bool exists = access(path, F_OK) == 0;

    (void)config;
    free(path);
    return exists;
}

void store_close(struct store *store)
{
    if (store)
        store->ops->close(store);
}
