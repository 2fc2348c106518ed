/* A feed is one source over all its runs: a link's probe or router, a host's agent, or a poller. */
#pragma once

#include "decoder/input/spans.h"
#include "proto/batch.h"

struct feed_key {
    uint32_t kind; /* enum source_kind */
    name_id name;  /* a probe's link; else the host */
    name_id point;
};

static inline struct feed_key feed_key_of(const struct batch_header *header)
{
    return (struct feed_key){
        header->kind, header->kind == SOURCE_PROBE ? header->link : header->source, header->point};
}

/* How well its batches cover time. */
struct feed {
    struct feed_key key;
    uint32_t link;       /* probes: an index into the catalog's */
    uint8_t measured_by; /* likewise: enum measured_by */
    int64_t interval_ns; /* of its latest batch */
    int64_t late_ns;     /* likewise */
    struct span known;   /* from its first batch to its last, even those that the catalog lacks */
    struct span_set covered;
    struct span_set gaps;        /* batches that should be there are missing or damaged */
    struct span_set lossy;       /* the source says that it lost frames or events */
    struct span_set doubled;     /* its mirror may show packets more than once */
    struct span_set discarded;   /* the gaps that its spool's size limit made */
    struct span_set passed_over; /* slots in which the link's other witness counts */
    bool stopped;                /* the latest batch ended a run cleanly */
};

static inline void feed_release(struct feed *feed)
{
    span_set_release(&feed->covered);
    span_set_release(&feed->gaps);
    span_set_release(&feed->lossy);
    span_set_release(&feed->doubled);
    span_set_release(&feed->discarded);
    span_set_release(&feed->passed_over);
}
