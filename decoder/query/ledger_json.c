/* A ledger as an answer, with the fix for each of its suspects. */
#include <math.h>
#include <stdlib.h>

#include "decoder/query/answer.h"
#include "decoder/query/ledger.h"

char *ledger_suggest_fix(const struct ledger *ledger, const struct ledger_suspect *suspect)
{
    char text[ADDR_TEXT_SIZE];
    const char *address = share_addr_format(&suspect->key.addr, text) ?: "ADDRESS";
    const char *host =
        suspect->key.host ? names_text(ledger->catalog->names, suspect->key.host) : address;

    switch (suspect->key.reason) {
    case REASON_NO_AGENT:
        return memory_printf("install the agent on %s", address);
    case REASON_AGENT_GAP:
        return memory_printf("see why the agent on %s was down or lost records", host);
    case REASON_NO_SOCKET:
        return memory_printf(
            "check the clock of %s, and whether it forwards or bypasses the kernel", host);
    case REASON_AMBIGUOUS:
        return memory_printf(
            "give the socket records for %s \"sent\" and \"received\", from one host", address);
    case REASON_ENCRYPTED:
        return memory_printf("mirror the traffic before %s encrypts it", address);
    case REASON_NO_PORTS:
        return memory_printf("see what it is with --by proto,dst --where src=%s", address);
    case REASON_PENDING:
        return memory_printf("wait, or check that the agent on %s runs and its spool is shipped",
                             host);
    default:
        return memory_strdup("raise --max-flows on the probe");
    }
}

static json_t *switch_json(const struct link_ledger *link, const struct ledger_figures *figures)
{
    if (!link->compared.count || figures == &link->directions[LEDGER_UNKNOWN])
        return json_null();

    json_t *object = json_object();
    answer_put_span(object, span_set_hull(&link->compared));
    json_object_set_new(
        object, "seconds",
        json_real((double)span_set_overlap(&link->compared, ALL_TIME) / NS_PER_SECOND));
    answer_put_number(object, "bytes", figures->switch_bytes);
    json_object_set_new(object, "probe_bytes", json_integer(llround(figures->probe_bytes)));
    json_object_set_new(object, "probe_frames", json_integer(llround(figures->probe_frames)));
    json_object_set_new(object, "unseen", json_integer(ledger_unseen(link, figures)));
    json_object_set_new(object, "discards",
                        link->has_discards ? json_integer((json_int_t)figures->switch_discards)
                                           : json_null());
    return object;
}

static json_t *put_figures(json_t *object, const struct link_ledger *link,
                           const struct ledger_figures *figures)
{
    struct volume sum = {0};
    json_t *reasons = json_object();

    answer_put_number(object, "frames", figures->frames);
    answer_put_number(object, "bytes", figures->bytes);
    for (size_t part = 0; part < PART_COUNT; part++) {
        answer_put_number(object, ledger_part_name(part), figures->parts[part].bytes);
        volume_add(&sum, &figures->parts[part]);
    }
    json_object_set_new(object, "residual", json_integer(ledger_residual(figures)));
    answer_put_number(object, "error", volume_error(&sum));
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (figures->reasons[reason])
            answer_put_number(reasons, reason_name(reason), figures->reasons[reason]);
    json_object_set_new(object, "reasons", reasons);

    /* Nothing is known of a frame that was dropped, not even its direction. */
    json_object_set_new(object, "dropped_frames",
                        figures == &link->all || !link->dropped_frames
                            ? json_integer((json_int_t)link->dropped_frames)
                            : json_null());
    json_object_set_new(object, "switch", switch_json(link, figures));
    return object;
}

static json_t *details_json(const struct ledger *ledger, const struct link_ledger *link)
{
    json_t *list = json_array();

    for (size_t i = 0; i < link->details.count; i++) {
        const struct ledger_detail *detail = map_item(&link->details, i);

        json_array_append_new(list, json_pack("{ss ss sI sI}", "part",
                                              ledger_part_name(detail->key.part), "name",
                                              names_text(ledger->catalog->names, detail->key.label),
                                              "frames", (json_int_t)detail->volume.packets, "bytes",
                                              (json_int_t)detail->volume.bytes));
    }
    return list;
}

static json_t *suspects_json(const struct ledger *ledger, const struct link_ledger *link)
{
    json_t *list = json_array();

    for (size_t i = 0; i < link->worst_count; i++) {
        const struct ledger_suspect *suspect = link->worst[i];
        char *fix = ledger_suggest_fix(ledger, suspect), address[ADDR_TEXT_SIZE];

        json_array_append_new(list,
                              json_pack("{ss? ss? ss sI ss}", "address",
                                        share_addr_format(&suspect->key.addr, address), "host",
                                        names_text(ledger->catalog->names, suspect->key.host),
                                        "reason", reason_name(suspect->key.reason), "bytes",
                                        (json_int_t)suspect->bytes, "fix", fix));
        free(fix);
    }
    return list;
}

static json_t *link_json(const struct ledger *ledger, const struct link_ledger *link)
{
    json_t *object = json_object(), *directions = json_object();

    answer_put_text(object, "link", names_text(ledger->catalog->names, link->link));
    answer_put_span(object, link->covered);
    put_figures(object, link, &link->all);
    for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++)
        json_object_set_new(directions, direction_name(way),
                            put_figures(json_object(), link, &link->directions[way]));
    json_object_set_new(object, "directions", directions);
    json_object_set_new(object, "unknown_direction",
                        put_figures(json_object(), link, &link->directions[LEDGER_UNKNOWN]));
    json_object_set_new(object, "details", details_json(ledger, link));
    json_object_set_new(object, "addresses", suspects_json(ledger, link));
    return object;
}

json_t *ledger_json(const struct ledger *ledger)
{
    json_t *links = json_array(), *clocks = json_array();

    for (size_t i = 0; i < ledger->link_count; i++)
        json_array_append_new(links, link_json(ledger, &ledger->links[i]));
    for (size_t i = 0; i < ledger->clocks.count; i++) {
        const struct clock_offset *clock = &ledger->clocks.offsets[i];

        json_array_append_new(
            clocks, json_pack("{ss sf sI}", "host", names_text(ledger->catalog->names, clock->host),
                              "offset_seconds", (double)clock->offset_ns / NS_PER_SECOND, "samples",
                              (json_int_t)clock->samples));
    }

    json_t *answer = json_pack("{so so}", "links", links, "clocks", clocks);
    warnings_put_json(ledger->catalog->warnings, answer);
    return answer;
}
