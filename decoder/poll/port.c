/*
 * An interface's index may change when a switch restarts or gains a card. So every reading asks for
 * the name too, in the same request, and another port's counters are never taken for ours.
 */
#include "decoder/poll/port.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/timestamp.h"
#include "decoder/poll/snmp.h"

#define NS_PER_TICK (10 * NS_PER_MS)
#define UPTIME_SLACK_NS (2 * NS_PER_SECOND)

// clang-format off
#define IF_TABLE(column) {10, {1, 3, 6, 1, 2, 1, 2, 2, 1, column}}
#define IF_X_TABLE(column) {11, {1, 3, 6, 1, 2, 1, 31, 1, 1, 1, column}}
// clang-format on

enum figure {
    UPTIME,
    IN_OCTETS,
    OUT_OCTETS,
    IN_DISCARDS,
    OUT_DISCARDS,
    SPEED_MBPS,
    DISCONTINUITY,
    NAME, /* from whichever column had it */
    FIGURE_COUNT,
};

static const struct snmp_column figure_columns[NAME] = {
    [UPTIME] = {8, {1, 3, 6, 1, 2, 1, 1, 3}}, /* sysUpTime */
    [IN_OCTETS] = IF_X_TABLE(6),              /* ifHCInOctets */
    [OUT_OCTETS] = IF_X_TABLE(10),            /* ifHCOutOctets */
    [IN_DISCARDS] = IF_TABLE(13),             /* ifInDiscards */
    [OUT_DISCARDS] = IF_TABLE(19),            /* ifOutDiscards */
    [SPEED_MBPS] = IF_X_TABLE(15),            /* ifHighSpeed */
    [DISCONTINUITY] = IF_X_TABLE(19),         /* ifCounterDiscontinuityTime */
};

/* In the order in which they are tried. */
static const struct naming {
    const char *title;
    struct snmp_column column;
} namings[] = {{"ifName", IF_X_TABLE(1)}, {"ifDescr", IF_TABLE(2)}, {"ifAlias", IF_X_TABLE(18)}};

struct port {
    const struct link_config *link;
    struct snmp_client *client;
    const struct naming *naming; /* NULL until the interface is found */
    uint32_t index;
    struct port_state last; /* index 0 before the first reading */
};

/* sysUpTime wraps after 497 days. Modulo 2^32 it then still advances as our own clock does. */
static bool has_restarted(const struct port_state *before, const struct port_state *after)
{
    const int64_t elapsed_ns = after->monotonic_ns - before->monotonic_ns;
    const int64_t advance_ns = (uint32_t)(after->uptime_ticks - before->uptime_ticks) * NS_PER_TICK;
    const int64_t slack_ns = UPTIME_SLACK_NS + elapsed_ns / 100;

    if (!before->has_uptime || !after->has_uptime || llabs(advance_ns - elapsed_ns) <= slack_ns)
        return false;
    return after->uptime_ticks < before->uptime_ticks ||
           after->uptime_ticks * NS_PER_TICK <= elapsed_ns;
}

/* 64 bits of octets last 46 years at 100 Gbit/s, so a counter that fell was cleared. */
bool port_was_reset(const struct port_state *before, const struct port_state *after)
{
    return after->index != before->index || has_restarted(before, after) ||
           after->discontinuity_ticks != before->discontinuity_ticks ||
           after->in_octets < before->in_octets || after->out_octets < before->out_octets;
}

struct search {
    const char *wanted;
    size_t matches;
    uint32_t index;
    char nearest[SNMP_TEXT_SIZE];
    size_t distance;
};

static void consider(void *context, const struct snmp_cell *cell)
{
    struct search *search = context;
    const size_t distance = text_distance(search->wanted, cell->text);

    if (strcmp(cell->text, search->wanted) == 0) {
        search->matches++;
        search->index = cell->row;
    } else if (*cell->text && (!*search->nearest || distance < search->distance)) {
        search->distance = distance;
        memcpy(search->nearest, cell->text, sizeof search->nearest);
    }
}

