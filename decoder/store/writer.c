#include "decoder/store/writer.h"

#include "decoder/join/clock_match.h"
#include "decoder/store/read.h"
#include "decoder/store/trim.h"

/* An unfinished minute is written again and again, so more rows than this wait for its end. */
enum { UNFINISHED_ROWS_MAX = 4000 };

/*
 * Flows are stored as they come, under the version of the last commit. Earlier commits take the
 * versions just below it, so that their rows are the ones that count as replaced.
 */
enum { EARLIER_VERSIONS = 100000 };

struct writer {
    struct span minutes;
    struct names *names;
    struct commit_list old; /* of minutes */
    struct commit_list commits;
    int64_t last_version, next_version, revision;
    struct rollup rows[SHAPE_COUNT];
    struct notes notes;
};

/* One call of writer_join. */
struct joining {
    struct writer *writer;
    struct store *store;
    int64_t slot_ns, current_slot_ns;
    struct rollup untrimmed[SHAPE_COUNT]; /* of the current slot */
    struct rollup owners;                 /* the same */
    struct largest largest;
    bool has_chosen;               /* since the last mover */
    struct handshakes *handshakes; /* for each minute of `probed` */
    struct span probed;
    int result;
    struct error *err;
};

static void init_rollup(struct rollup *rollup, enum shape shape)
{
    const column_set kept = tier_columns(UNIT_MINUTE, shape);

    rollup_init(rollup, kept, kept & interval_columns() ? 0 : NS_PER_MINUTE);
}

struct writer *writer_new(struct store *store, struct span minutes, struct names *names,
                          struct error *err)
{
    struct writer *writer = memory_alloc(1, sizeof *writer);
    const size_t count = (size_t)(span_length(minutes) / NS_PER_MINUTE);

    *writer = (struct writer){.minutes = minutes, .names = names};
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        init_rollup(&writer->rows[shape], shape);
    if (store->ops->read_commits(store, minutes, &writer->old, err) < 0) {
        writer_free(writer);
        return NULL;
    }
    writer->next_version = commits_next_revision(&writer->old);
    writer->revision = writer->last_version = writer->next_version + EARLIER_VERSIONS;

    size_t own = 0;

    for (size_t i = 0; i < writer->old.count; i++)
        if (writer->old.items[i].unit == UNIT_MINUTE &&
            turn_has(store->turn, writer->old.items[i].period / 60))
            writer->old.items[own++] = writer->old.items[i];
    writer->old.count = own;
    writer->commits.items = memory_alloc(count, sizeof *writer->commits.items);
    for (int64_t at_ns = minutes.start_ns; at_ns < minutes.end_ns; at_ns += NS_PER_MINUTE)
        if (turn_has(store->turn, at_ns / NS_PER_MINUTE))
            writer->commits.items[writer->commits.count++].period = at_ns / NS_PER_SECOND;
    return writer;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        rollup_release(&writer->rows[shape]);
    notes_release(&writer->notes);
    free(writer->old.items);
    free(writer->commits.items);
    free(writer);
}

/* Joining */

static struct commit *commit_at(const struct commit_list *commits, int64_t time_ns)
{
    const enum unit unit = (enum unit)commits->items->unit;

    return commits_within(commits, unit,
                          span_round_out((struct span){time_ns, time_ns + 1}, unit_ns(unit)))
        .items;
}

static void write_flows(struct joining *joining, const struct share *shares, size_t count)
{
    struct writer *writer = joining->writer;

    if (joining->result == 0 && joining->store->ops->write_flows)
        joining->result = joining->store->ops->write_flows(
            joining->store, writer->last_version, shares, count, writer->names, joining->err);
}

/* Flows come straight from the join, and those of one call are of one interval. */
static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct joining *joining = context;
    struct writer *writer = joining->writer;

    if (joining->store->ops->write_flows) {
        write_flows(joining, shares, count);
        commit_at(&writer->commits, shares->time_ns)->rows[SHAPE_FLOWS] += count;
    }
    rollup_add_rows(&writer->rows[SHAPE_DETAILS], shares, sizeof *shares, count);
    rollup_add_rows(&joining->owners, shares, sizeof *shares, count);
}

static void add_owners(struct joining *joining)
{
    struct fact fact = fact_of_interval(NAME_NONE, 0);

    for (size_t i = 0; i < joining->owners.rows.count; i++) {
        rollup_get(&joining->owners, i, &fact);
        rollup_add(&joining->writer->rows[SHAPE_OWNERS], &fact);
        rollup_add(&joining->writer->rows[SHAPE_USERS], &fact);
    }
    rollup_clear(&joining->owners);
}

static bool wants_ends(void *context, const struct fact *mover)
{
    struct joining *joining = context;

    if (!joining->has_chosen)
        largest_choose(&joining->largest, &joining->untrimmed[SHAPE_MOVERS],
                       joining->writer->names);
    joining->has_chosen = true;
    return largest_has_ends(&joining->largest, mover);
}

