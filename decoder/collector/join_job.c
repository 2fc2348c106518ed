#include "decoder/collector/join_job.h"

#include "common/log.h"

/* Beside 0, -1 and STORE_REFUSED. */
enum { JOIN_MINUTES_APART = 1 };

struct run {
    struct join_job *job;
    struct archive archive;
    struct store *store;
};

void period_reset(struct period *period)
{
    writer_free(period->writer);
    names_free(period->names);
    map_release(&period->unmatched.hashes);
    *period = (struct period){.minutes = period->minutes};
}

static uint64_t count_flows(const struct catalog *catalog, struct span piece, struct turn turn)
{
    uint64_t flows = 0;

    for (size_t i = 0; i < catalog->batch_count; i++) {
        const int64_t start_ns = batch_interval_start_ns(&catalog->batches[i].header);

        if (span_holds(piece, start_ns) && turn_has(turn, start_ns / NS_PER_MINUTE))
            flows += catalog->batches[i].counts.flows;
    }
    return flows;
}

/*
 * Damage must not make what the store has worse, nor cast doubt on an hour for one batch's sake. So
 * each minute near it is judged alone.
 */
static int judge_damage(const struct run *run, const struct period *period, struct span piece,
                        const struct warnings *warnings)
{
    if (!warnings->of_kind[WARNING_DAMAGED_INPUT])
        return 0;
    if (span_length(piece) > NS_PER_MINUTE && span_length(piece) <= NS_PER_HOUR)
        return JOIN_MINUTES_APART;
    for (size_t i = 0; i < warnings->count; i++)
        if (warnings->items[i].kind == WARNING_DAMAGED_INPUT)
            log_warning("%s", warnings->items[i].message);
    if (span_length(piece) < span_length(period->minutes))
        return 0;
    return writer_check_owners(period->writer, run->store, &run->job->err);
}

static int join_catalog(const struct run *run, struct period *period, struct span piece,
                        struct catalog *catalog, struct unmatched *unmatched)
{
    struct error *err = &run->job->err;
    int result = 0;

    /* Another writer may have had batches of a link that this one lacks. */
    if (run->store->ops->is_shared && span_length(piece) == span_length(period->minutes))
        result = writer_check_links(period->writer, run->store, catalog, err);
    if (result == STORE_REFUSED) {
        log_warning("%s; several collectors need --turn and --forward", err->message);
        return 0;
    }
    if (result == 0)
        result = writer_join(period->writer, run->store, catalog, piece, unmatched, err);
    if (result == 0)
        result = judge_damage(run, period, piece, catalog->warnings);
    if (result == 0)
        result =
            writer_commit(period->writer, run->store, piece.end_ns == period->minutes.end_ns, err);
    if (result == 0)
        run->job->flows += count_flows(catalog, piece, run->store->turn);
    return result;
}

static int join_piece(struct run *run, struct period *period, struct span piece,
                      struct unmatched *unmatched)
{
    struct error *err = &run->job->err;
    struct warnings warnings = {0};

    if (!period->writer) {
        period->names = names_new();
        period->writer = writer_new(run->store, period->minutes, period->names, err);
    }

    struct catalog *catalog =
        period->writer ? archive_catalog(&run->archive, piece, false, period->names, &warnings, err)
                       : NULL;
    const int result = catalog ? join_catalog(run, period, piece, catalog, unmatched) : -1;

    catalog_free(catalog);
    warnings_release(&warnings);

    /* Trying again would not help; the time comes up again if its batches do. */
    if (result == STORE_REFUSED)
        log_warning("%s", err->message);
    return result == STORE_REFUSED ? 0 : result;
}

static int join_minutes_apart(struct run *run, struct period *whole)
{
    int result = 0;

    for (int64_t at_ns = whole->minutes.start_ns; result == 0 && at_ns < whole->minutes.end_ns;
         at_ns += NS_PER_MINUTE) {
        struct period minute = {.minutes = {at_ns, at_ns + NS_PER_MINUTE}};

        result = join_piece(run, &minute, minute.minutes, &whole->unmatched);
        period_reset(&minute);
    }
    return result;
}

void join_job_run(struct join_job *job, const char *folder, const struct config *config,
                  struct store *store)
{
    const int64_t began_ns = time_read_clock(CLOCK_THREAD_CPUTIME_ID);
    struct period *period = job->period;
    struct run run = {.job = job, .store = store};
    int result = archive_open(&run.archive, folder, config, false, &job->err);

    if (!period->joined_until_ns)
        period->unmatched = UNMATCHED_NONE;
    if (result == 0 && span_length(turn_first_within(store->turn, period->minutes)))
        result = join_piece(&run, period, job->piece, &period->unmatched);
    if (result == JOIN_MINUTES_APART)
        result = join_minutes_apart(&run, period);
    archive_close(&run.archive);

    job->state = result < 0 ? JOB_FAILED : JOB_DONE;
    period->joined_until_ns = job->piece.end_ns;
    period->cost_ns += time_read_clock(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    if (job->piece.end_ns == period->minutes.end_ns) {
        writer_free(period->writer);
        names_free(period->names);
        period->writer = NULL;
        period->names = NULL;
    }
}
