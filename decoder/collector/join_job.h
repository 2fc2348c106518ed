/* One join of stored batches into the store. Jobs share nothing, so any thread may run one. */
#pragma once

#include "decoder/archive/archive.h"
#include "decoder/store/writer.h"

/* Whole minutes that are being joined, maybe piece by piece. Starts zeroed but for `minutes`. */
struct period {
    struct span minutes;
    int64_t joined_until_ns;
    int64_t cost_ns; /* of CPU, so far */
    struct names *names;
    struct writer *writer; /* NULL before the first piece, and after the last */
    struct unmatched unmatched;
};

/* Makes it as it started. */
void period_reset(struct period *period);

struct join_job {
    struct period *period;
    struct span piece;   /* the next of it */
    struct span settles; /* the time that no longer waits afterwards */
    struct span undoes;  /* what the store may have had, and lacks afterwards: it waits again */

    /* The outcome */
    enum { JOB_NOT_RUN, JOB_DONE, JOB_FAILED } state;
    uint64_t flows;
    struct error err;
};

void join_job_run(struct join_job *job, const char *folder, const struct config *config,
                  struct store *store);
