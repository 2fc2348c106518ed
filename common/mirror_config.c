#include "common/mirror_config.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "common/units.h"

const char *const mirror_delivery_names[DELIVERY_COUNT] = {
    [DELIVERY_DIRECT] = "direct", [DELIVERY_ERSPAN] = "erspan", [DELIVERY_VXLAN] = "vxlan",
    [DELIVERY_GRE] = "gre",       [DELIVERY_TZSP] = "tzsp",
};

int mirror_parse_delivery(const char *text, void *field, struct error *err)
{
    for (unsigned delivery = 0; delivery < DELIVERY_COUNT; delivery++) {
        if (strcasecmp(text, mirror_delivery_names[delivery]) == 0) {
            *(uint8_t *)field = (uint8_t)delivery;
            return 0;
        }
    }
    return error_set(err, "'%.80s' is none of direct, erspan, vxlan, gre and tzsp", text);
}

int port_list_add(const char *text, void *field, struct error *err)
{
    struct port_list *list = field;
    uint64_t port;

    if (number_parse(text, 1, UINT16_MAX, &port, err) < 0)
        return -1;
    if (list->count == MIRROR_LIST_MAX)
        return error_set(err, "there may be at most %d ports", MIRROR_LIST_MAX);
    list->ports[list->count++] = (uint16_t)port;
    return 0;
}

/* Vendors group the twelve digits in twos, fours or sixes. */
static bool read_mac(const char *text, uint8_t mac[MAC_BYTES])
{
    static const char digits[] = "0123456789abcdef";

    for (unsigned i = 0; i < 2 * MAC_BYTES; i++, text++) {
        text += i && i % 2 == 0 && *text && strchr(":-.", *text);
        if (!isxdigit((unsigned char)*text))
            return false;
        mac[i / 2] = (uint8_t)(mac[i / 2] << 4 | (strchr(digits, tolower(*text)) - digits));
    }
    return !*text;
}

int mac_list_add(const char *text, void *field, struct error *err)
{
    struct mac_list *list = field;

    if (list->count == MIRROR_LIST_MAX)
        return error_set(err, "there may be at most %d addresses", MIRROR_LIST_MAX);
    if (!read_mac(text, list->macs[list->count]))
        return error_set(err, "'%.80s' is not a MAC address such as 00:1c:73:aa:bb:01", text);
    list->count++;
    return 0;
}