static int find_interface(struct port *port, struct error *err)
{
    struct search search = {.wanted = port->link->switch_interface};

    port->naming = NULL;
    for (const struct naming *naming = namings; naming < namings + COUNT_OF(namings); naming++) {
        if (snmp_client_walk(port->client, &naming->column, consider, &search, err) < 0)
            return -1;
        if (search.matches > 1)
            return error_set(err, "%zu interfaces have the %s '%.80s'; give one's ifName",
                             search.matches, naming->title, search.wanted);
        if (search.matches) {
            port->naming = naming;
            port->index = search.index;
            return 0;
        }
    }
    if (!*search.nearest)
        return error_set(err, "it lists no interfaces; check that its view includes the IF-MIB");
    return error_set(err,
                     "no interface has the ifName, ifDescr or ifAlias '%.80s'; the nearest is "
                     "'%.80s'",
                     search.wanted, search.nearest);
}

/* 1 if the cells are our interface's, 0 if it has to be found, or -1. */
static int fetch(struct port *port, struct snmp_cell cells[FIGURE_COUNT], int64_t *time_ns,
                 struct error *err)
{
    if (!port->naming)
        return 0;
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        cells[i] = (struct snmp_cell){
            .column = i == NAME ? &port->naming->column : &figure_columns[i],
            .row = i == UPTIME ? 0 : port->index,
        };
    if (snmp_client_get(port->client, cells, FIGURE_COUNT, time_ns, err) < 0)
        return -1;
    return strcmp(cells[NAME].text, port->link->switch_interface) == 0;
}

static bool note_state(struct port *port, const struct snmp_cell cells[FIGURE_COUNT])
{
    const struct port_state state = {
        .monotonic_ns = time_monotonic(),
        .index = port->index,
        .has_uptime = cells[UPTIME].has_number,
        .uptime_ticks = (uint32_t)cells[UPTIME].number,
        .discontinuity_ticks = (uint32_t)cells[DISCONTINUITY].number,
        .in_octets = cells[IN_OCTETS].number,
        .out_octets = cells[OUT_OCTETS].number,
    };
    const bool was_reset = port->last.index && port_was_reset(&port->last, &state);

    port->last = state;
    return was_reset;
}

int port_read(struct port *port, struct counter_record *reading, struct error *err)
{
    const bool far = port->link->switch_is_far;
    struct snmp_cell cells[FIGURE_COUNT];
    int64_t time_ns;
    int status = fetch(port, cells, &time_ns, err);

    if (status == 0)
        status = find_interface(port, err) < 0 ? -1 : fetch(port, cells, &time_ns, err);
    if (status <= 0)
        return status < 0 ? -1 : error_set(err, "it is renumbering its interfaces");
    if (!cells[IN_OCTETS].has_number || !cells[OUT_OCTETS].has_number)
        return error_set(err,
                         "'%.80s' has no ifHCInOctets and ifHCOutOctets; check that the view "
                         "includes ifXTable, or name the physical port",
                         port->link->switch_interface);
    *reading = (struct counter_record){
        .time_ns = time_ns,
        .in_octets = cells[far ? OUT_OCTETS : IN_OCTETS].number,
        .out_octets = cells[far ? IN_OCTETS : OUT_OCTETS].number,
        .in_discards = cells[far ? OUT_DISCARDS : IN_DISCARDS].number,
        .out_discards = cells[far ? IN_DISCARDS : OUT_DISCARDS].number,
        .speed_bps = cells[SPEED_MBPS].number * 1000000,
    };
    if (cells[IN_DISCARDS].has_number && cells[OUT_DISCARDS].has_number)
        reading->flags |= COUNTER_HAS_DISCARDS;
    if (note_state(port, cells))
        reading->flags |= COUNTER_RESET;
    return 0;
}

static int check_keys(const struct link_config *link, struct error *err)
{
    if (!link->switch_address || !link->switch_interface || !link->switch_secrets)
        return error_set(err, "polling needs the keys switch, switch_interface and switch_secrets");
    /* Not quoted: someone may have put the community itself here. */
    if (link->switch_secrets[0] != '/')
        return error_set(err, "switch_secrets must be the full path of a file");
    return 0;
}

struct port *port_new(const struct link_config *link, int64_t timeout_ns, int stop_fd,
                      struct error *err)
{
    const struct snmp_settings settings = {link->switch_address, timeout_ns, stop_fd};
    struct snmp_client *client =
        check_keys(link, err) < 0 ? NULL : snmp_client_new(&settings, link->switch_secrets, err);

    if (!client)
        return NULL;

    struct port *port = memory_alloc(1, sizeof *port);
    *port = (struct port){.link = link, .client = client};
    return port;
}

void port_free(struct port *port)
{
    if (port)
        snmp_client_free(port->client);
    free(port);
}
