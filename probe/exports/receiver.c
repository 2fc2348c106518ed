#include "probe/exports/receiver.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/memory.h"
#include "probe/exports/export_link.h"
#include "probe/exports/formats.h"
#include "probe/exports/saved_state.h"
#include "probe/parse/wire.h"

/* Where a replay takes any sender. */
enum { ROUTERS_MAX = 256 };

#define REVIEW_NS NS_PER_SECOND
#define ADVICE_NS NS_PER_MINUTE

/* A router, and the links that it serves. */
struct sender {
    struct receiver *receiver;
    struct router *router;
    struct export_link **links;
    size_t link_count;
    bool heard;
};

struct sender_place {
    struct addr addr;
    struct sender *sender;
};

struct receiver {
    bool live, takes_any_sender;
    struct names *names;
    struct export_link **links;
    size_t link_count;
    struct map senders;
    struct router **routers; /* in the same order */
    struct receiver_totals totals;
    int64_t reviewed_ns, advised_ns, ticked_ns;
    struct parser parser; /* of a capture's packets */
};

const char **receiver_choose_links(const struct meter_settings *settings, bool live, size_t *count,
                                   struct error *err)
{
    const struct config *config = settings->config;
    const char **links = memory_alloc(config->link_count + 1, sizeof *links);

    *count = 0;
    for (const struct link_config *it = config->links;
         it && it < config->links + config->link_count; it++)
        if (it->exporter.given && (!settings->link || !strcmp(settings->link, it->name)))
            links[(*count)++] = it->name;
    if (!*count && !live)
        links[(*count)++] = settings->link;
    if (*count)
        return links;
    free(links);
    error_format(err,
                 "only known routers are listened to: give --config with exporter = ADDRESS in "
                 "[link %s]",
                 settings->link ?: "NAME");
    return NULL;
}

/* From a router to its links */

static void on_record(void *context, const struct export_record *record)
{
    struct sender *sender = context;

    sender->receiver->totals.records++;
    for (size_t i = 0; i < sender->link_count; i++)
        export_link_add(sender->links[i], record);
}

static void on_counters(void *context, const struct port_counters *counters)
{
    const struct sender *sender = context;

    for (size_t i = 0; i < sender->link_count; i++)
        export_link_add_counters(sender->links[i], counters);
}

/* Nothing says which link it was of. */
static void on_lost(void *context, const struct lost_exports *lost)
{
    const struct sender *sender = context;

    for (size_t i = 0; i < sender->link_count; i++)
        if (lost->kind != EXPORT_UNSCALED_PACKETS || !sender->links[i]->exporter.sampling_rate)
            timeline_add_loss(sender->links[i]->timeline, lost);
}

static struct sender *add_sender(struct receiver *receiver, const struct addr *addr,
                                 struct export_link *link)
{
    struct sender_place *place = map_obtain(&receiver->senders, addr);
    struct sender *sender = place->sender;

    if (!sender) {
        place->sender = sender = memory_alloc(1, sizeof *sender);
        sender->receiver = receiver;
        sender->router =
            router_new(addr, (struct export_sink){on_record, on_counters, on_lost, sender});
        receiver->routers =
            memory_resize(receiver->routers, receiver->senders.count, sizeof(void *));
        receiver->routers[receiver->senders.count - 1] = sender->router;
    }
    sender->links = memory_resize(sender->links, sender->link_count + 1, sizeof(void *));
    sender->links[sender->link_count++] = link;
    return sender;
}

static struct sender *sender_at(const struct receiver *receiver, size_t index)
{
    return ((struct sender_place *)map_item(&receiver->senders, index))->sender;
}

struct receiver *receiver_new(const struct meter_settings *settings, const char *const *links,
                              size_t link_count, int64_t started_ns, struct batch_sink sink,
                              struct error *err)
{
    struct receiver *receiver = memory_alloc(1, sizeof *receiver);

    *receiver = (struct receiver){
        .live = started_ns,
        .names = names_new(),
        .links = memory_alloc(link_count, sizeof(void *)),
        .senders = MAP_OF(struct sender_place, addr),
        .advised_ns = started_ns,
        .ticked_ns = started_ns,
    };
    parser_init(&receiver->parser, NULL);
    for (size_t i = 0; i < link_count; i++)
        names_add(receiver->names, links[i]);
    for (size_t i = 0; i < link_count; i++) {
        struct export_link *link =
            export_link_new(settings, links[i], receiver->names, started_ns, sink, err);

        if (!link) {
            receiver_finish(receiver, started_ns, &(struct error){0});
            return NULL;
        }
        receiver->links[receiver->link_count++] = link;
        if (link->exporter.given)
            add_sender(receiver, &link->exporter.addr, link);
        else
            receiver->takes_any_sender = true;
    }
    return receiver;
}

/* Taking */

static struct sender *find_sender(struct receiver *receiver, const struct datagram *datagram,
                                  enum export_format format)
{
    const struct sender_place *place = NULL;
    struct addr agent;

    if (format == FORMAT_SFLOW && !receiver->takes_any_sender && sflow_find_agent(datagram, &agent))
        place = map_find(&receiver->senders, &agent);
    place = place ?: map_find(&receiver->senders, &datagram->source);
    if (place)
        return place->sender;
    if (receiver->takes_any_sender && receiver->senders.count < ROUTERS_MAX)
        return add_sender(receiver, &datagram->source, receiver->links[0]);
    return NULL;
}

