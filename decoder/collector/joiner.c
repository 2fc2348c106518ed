#include "decoder/collector/joiner.h"

#include <pthread.h>

#include "decoder/archive/outdated.h"
#include "decoder/archive/unmatched_index.h"
#include "decoder/collector/pending.h"

/* No job begins later in a round. The present must not wait long; without one, threads idle less.
 */
#define ROUND_NS (2 * NS_PER_SECOND)
#define BACKFILL_ROUND_NS (10 * NS_PER_SECOND)
#define EARLIER_EVERY_NS (30 * NS_PER_SECOND)

enum { EARLIER_JOBS_A_THREAD = 16 };

struct round {
    struct joiner *joiner;
    struct archive *archive;
    struct join_job *jobs;
    struct period *earlier; /* of the jobs after the recent ones */
    size_t recent_count, count;
    int64_t deadline_ns;
    atomic_size_t next;
    atomic_bool failed;
};

struct worker {
    struct round *round;
    struct store *store;
    pthread_t thread;
};

static void *work(void *context)
{
    const struct worker *worker = context;
    struct round *round = worker->round;

    for (size_t i; (i = round->next++) < round->count;) {
        struct join_job *job = &round->jobs[i];

        /* Some earlier time is joined in every round, or under overload none would ever be. */
        if (round->failed || *round->joiner->hurry ||
            (i > round->recent_count && time_monotonic() > round->deadline_ns))
            break;
        join_job_run(job, round->archive->folder, round->archive->config, worker->store);
        if (job->state == JOB_FAILED)
            round->failed = true;
    }
    return NULL;
}

/* The caller's thread is the first. The others' share falls to it if they cannot be had. */
static void run_jobs(struct round *round, struct store *store)
{
    struct joiner *joiner = round->joiner;
    struct worker workers[JOIN_THREADS_MAX] = {{round, store, 0}};
    size_t count = 1;
    struct error ignored;

    for (; count < MIN_OF(joiner->threads, round->count); count++) {
        struct store **own = &joiner->stores[count];

        if (!*own)
            *own = store_open(round->archive->folder, round->archive->config, true, &ignored);
        if (!*own)
            break;
        (*own)->turn = store->turn;
        workers[count] = (struct worker){round, *own, 0};
        if (pthread_create(&workers[count].thread, NULL, work, &workers[count]) != 0)
            break;
    }
    work(&workers[0]);
    while (--count)
        pthread_join(workers[count].thread, NULL);
}

/* The latest first, for the person on call; then the earliest, so that a back-fill moves. */
static void add_earlier_jobs(struct round *round, const struct span_set *pending, size_t most)
{
    struct span_set minutes = {0};

    for (size_t i = 0; i < pending->count; i++)
        span_set_add(&minutes, span_round_out(pending->spans[i], NS_PER_MINUTE));
    for (size_t i = 0; i < most && minutes.count; i++) {
        const struct span chosen = schedule_earlier(round->archive, &minutes, i % 2);
        const struct span written = {MAX_OF(chosen.start_ns, chosen.end_ns - WRITER_PERIOD_MAX_NS),
                                     chosen.end_ns};

        round->earlier[i].minutes = written;
        round->jobs[round->count++] =
            (struct join_job){.period = &round->earlier[i], .piece = written, .settles = chosen};
    }
    span_set_release(&minutes);
}

static int record_jobs(struct round *round, struct span_set *pending, struct joiner_status *status,
                       struct error *err)
{
    struct archive *archive = round->archive;
    const int64_t data_end_ns = round->recent_count ? archive_joinable_extent(archive).end_ns : 0;

    database_begin(archive->index);
    for (const struct join_job *job = round->jobs; job < round->jobs + round->count; job++) {
        const struct period *period = job->period;

        if (job->state == JOB_DONE) {
            span_set_remove(pending, job->settles);
            span_set_add(pending, span_intersect(job->undoes, (struct span){0, data_end_ns}));
            outdated_clear(archive, job->settles);
            unmatched_index_write(
                archive,
                span_hull(job->settles, (struct span){period->minutes.start_ns, job->piece.end_ns}),
                &period->unmatched);
            status->flows += job->flows;
            status->joined_ns += span_length(job->piece);
        } else if (job->period->joined_until_ns) {
            span_set_add(pending, (struct span){period->minutes.start_ns, job->piece.end_ns});
        }
        schedule_note(&round->joiner->schedule, job, time_now());
    }
    archive_write_times(archive, TIME_PENDING, pending);
    return database_commit(archive->index, err);
}

static int report_failure(const struct round *round, struct error *err)
{
    for (const struct join_job *job = round->jobs; job < round->jobs + round->count; job++) {
        if (job->state == JOB_FAILED) {
            *err = job->err;
            return -1;
        }
    }
    return 0;
}

static int run_round(struct round *round, struct store *store, size_t earlier_max,
                     struct joiner_status *status, struct error *err)
{
    struct archive *archive = round->archive;
    const struct present present = present_read(archive, time_now());
    struct span_set pending = {0}, earlier = {0};

    pending_read(archive, &pending);
    span_set_add_all(&earlier, &pending);
    round->count = round->recent_count =
        schedule_recent(&round->joiner->schedule, present, &earlier, round->jobs);
    span_set_add_all(&pending, &earlier);
    add_earlier_jobs(round, &earlier, earlier_max);
    status->pending_ns = span_set_overlap(&pending, ALL_TIME);
    round->deadline_ns =
        time_monotonic() + (present.sent_until_ns < TIME_MAX ? ROUND_NS : BACKFILL_ROUND_NS);

    int result = database_check(archive->index, err);

    if (result == 0) {
        run_jobs(round, store);
        result = record_jobs(round, &pending, status, err) < 0 ? -1 : report_failure(round, err);
    }
    if (result == 0)
        status->pending_ns = span_set_overlap(&pending, ALL_TIME);
    span_set_keep(&earlier, &pending);
    result = result < 0 ? -1 : earlier.count > 0;
    span_set_release(&pending);
    span_set_release(&earlier);
    return result;
}

int joiner_run(struct joiner *joiner, struct archive *archive, struct store *store,
               bool filing_is_behind, struct joiner_status *status, struct error *err)
{
    const size_t earlier_max = EARLIER_JOBS_A_THREAD * joiner->threads;
    const bool joins_earlier = !filing_is_behind || time_monotonic() >= joiner->next_earlier_ns;
    struct round round = {
        .joiner = joiner,
        .archive = archive,
        .jobs = memory_alloc(COUNT_OF(joiner->schedule.recent) + earlier_max, sizeof *round.jobs),
        .earlier = memory_alloc(earlier_max, sizeof *round.earlier),
    };
    int result = joiner->store_checked ? 0 : pending_add_unwritten(archive, store, err);

    if (result == 0)
        result = run_round(&round, store, joins_earlier ? earlier_max : 0, status, err);
    if (joins_earlier)
        joiner->next_earlier_ns = time_monotonic() + EARLIER_EVERY_NS;
    for (size_t i = 0; i < earlier_max; i++)
        period_reset(&round.earlier[i]);
    free(round.jobs);
    free(round.earlier);
    joiner->store_checked = true;
    if (result < 0)
        joiner_reset(joiner);
    return result;
}

void joiner_reset(struct joiner *joiner)
{
    schedule_reset(&joiner->schedule);
    for (size_t i = 0; i < COUNT_OF(joiner->stores); i++) {
        store_close(joiner->stores[i]);
        joiner->stores[i] = NULL;
    }
    joiner->store_checked = false;
}
