/*
 * Flows meet their owners. The join walks through time one slot at a time, a slot being the probes'
 * interval. It holds the socket records of that slot and its margins, and one batch of flows, so
 * its memory does not follow the length of the input.
 */
#pragma once

#include "decoder/facts/share.h"
#include "decoder/input/catalog.h"

enum join_scope {
    JOIN_COUNTED_ONCE, /* only the shares that count */
    JOIN_EACH_LINK,    /* all that crossed each link; `counted` means nothing */
    JOIN_BOTH,         /* all that crossed each link, with `counted` set on those that count */
};

struct join_request {
    struct span range; /* of the intervals' starts */
    enum join_scope scope;
    bool partial; /* one of several ranges, which may well have no data */
    bool quiet;   /* a second pass, over time that has been warned of */
    void (*shares)(void *context, const struct share *shares, size_t count);

    /* The rest may be NULL. */
    bool (*wants_link)(void *context, name_id link);

    /* Each sound probe batch in range, before its shares and tallies. */
    void (*batch)(void *context, const struct batch_header *header);

    /* Frames of the last batch that are nobody's share: local, not IP, malformed or duplicate. */
    void (*tally)(void *context, const struct tally *tally);
    void *context;
};

static inline bool join_wants_link(const struct join_request *request, name_id link)
{
    return !request->wants_link || request->wants_link(request->context, link);
}

static inline bool join_wants_batch(const struct join_request *request,
                                    const struct stored_batch *batch)
{
    return batch->header.kind == SOURCE_PROBE &&
           span_holds(request->range, batch_interval_start_ns(&batch->header)) &&
           join_wants_link(request, batch->header.link);
}

/* Shares come in the order of their slots. Adds to the catalog's warnings. */
int join_run(struct catalog *catalog, const struct join_request *request, struct error *err);

/* The time that probes covered in the intervals that start within range: on a link, or all wanted.
 */
struct span link_covered_span(const struct catalog *catalog, name_id link, struct span range);
struct span join_covered_span(const struct catalog *catalog, const struct join_request *request);