static void trim_slot(struct joining *joining)
{
    add_owners(joining);
    for (enum shape shape = SHAPE_MOVERS; shape <= SHAPE_SUSPECTS; shape++)
        trim_rows(shape, &joining->untrimmed[shape], &joining->writer->rows[shape],
                  joining->writer->names);
}

static void keep_fact(void *context, enum fact_kind kind, const struct fact *fact)
{
    struct writer *writer = context;

    rollup_add(&writer->rows[fact_shape(kind)], fact);
}

static void on_fact(void *context, enum fact_kind kind, const struct fact *fact)
{
    struct joining *joining = context;
    const int64_t time_ns = fact->share.time_ns;

    if (kind == FACT_HANDSHAKE) {
        handshakes_add(&joining->handshakes[(time_ns - joining->probed.start_ns) / NS_PER_MINUTE],
                       fact);
    } else if (kind == FACT_MOVER || kind == FACT_SUSPECT) {
        if (time_floor(time_ns, joining->slot_ns) != joining->current_slot_ns)
            trim_slot(joining);
        joining->current_slot_ns = time_floor(time_ns, joining->slot_ns);
        joining->has_chosen = false;
        rollup_add(&joining->untrimmed[fact_shape(kind)], fact);
    } else {
        keep_fact(joining->writer, kind, fact);
    }
}

static void join_stretch(struct joining *joining, struct catalog *catalog, struct span stretch,
                         struct unmatched *unmatched)
{
    struct writer *writer = joining->writer;
    const struct scan scan = {
        .range = stretch,
        .wanted = WANT(FACT_KIND_COUNT) - 1,
        .scope = SCOPE_BOTH,
        .needed = shape_columns(joining->store->ops->write_flows ? SHAPE_FLOWS : SHAPE_DETAILS),
        .partial = true,
        .wants_tcp = true,
        .shares = on_shares,
        .facts = on_fact,
        .wants_ends = wants_ends,
        .context = joining,
    };
    struct error cause;

    joining->probed = span_round_out(
        span_intersect(stretch, span_widen(catalog->probed, catalog->slot_ns)), NS_PER_MINUTE);

    const size_t minutes = (size_t)(span_length(joining->probed) / NS_PER_MINUTE);

    joining->handshakes = memory_alloc(minutes, sizeof *joining->handshakes);
    for (size_t i = 0; i < minutes; i++)
        handshakes_init(&joining->handshakes[i], true);
    if (join_run(catalog, &scan, unmatched, &cause) < 0 && joining->result == 0)
        joining->result = error_set(joining->err, "%s", cause.message);
    trim_slot(joining);
    handshakes_match_far(joining->handshakes, minutes, catalog);
    for (size_t i = 0; i < minutes; i++) {
        handshakes_flush(&joining->handshakes[i],

                         (struct fact_sink){keep_fact, writer});
        handshakes_release(&joining->handshakes[i]);
    }
    free(joining->handshakes);
    notes_collect(&writer->notes, catalog, stretch);
}

int writer_join(struct writer *writer, struct store *store, struct catalog *catalog,
                struct span piece, struct unmatched *unmatched, struct error *err)
{
    struct joining joining = {writer, store, MAX_OF(catalog->slot_ns, 1), .err = err};
    struct span stretch;

    rollup_init(&joining.owners, shape_columns(SHAPE_OWNERS), 0);
    for (enum shape shape = SHAPE_MOVERS; shape <= SHAPE_SUSPECTS; shape++)
        init_rollup(&joining.untrimmed[shape], shape);
    for (; joining.result == 0 && span_length(stretch = turn_first_within(store->turn, piece));
         piece.start_ns = stretch.end_ns)
        join_stretch(&joining, catalog, stretch, unmatched);
    write_flows(&joining, NULL, 0);
    for (enum shape shape = SHAPE_MOVERS; shape <= SHAPE_SUSPECTS; shape++)
        rollup_release(&joining.untrimmed[shape]);
    rollup_release(&joining.owners);
    largest_release(&joining.largest);
    return joining.result;
}

/* Committing */

int store_write_rows(struct store *store, struct commit_list commits, struct rollup *rows,
                     const struct notes *notes, const struct names *names, struct error *err)
{
    for (enum shape shape = SHAPE_DETAILS; commits.count && shape < SHAPE_COUNT; shape++) {
        struct commit *commit = NULL;

        for (size_t i = 0; i < commits.count; i++)
            commits.items[i].rows[shape] = 0;
        if (!(commits.items->shapes & SHAPE(shape)))
            continue;
        trim_rows(shape, &rows[shape], &rows[shape], names);

        /* That is the order of SQLite's keys, near enough to insert on one page at a time. */
        rollup_sort(&rows[shape]);
        for (size_t i = 0; i < rows[shape].rows.count; i++) {
            const int64_t time_ns = rollup_time(&rows[shape], i);

            if (!commit || !span_holds(commit_span(commit), time_ns))
                commit = commit_at(&commits, time_ns);
            commit->rows[shape]++;
        }
    }
    return commits.count
               ? store->ops->write(store, &(struct store_write){commits, rows, notes, names}, err)
               : 0;
}

