#include "decoder/facts/readings.h"

/* A port scan must not decide how much memory this takes. */
enum { MERGED_ROWS_MAX = 1 << 18 };

column_set mover_columns(void)
{
    return SHARE_COLUMN(link) | SHARE_COLUMN(direction) | SHARE_COLUMN(reason) |
           SHARE_COLUMN(user) | SHARE_COLUMN(team) | SHARE_COLUMN(program) | SHARE_COLUMN(job) |
           SHARE_COLUMN(service);
}

column_set reading_filter_columns(enum fact_kind kind)
{
    /* What has no owner has none of an owner's dimensions. */
    const column_set of_suspects =
        SHARE_COLUMN(host) | SHARE_COLUMN(script) | SHARE_COLUMN(dataset) | SHARE_COLUMN(basis);

    return mover_columns() | (kind == FACT_SUSPECT ? of_suspects : 0);
}

void readings_init(struct readings *readings, const struct scan *scan, struct catalog *catalog)
{
    const column_set details = shape_columns(SHAPE_DETAILS);
    column_set kept = shape_columns(SHAPE_SUSPECTS) | SHARE_COLUMN(summed_seconds);

    *readings = (struct readings){
        .scan = scan,
        .external = names_add(catalog->names, catalog->config->sites[SITE_EXTERNAL].name),
        .gives_shares = scan_wants(scan, FACT_SHARE) && scan_wants(scan, FACT_MOVER) &&
                        !scan->filter && !(scan->needed & ~details),
    };
    if (scan_wants(scan, FACT_MOVER))
        kept |= shape_columns(SHAPE_MOVERS) | SHARE_COLUMN(peer_host) | SHARE_COLUMN(src) |
                SHARE_COLUMN(dst);
    rollup_init(&readings->merged, readings->gives_shares ? kept | details : kept, 0);
}

void readings_release(struct readings *readings)
{
    rollup_release(&readings->merged);
}

/* Nobody can install an agent outside the sites, so there the other end is the one to name. */
static struct addr suspect_address(const struct readings *readings, const struct share *share)
{
    const name_id own_site = share->src_is_own ? share->src_site : share->dst_site;
    const bool other = share->reason == REASON_NO_AGENT && own_site == readings->external;

    return share->src_is_own != other ? share->src : share->dst;
}

/* In the merged rows, `src` is the own end and `dst` the peer, and only where no host is known. */
void readings_add(struct readings *readings, const struct share *shares, size_t count)
{
    const struct scan *scan = readings->scan;
    const bool wants_all = scan_wants(scan, FACT_MOVER);
    struct fact row = {0};

    for (const struct share *share = shares; share < shares + count; share++) {
        if ((!wants_all && !share->reason) || (scan->filter && !query_matches(scan->filter, share)))
            continue;
        row.share = *share;
        row.address = share->reason ? suspect_address(readings, share) : ADDR_UNKNOWN;
        row.share.src = share->host ? ADDR_UNKNOWN : share->src_is_own ? share->src : share->dst;
        row.share.dst = share->peer_host    ? ADDR_UNKNOWN
                        : share->src_is_own ? share->dst
                                            : share->src;
        rollup_add(&readings->merged, &row);
    }
    if (readings->merged.rows.count > MERGED_ROWS_MAX)
        readings_flush(readings);
}

static void give_mover(struct fact_sink sink, const struct share *row)
{
    struct fact mover = fact_of_interval(row->link, row->time_ns);
    struct share *share = &mover.share;

    share->volume = row->volume;
    share->summed_seconds = row->summed_seconds;
    share->direction = row->direction;
    share->reason = row->reason;
    share->user = row->user;
    share->team = row->team;
    share->program = row->program;
    share->job = row->job;
    share->service = row->service;
    fact_sink_put(sink, FACT_MOVER, &mover);
    if (row->reason == REASON_OVERFLOW)
        return;

    mover.role = MOVER_HOST;
    mover.address = row->src;
    share->host = row->host;
    fact_sink_put(sink, FACT_MOVER, &mover);

    mover.role = MOVER_PEER;
    mover.address = row->dst;
    share->host = row->peer_host;
    share->peer_user = row->peer_user;
    share->peer_program = row->peer_program;
    fact_sink_put(sink, FACT_MOVER, &mover);
}

void readings_flush(struct readings *readings)
{
    const struct scan *scan = readings->scan;
    struct fact row = fact_of_interval(NAME_NONE, 0);

    for (size_t i = 0; i < readings->merged.rows.count; i++) {
        rollup_get(&readings->merged, i, &row);
        if (readings->gives_shares)
            scan->shares(scan->context, &row.share, 1);
        if (scan_wants(scan, FACT_MOVER))
            give_mover(scan_sink(scan), &row.share);
        if (scan_wants(scan, FACT_SUSPECT) && row.share.reason)
            fact_sink_put(scan_sink(scan), FACT_SUSPECT, &row);
    }
    map_clear(&readings->merged.rows);
}
