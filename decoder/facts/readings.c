#include "decoder/facts/readings.h"

/* A port scan must not decide how much memory this takes. */
enum { MERGED_ROWS_MAX = 1 << 19 };

column_set mover_columns(void)
{
    return SHARE_COLUMN(link) | SHARE_COLUMN(direction) | SHARE_COLUMN(reason) |
           SHARE_COLUMN(user) | SHARE_COLUMN(team) | SHARE_COLUMN(program) | SHARE_COLUMN(job) |
           SHARE_COLUMN(service);
}

column_set reading_filter_columns(enum fact_kind kind)
{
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
    kept |= readings->gives_shares ? details : 0;
    kept &= scan->wants_tcp ? kept : ~tcp_columns();
    rollup_init(&readings->addressed, kept, 0);
    rollup_init(&readings->named,
                kept & ~(FACT_COLUMN(address) | SHARE_COLUMN(src) | SHARE_COLUMN(dst)), 0);
    rollup_init(&readings->movers,
                mover_columns() | SHARE_COLUMN(summed_seconds) | SHARE_COLUMN(volume.bytes) |
                    SHARE_COLUMN(volume.variance) | (scan->wants_tcp ? tcp_columns() : 0),
                0);
}

void readings_release(struct readings *readings)
{
    rollup_release(&readings->named);
    rollup_release(&readings->addressed);
    rollup_release(&readings->movers);
}

static bool has_suspect(const struct share *share)
{
    return (share->reason || share->basis == BASIS_SERVER) && !volume_is_empty(&share->volume);
}

/* Nobody can install an agent outside the sites, so there the other end is the one to name. */
static struct addr suspect_address(const struct readings *readings, const struct share *share)
{
    const name_id own_site = share->src_is_own ? share->src_site : share->dst_site;
    const bool other = share->basis == BASIS_SERVER ||
                       (share->reason == REASON_NO_AGENT && own_site == readings->external);

    return share->src_is_own != other ? share->src : share->dst;
}

/* In the merged rows, `src` is the own end and `dst` the peer, and only where no host is known. */
static void prepare_row(const struct readings *readings, const struct share *share,
                        struct fact *row)
{
    row->share = *share;
    row->address = has_suspect(share) ? suspect_address(readings, share) : ADDR_UNKNOWN;
    row->share.src = share->host ? ADDR_UNKNOWN : share->src_is_own ? share->src : share->dst;
    row->share.dst = share->peer_host ? ADDR_UNKNOWN : share->src_is_own ? share->dst : share->src;
}

static size_t count_merged(const struct readings *readings)
{
    return readings->named.rows.count + readings->addressed.rows.count;
}

/* In order, from a row without addresses. */
static void get_merged(const struct readings *readings, size_t index, struct fact *row)
{
    const size_t named = readings->named.rows.count;

    rollup_get(index < named ? &readings->named : &readings->addressed,
               index < named ? index : index - named, row);
}

void readings_add(struct readings *readings, const struct share *shares, size_t count)
{
    const struct scan *scan = readings->scan;
    const bool wants_all = scan_wants(scan, FACT_MOVER);
    struct fact rows[MAP_BURST];
    size_t first_named = 0, taken = 0;

    for (size_t i = 0; i <= count; i++) {
        const struct share *share = &shares[i];
        const bool wanted = i < count && (wants_all || has_suspect(share)) &&
                            (!scan->filter || query_matches(scan->filter, share));

        if (wanted && !has_suspect(share) && share->host && share->peer_host)
            continue;
        rollup_add_rows(&readings->named, &shares[first_named], sizeof *shares, i - first_named);
        first_named = i + 1;
        if (wanted)
            prepare_row(readings, share, &rows[taken++]);
        if (taken == COUNT_OF(rows) || i == count) {
            rollup_add_rows(&readings->addressed, rows, sizeof *rows, taken);
            taken = 0;
        }
    }
    if (count_merged(readings) > MERGED_ROWS_MAX)
        readings_flush(readings);
}

static void give_ends(struct fact_sink sink, struct fact *mover, const struct share *row)
{
    struct share *share = &mover->share;

    share->volume = row->volume;
    share->tcp = (struct tcp_sums){0};
    mover->role = MOVER_HOST;
    mover->address = row->src;
    share->host = row->host;
    share->busiest_process = row->busiest_process;
    share->peer_user = share->peer_program = NAME_NONE;
    fact_sink_put(sink, FACT_MOVER, mover);

    mover->role = MOVER_PEER;
    mover->address = row->dst;
    share->host = row->peer_host;
    share->busiest_process = 0;
    share->peer_user = row->peer_user;
    share->peer_program = row->peer_program;
    fact_sink_put(sink, FACT_MOVER, mover);
}

/* `mover_of` has each merged row's place among the movers. */
static void give_movers(struct readings *readings, const uint32_t *mover_of)
{
    const struct scan *scan = readings->scan;
    const size_t count = readings->movers.rows.count;
    struct fact mover = fact_of_interval(NAME_NONE, 0), row = mover;
    bool *has_ends = memory_alloc(count, sizeof *has_ends);

    for (size_t i = 0; i < count; i++) {
        rollup_get(&readings->movers, i, &mover);
        fact_sink_put(scan_sink(scan), FACT_MOVER, &mover);
    }
    for (size_t i = 0; i < count; i++) {
        rollup_get(&readings->movers, i, &mover);
        has_ends[i] = mover.share.reason != REASON_OVERFLOW &&
                      (!scan->wants_ends || scan->wants_ends(scan->context, &mover));
    }
    for (size_t i = 0; count && i < count_merged(readings); i++) {
        if (!has_ends[mover_of[i]])
            continue;
        rollup_get(&readings->movers, mover_of[i], &mover);
        get_merged(readings, i, &row);
        give_ends(scan_sink(scan), &mover, &row.share);
    }
    free(has_ends);
}

void readings_flush(struct readings *readings)
{
    const struct scan *scan = readings->scan;
    const size_t count = count_merged(readings);
    struct share_stream shares = {.deliver = scan->shares, .context = scan->context};
    struct fact row = fact_of_interval(NAME_NONE, 0);
    uint32_t *mover_of = memory_alloc(count, sizeof *mover_of);

    for (size_t i = 0; i < count; i++) {
        get_merged(readings, i, &row);
        if (readings->gives_shares)
            share_stream_add(&shares, &row.share);
        if (scan_wants(scan, FACT_MOVER))
            mover_of[i] = (uint32_t)rollup_add(&readings->movers, &row);
        if (scan_wants(scan, FACT_SUSPECT) && has_suspect(&row.share))
            fact_sink_put(scan_sink(scan), FACT_SUSPECT, &row);
    }
    share_stream_flush(&shares);
    give_movers(readings, mover_of);
    rollup_clear(&readings->named);
    rollup_clear(&readings->addressed);
    rollup_clear(&readings->movers);
    free(mover_of);
}
