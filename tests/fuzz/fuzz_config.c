/*
 * Any bytes as a configuration, a token file and a switch's secrets: each is refused with a reason,
 * or is consistent.
 */
#include <stdlib.h>

#include "common/memory.h"
#include "decoder/poll/secrets.h"
#include "decoder/server/access.h"
#include "tests/fuzz/fuzz.h"

static void try_tokens(const char *path, const uint8_t *data, size_t size)
{
    char *header = memory_printf("%.*s", (int)size, (const char *)data);
    const struct credentials credentials = {.authorization = header, .host = header};
    const struct token *token;
    struct error err = {0};
    struct access access;

    if (access_load(&access, path, NULL, &err) == 0) {
        REQUIRE(access.senders.map.count > 0 && !tokens_find(&access.senders, ""));
        token_allows(map_item(&access.senders.map, 0), "ny-1");

        const struct reply reply = access_check(&access, RIGHT_SEND, &credentials, &token);
        REQUIRE(!token != !reply.status);
        free(reply.body);
    } else {
        REQUIRE(*err.message);
    }

    /* Reading has no tokens here, so the Host decides. */
    free(access_check(&access, RIGHT_READ, &credentials, &token).body);
    access_release(&access);
    free(header);
}

static void try_secrets(const char *path)
{
    struct error err = {0};
    struct secrets secrets;

    if (secrets_read(&secrets, path, &err) < 0) {
        REQUIRE(*err.message && !secrets.community && !secrets.user);
        return;
    }
    REQUIRE(!secrets.community != !secrets.user);
    REQUIRE(!secrets.auth == !secrets.auth_password);
    REQUIRE(!secrets.privacy || (secrets.auth && strlen(secrets.privacy_password) >= 8));
    secrets_release(&secrets);
}

static void try_config(const char *path)
{
    struct error err = {0};
    struct config *config = config_load(path, &err);

    REQUIRE(config || *err.message);
    for (size_t i = 0; config && i < config->link_count; i++) {
        REQUIRE(config->links[i].site < config->site_count);
        REQUIRE(config_find_link(config, config->links[i].name) == &config->links[i]);
    }
    for (size_t i = 0; config && i < config->prefix_count; i++) {
        const site_id site = site_map_find(config->site_map, &config->prefixes[i].prefix.addr);

        REQUIRE(site < config->site_count);
    }
    config_free(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file(data, size);

    try_config(path);
    try_tokens(path, data, size);
    try_secrets(path);
    return 0;
}
