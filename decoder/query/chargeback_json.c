/* A chargeback as an answer. */
#include <math.h>

#include "decoder/query/answer.h"
#include "decoder/query/chargeback.h"

static json_t *put_charge(json_t *object, const struct chargeback *chargeback,
                          const struct charge *charge)
{
    answer_put_volume(object, &charge->volume);
    json_object_set_new(
        object, "share",
        json_real((double)charge->volume.bytes / fmax((double)chargeback->total.volume.bytes, 1)));
    answer_put_number(object, "billed_to_server", charge->billed_to_server);
    answer_put_number(object, "p95_bps", charge->p95.bytes);
    answer_put_number(object, "p95_error_bps", volume_error(&charge->p95));
    if (chargeback_is_of_month(chargeback))
        json_object_set_new(object, "amount",
                            chargeback->bill.link_count ? amount_json(charge->cents) : json_null());
    return object;
}

static json_t *link_json(const struct chargeback *chargeback, const struct billed_link *link)
{
    json_t *object = json_object();

    answer_put_text(object, "link", names_text(chargeback->catalog->names, link->link));
    answer_put_text(object, "direction", direction_name(link->direction));
    answer_put_number(object, "p95_bps", (uint64_t)llround(billed_link_bps(link)));
    answer_put_number(object, "samples", link->samples);
    answer_put_span(object, link->sample);
    return object;
}

static json_t *charge_json(const struct chargeback *chargeback, const struct charge *charge,
                           size_t dimensions)
{
    json_t *object = json_object();

    for (size_t i = 0; i < dimensions; i++) {
        const struct column *dimension = chargeback->query.by[i];

        json_object_set_new(object, dimension->name,
                            column_json(dimension, charge_value(chargeback, charge, i),
                                        chargeback->catalog->names));
    }
    return put_charge(object, chargeback, charge);
}

json_t *chargeback_json(const struct chargeback *chargeback)
{
    json_t *rows = json_array(), *teams = json_array(), *links = json_array();

    for (size_t i = 0; i < chargeback->charge_count; i++) {
        json_t *row = charge_json(chargeback, &chargeback->charges[i], chargeback->query.by_count);

        json_object_set_new(row, "unattributed", json_boolean(chargeback->charges[i].unattributed));
        json_array_append_new(rows, row);
    }
    for (size_t first = 0; chargeback_has_teams(chargeback) && first < chargeback->charge_count;) {
        const struct charge team = chargeback_team(chargeback, first, &first);

        if (!team.unattributed)
            json_array_append_new(teams, charge_json(chargeback, &team, 1));
    }
    for (size_t i = 0; i < chargeback->link_count; i++)
        json_array_append_new(links, link_json(chargeback, &chargeback->links[i]));

    json_t *answer =
        json_pack("{so so so so so}", "rows", rows, "teams", teams, "unattributed",
                  put_charge(json_object(), chargeback, &chargeback->unattributed), "totals",
                  put_charge(json_object(), chargeback, &chargeback->total), "links", links);
    json_object_set_new(answer, "clients_without_agent",
                        suspects_json(&chargeback->clients, chargeback->catalog));
    if (chargeback_is_of_month(chargeback))
        json_object_set_new(
            answer, "bill",
            bill_json(&chargeback->bill, &chargeback->query, chargeback->catalog->names));
    answer_put_span(answer, chargeback->covered);
    warnings_put_json(chargeback->catalog->warnings, answer);
    return answer;
}
