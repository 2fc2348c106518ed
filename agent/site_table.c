#include "agent/site_table.h"

#include <bpf/bpf.h>
#include <string.h>

#include "agent/bpf/shared.h"

enum { IPV4_PREFIX_LENGTH = 96 };

/* One more entry than there are prefixes: the first keeps short IPv6 ones from matching IPv4. */
static struct site_key entry_at(struct site_version version, size_t index, uint32_t *site)
{
    const struct site_prefix all_ipv4 = {
        .prefix = {addr_from_ipv4("\0\0\0\0"), IPV4_PREFIX_LENGTH},
        .site = SITE_EXTERNAL,
    };
    const struct site_prefix *entry = index ? &version.config->prefixes[index - 1] : &all_ipv4;
    struct site_key key = {SITE_VERSION_BITS + entry->prefix.length, version.number, {0}};

    memcpy(key.addr, entry->prefix.addr.bytes, sizeof key.addr);
    *site = entry->site;
    return key;
}

int site_table_add(int table_fd, struct site_version version, struct error *err)
{
    uint32_t site;

    for (size_t i = 0; i <= version.config->prefix_count; i++) {
        const struct site_key key = entry_at(version, i, &site);

        if (bpf_map_update_elem(table_fd, &key, &site, BPF_ANY)) {
            error_format(err, "cannot give the sites' prefixes to the kernel: %m");
            site_table_remove(table_fd, version);
            return -1;
        }
    }
    return 0;
}

void site_table_remove(int table_fd, struct site_version version)
{
    uint32_t site;

    for (size_t i = 0; i <= version.config->prefix_count; i++) {
        const struct site_key key = entry_at(version, i, &site);

        bpf_map_delete_elem(table_fd, &key);
    }
}
