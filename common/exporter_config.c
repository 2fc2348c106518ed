#include "common/exporter_config.h"

#include <strings.h>

#include "common/memory.h"
#include "common/units.h"

int exporter_parse_address(const char *text, void *field, struct error *err)
{
    struct exporter_config *config = field;

    config->given = true;
    return addr_parse(text, &config->addr, err);
}

int exporter_add_interface(const char *text, void *field, struct error *err)
{
    struct exporter_config *config = field;
    uint64_t ifindex;

    if (number_parse(text, 1, UINT32_MAX, &ifindex, err) < 0)
        return error_set(err, "'%.80s' is not an ifIndex: give the port's SNMP number, from 1",
                         text);
    if (exporter_find_interface(config, (uint32_t)ifindex) >= 0)
        return 0;
    if (config->interface_count == EXPORTER_INTERFACES_MAX)
        return error_set(err, "there may be at most %d interfaces", EXPORTER_INTERFACES_MAX);
    config->interfaces[config->interface_count++] = (uint32_t)ifindex;
    return 0;
}

int exporter_parse_sampling_rate(const char *text, void *field, struct error *err)
{
    static const char *const prefixes[] = {"1:", "1/", "1 in "};
    const char *number = text;
    uint64_t rate;

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncasecmp(text, prefixes[i], strlen(prefixes[i])))
            number += strlen(prefixes[i]);
    if (number_parse(number, 1, UINT32_MAX, &rate, err) < 0)
        return error_set(err, "'%.80s' is not a rate: for 1 packet in 1000, write 1000", text);
    ((struct exporter_config *)field)->sampling_rate = (uint32_t)rate;
    return 0;
}
