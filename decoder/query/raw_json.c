#include "decoder/query/raw_json.h"

#include <inttypes.h>

#include "decoder/query/answer.h"

static void put_volume(json_t *object, const struct volume *volume)
{
    answer_put_number(object, "bytes", volume->bytes);
    answer_put_number(object, "ip_bytes", volume->ip_bytes);
    answer_put_number(object, "packets", volume->packets);
    json_object_set_new(object, "variance", json_real(volume->variance));
}

static json_t *tunnel_json(const struct flow_path *path, int sender)
{
    char src[ADDR_TEXT_SIZE], dst[ADDR_TEXT_SIZE];

    if (path->tunnel == TUNNEL_NONE)
        return json_null();
    return json_pack("{ss? ss ss sI}", "kind", tunnel_names[path->tunnel], "src",
                     addr_format(&path->outer[sender], src), "dst",
                     addr_format(&path->outer[!sender], dst), "id", (json_int_t)path->tunnel_id);
}

json_t *flow_json(const struct share *share, const struct flow *flow, int sender,
                  const struct loaded_batch *batch, const struct names *names)
{
    json_t *object = json_pack("{ss}", "type", "flow");

    answer_put_time(object, "start", share->active.start_ns);
    answer_put_time(object, "end", share->active.end_ns);
    for (const struct column *it = columns; it < columns + DIMENSION_COUNT; it++)
        if (it->of_the_wire)
            json_object_set_new(object, it->name, column_json(it, column_value(it, share), names));
    answer_put_text(object, "point", names_text(names, batch->header.point));
    put_volume(object, &share->volume);
    answer_put_number(object, "tcp_flags", share->tcp_flags);
    json_object_set_new(object, "tunnel", tunnel_json(&batch->paths[flow->path], sender));
    return object;
}

static json_t *tallies_json(const struct loaded_batch *batch, const struct names *names)
{
    static const char *const kinds[] = {
        [TALLY_LOCAL] = "local",         [TALLY_NON_IP] = "non_ip",
        [TALLY_MALFORMED] = "malformed", [TALLY_DUPLICATE] = "duplicate",
        [TALLY_OVERFLOW] = "overflow",
    };
    json_t *list = json_array();

    for (size_t i = 0; i < batch->counts.tallies; i++) {
        const struct tally *tally = &batch->tallies[i];
        json_t *object = json_pack("{ss}", "kind", kinds[tally->kind]);

        answer_put_text(object, "label", names_text(names, tally->label));
        answer_put_text(object, "src_site", names_text(names, tally->src_site));
        answer_put_text(object, "dst_site", names_text(names, tally->dst_site));
        answer_put_text(object, "direction", direction_name(tally->direction));
        put_volume(object, &tally->volume);
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *loss_json(const struct batch_header *header)
{
    const struct loss *loss = &header->loss;
    json_t *object = json_object();

    answer_put_number(object, "nic_frames", loss->nic_frames);
    answer_put_number(object, "mbuf_frames", loss->mbuf_frames);
    answer_put_number(object, "kernel_frames", loss->kernel_frames);
    answer_put_number(object, "agent_events", loss->agent_events);
    answer_put_number(object, "batches", loss->batches);
    for (int kind = 0; header->measured_by == MEASURED_BY_EXPORT && kind < EXPORT_LOSS_KIND_COUNT;
         kind++)
        answer_put_number(object, export_loss_name(kind), loss->exports.counts[kind]);
    return object;
}

static json_t *addresses_json(const struct batch_header *header)
{
    json_t *list = json_array();
    char text[ADDR_TEXT_SIZE];

    for (size_t i = 0; i < header->address_count; i++)
        json_array_append_new(list, json_string(addr_format(&header->addresses[i], text)));
    return list;
}

json_t *batch_json(const struct loaded_batch *batch, const struct names *names)
{
    static const char *const kinds[] = {
        [SOURCE_PROBE] = "probe", [SOURCE_AGENT] = "agent", [SOURCE_POLLER] = "poller"};
    const struct batch_header *header = &batch->header;
    json_t *object = json_pack("{ss ss}", "type", "batch", "kind", kinds[header->kind]);

    answer_put_text(object, "source", names_text(names, header->source));
    json_object_set_new(object, "run", json_sprintf("%016" PRIx64, header->run));
    answer_put_number(object, "sequence", header->sequence);
    answer_put_number(object, "part", header->part);
    answer_put_number(object, "parts", header->parts);
    json_object_set_new(object, "last", json_boolean(header->last));
    answer_put_time(object, "start", header->start_ns);
    answer_put_time(object, "end", header->end_ns);
    json_object_set_new(object, "loss", loss_json(header));
    if (header->kind == SOURCE_AGENT)
        json_object_set_new(object, "addresses", addresses_json(header));
    if (header->kind != SOURCE_PROBE)
        return object;

    answer_put_text(object, "link", names_text(names, header->link));
    answer_put_text(object, "point", names_text(names, header->point));
    answer_put_text(object, "site", names_text(names, header->site));
    answer_put_number(object, "frames", header->frames);
    answer_put_number(object, "bytes", header->bytes);
    answer_put_number(object, "sample_max", header->sample_max);
    json_object_set_new(object, "tallies", tallies_json(batch, names));
    return object;
}