static void ignore(struct receiver *receiver, const struct datagram *datagram)
{
    const int64_t now_ns = datagram->arrived_ns;
    char text[ADDR_TEXT_SIZE];

    receiver->totals.ignored++;
    addr_format(&datagram->source, text);
    if (!receiver->takes_any_sender) {
        log_warning("datagrams from %s are ignored: no link has exporter = %s", text, text);
        return;
    }
    log_warning("datagrams from %s are not read: a link may have at most %d routers", text,
                ROUTERS_MAX);
    timeline_add_loss(receiver->links[0]->timeline,
                      &(struct lost_exports){EXPORT_BAD_DATAGRAMS, 1, now_ns, now_ns});
}

static enum reading decode(struct router *router, const struct datagram *datagram,
                           enum export_format format)
{
    switch (format) {
    case FORMAT_SFLOW:
        return sflow_read(router, datagram);
    case FORMAT_NETFLOW5:
        return netflow5_read(router, datagram);
    case FORMAT_NETFLOW9:
    case FORMAT_IPFIX:
        return ipfix_read(router, datagram);
    default:
        return READ_MALFORMED;
    }
}

static void review(struct receiver *receiver, int64_t now_ns)
{
    if (now_ns >= receiver->reviewed_ns && now_ns - receiver->reviewed_ns < REVIEW_NS)
        return;
    receiver->reviewed_ns = now_ns;
    for (size_t i = 0; i < receiver->senders.count; i++)
        router_give_up(receiver->routers[i], now_ns);
}

void receiver_take(struct receiver *receiver, const struct datagram *datagram)
{
    const enum export_format format = export_format_of(datagram);
    char text[ADDR_TEXT_SIZE];

    /* A capture may hold any other traffic too. */
    if (format == FORMAT_UNKNOWN && !receiver->live)
        return;

    struct sender *sender = find_sender(receiver, datagram, format);

    if (!sender) {
        ignore(receiver, datagram);
        return;
    }
    receiver->totals.datagrams++;
    sender->heard = true;
    if (!receiver->live)
        review(receiver, datagram->arrived_ns);

    const enum reading reading = decode(sender->router, datagram, format);

    if (reading == READ_MALFORMED) {
        log_warning("a datagram of %zu bytes from %s is %s", datagram->size,
                    addr_format(&datagram->source, text),
                    format ? "cut or malformed" : "not sFlow 5, NetFlow 5 or 9, or IPFIX");
        router_count_loss(sender->router, EXPORT_BAD_DATAGRAMS, 1, datagram->arrived_ns);
    }
    for (size_t i = 0; reading == READ_WHOLE && i < sender->link_count; i++)
        export_link_hear(sender->links[i], datagram->arrived_ns);
}

void receiver_take_packet(struct receiver *receiver, uint32_t link_type,
                          const struct packet *packet)
{
    struct parsed parsed;

    parse_packet(&receiver->parser, link_type, packet, &parsed);
    if (parsed.verdict == VERDICT_FLOW && parsed.proto == IPPROTO_UDP && !parsed.later_fragment &&
        parsed.payload && parsed.payload_captured_bytes > UDP_BYTES)
        receiver_take(receiver,
                      &(struct datagram){parsed.payload + UDP_BYTES,
                                         parsed.payload_captured_bytes - UDP_BYTES, parsed.addr[0],
                                         parsed.port[0], packet->time_ns});
}

static void advise(const struct receiver *receiver)
{
    for (size_t i = 0; i < receiver->link_count; i++)
        export_link_warn_if_unmatched(receiver->links[i]);
}

void receiver_tick(struct receiver *receiver, int64_t now_ns, uint64_t dropped)
{
    const struct lost_exports lost = {EXPORT_SOCKET_DROPS, dropped,
                                      MIN_OF(receiver->ticked_ns, now_ns), now_ns};

    for (size_t i = 0; dropped && i < receiver->senders.count; i++)
        if (sender_at(receiver, i)->heard)
            on_lost(sender_at(receiver, i), &lost);
    receiver->ticked_ns = now_ns;
    review(receiver, now_ns);
    for (size_t i = 0; i < receiver->link_count; i++)
        timeline_tick(receiver->links[i]->timeline, now_ns);
    if (llabs(now_ns - receiver->advised_ns) >= ADVICE_NS) {
        receiver->advised_ns = now_ns;
        advise(receiver);
    }
}

bool receiver_failed(const struct receiver *receiver)
{
    for (size_t i = 0; i < receiver->link_count; i++)
        if (timeline_failed(receiver->links[i]->timeline))
            return true;
    return false;
}

struct receiver_totals receiver_totals(const struct receiver *receiver)
{
    return receiver->totals;
}

/* Over a restart */

bool receiver_has_news(const struct receiver *receiver)
{
    for (size_t i = 0; i < receiver->senders.count; i++)
        if (receiver->routers[i]->has_news)
            return true;
    return false;
}

char *receiver_save(struct receiver *receiver)
{
    for (size_t i = 0; i < receiver->senders.count; i++)
        receiver->routers[i]->has_news = false;
    return saved_state_format(receiver->routers, receiver->senders.count);
}

int receiver_restore(struct receiver *receiver, const char *text, size_t size, int64_t now_ns,
                     struct error *err)
{
    return saved_state_parse(receiver->routers, receiver->senders.count, text, size, now_ns, err);
}

int receiver_finish(struct receiver *receiver, int64_t now_ns, struct error *err)
{
    int result = 0;

    advise(receiver);
    for (size_t i = 0; i < receiver->senders.count; i++) {
        struct sender *sender = sender_at(receiver, i);

        router_give_up(sender->router, INT64_MAX);
        router_free(sender->router);
        free(sender->links);
        free(sender);
    }
    for (size_t i = 0; i < receiver->link_count; i++)
        if (export_link_finish(receiver->links[i], now_ns, err) < 0)
            result = -1;
    map_release(&receiver->senders);
    parser_destroy(&receiver->parser);
    names_free(receiver->names);
    free(receiver->routers);
    free(receiver->links);
    free(receiver);
    return result;
}