/* From the details, which are far fewer than the flows. */
static void sum_sites(struct writer *writer)
{
    struct fact fact = fact_of_interval(NAME_NONE, 0);

    rollup_clear(&writer->rows[SHAPE_SITES]);
    for (size_t i = 0; i < writer->rows[SHAPE_DETAILS].rows.count; i++) {
        rollup_get(&writer->rows[SHAPE_DETAILS], i, &fact);
        rollup_add(&writer->rows[SHAPE_SITES], &fact);
    }
}

int writer_commit(struct writer *writer, struct store *store, bool last, struct error *err)
{
    shape_set shapes = store->ops->shapes & unit_shapes(UNIT_MINUTE);

    if (!last) {
        shapes &= ~SHAPE(SHAPE_FLOWS);
        if (writer->rows[SHAPE_DETAILS].rows.count > UNFINISHED_ROWS_MAX)
            shapes &= ~(SHAPE(SHAPE_DETAILS) | SHAPE(SHAPE_SITES));
    }
    if (shapes & SHAPE(SHAPE_SITES))
        sum_sites(writer);
    writer->revision = MAX_OF(writer->revision + 1, time_now());
    for (struct commit *it = writer->commits.items;
         it < writer->commits.items + writer->commits.count; it++) {
        it->version = last ? writer->last_version : writer->next_version;
        it->revision = writer->revision;
        it->shapes = shapes;
    }
    writer->next_version++;

    /* Clocks are judged by the minutes before meanwhile. */
    const struct rollup handshakes = writer->rows[SHAPE_HANDSHAKES];
    const bool holds_back = !last && handshakes.rows.count > UNFINISHED_ROWS_MAX;

    if (holds_back)
        init_rollup(&writer->rows[SHAPE_HANDSHAKES], SHAPE_HANDSHAKES);

    const int result =
        store_write_rows(store, writer->commits, writer->rows, &writer->notes, writer->names, err);

    if (holds_back) {
        rollup_release(&writer->rows[SHAPE_HANDSHAKES]);
        writer->rows[SHAPE_HANDSHAKES] = handshakes;
    }
    return result;
}

uint64_t writer_flow_rows(const struct writer *writer)
{
    uint64_t rows = 0;

    for (size_t i = 0; i < writer->commits.count; i++)
        rows += writer->commits.items[i].rows[SHAPE_FLOWS];
    return rows;
}

/* Never worse than what there is */

int writer_check_links(const struct writer *writer, struct store *store,
                       const struct catalog *catalog, struct error *err)
{
    struct notes stored = {0};
    char time[TIME_TEXT_SIZE];
    int result = store->ops->read_notes(store, NOTE_COVERAGE, writer->minutes, &writer->old,
                                        writer->names, &stored, err);

    for (size_t i = 0; result == 0 && i < stored.count; i++) {
        if (note_is_of_hosts(&stored.items[i], writer->names) ||
            span_length(link_probed_span(catalog, stored.items[i].link,
                                         span_widen(writer->minutes, catalog->slot_ns))))
            continue;
        error_format(err,
                     "the store has link %s at %s and these batches do not, so that time is left "
                     "as it is: whoever writes a minute needs all its batches",
                     names_text(writer->names, stored.items[i].link) ?: "(unnamed)",
                     time_format(stored.items[i].span.start_ns, time));
        result = STORE_REFUSED;
    }
    notes_release(&stored);
    return result;
}

/* The bytes that were seen, and those of them that have an owner. */
struct known_bytes {
    uint64_t seen, owned;
};

static void add_known(void *context, struct fact *fact)
{
    struct known_bytes *known = context;

    known->seen += fact->share.volume.bytes;
    known->owned += fact->share.reason ? 0 : fact->share.volume.bytes;
}

int writer_check_owners(const struct writer *writer, struct store *store, struct error *err)
{
    const struct plan_need need = {FACT_SHARE, SHARE_COLUMN(reason), .longest_ns = NS_PER_MINUTE};
    struct fact fact = fact_of_interval(NAME_NONE, 0);
    struct known_bytes stored = {0}, joined = {0};
    struct span_set wanted = {0};
    struct plan plan = {0};
    char time[TIME_TEXT_SIZE];

    span_set_add(&wanted, writer->minutes);
    plan_add(&plan, &writer->old, &need, &wanted);

    const int result =
        store_read_plan(store, &plan,
                        (struct row_request){.columns = need.columns | SHARE_COLUMN(volume.bytes),
                                             .range = writer->minutes,
                                             .step_ns = TIME_MAX,
                                             .names = writer->names,
                                             .row = add_known,
                                             .context = &stored},
                        err);

    plan_release(&plan);
    span_set_release(&wanted);
    for (size_t i = 0; i < writer->rows[SHAPE_USERS].rows.count; i++) {
        rollup_get(&writer->rows[SHAPE_USERS], i, &fact);
        add_known(&joined, &fact);
    }
    if (result < 0 || (joined.seen >= stored.seen && joined.owned >= stored.owned))
        return result;
    error_format(err,
                 "the rollups from %s on stay as they are, for they were made before a batch was "
                 "damaged: send that batch again",
                 time_format(writer->minutes.start_ns, time));
    return STORE_REFUSED;
}
