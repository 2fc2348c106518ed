/* A ledger as an answer. */
#include <math.h>
#include <stdlib.h>

#include "decoder/query/answer.h"
#include "decoder/query/ledger.h"

static json_t *switch_json(const struct link_ledger *link, const struct ledger_figures *figures)
{
    if (!figures->is_compared)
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
    if (link->by_hosts)
        json_object_set_new(object, "explained", json_real(ledger_explained(link, figures)));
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
    answer_put_number(object, "billed_to_server", figures->billed_to_server);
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

static json_t *verdict_json(const struct ledger *ledger, const struct link_ledger *link)
{
    struct verdict verdict = ledger_verdict(ledger, link);
    json_t *object =
        json_pack("{sb ss ss?}", "trusted", !verdict.fix, "text", verdict.text, "fix", verdict.fix);

    verdict_release(&verdict);
    return object;
}

static json_t *not_compared_json(const struct link_ledger *link)
{
    if (link->comparison == SWITCH_COMPARED)
        return json_null();
    return json_pack("{ss ss}", "reason", ledger_comparison_code(link->comparison), "text",
                     ledger_comparison_text(link->comparison));
}

static json_t *link_json(const struct ledger *ledger, const struct link_ledger *link)
{
    json_t *object = json_object(), *directions = json_object();

    answer_put_text(object, "link", names_text(ledger->catalog->names, link->link));
    answer_put_span(object, link->covered);
    json_object_set_new(object, "by_hosts", json_boolean(link->by_hosts));
    put_figures(object, link, &link->all);
    for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++)
        json_object_set_new(directions, direction_name(way),
                            put_figures(json_object(), link, &link->directions[way]));
    json_object_set_new(object, "directions", directions);
    json_object_set_new(object, "unknown_direction",
                        put_figures(json_object(), link, &link->directions[LEDGER_UNKNOWN]));
    json_object_set_new(object, "details", details_json(ledger, link));
    json_object_set_new(object, "addresses", suspects_json(&link->suspects, ledger->catalog));
    json_object_set_new(object, "clients_without_agent",
                        suspects_json(&link->clients, ledger->catalog));
    json_object_set_new(object, "not_compared", not_compared_json(link));
    answer_put_text(object, "unseen_fix", ledger_unseen_fix(ledger, link));
    json_object_set_new(object, "verdict", verdict_json(ledger, link));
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

    json_t *answer = json_pack("{so so so}", "verdict", verdict_json(ledger, NULL), "links", links,
                               "clocks", clocks);
    warnings_put_json(ledger->catalog->warnings, answer);
    return answer;
}
