/* Any bytes as a configuration: it is refused with a reason, or it is consistent. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = {0};
    struct config *config = fuzz_load_config(data, size, &err);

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
    return 0;
}
