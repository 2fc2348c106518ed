/*
 * One question's view of a collector's data folder. It works in any thread or process, whether or
 * not the collector runs, and keeps the files that it reads from being merged away.
 */
#pragma once

#include "decoder/facts/mask.h"

struct view_request {
    const char *folder;
    const struct config *config;
    struct names *names;
    struct warnings *warnings;
    struct span range;
    const struct viewer *viewer; /* NULL sees all */

    /* Time that the collector has yet to join is joined now, instead of being warned of. */
    bool up_to_the_minute;

    /* A question that needs more stored batches than this is refused at once; 0: no limit. */
    uint64_t batch_bytes_max;
    struct cancellation cancellation;
};

struct view;

/* Whether that is a collector's data folder. */
bool view_recognise(const char *folder);

/* The one that the folder's collector last started with. The path is NULL without one; free it. */
char *view_config_path(const char *folder);
struct config *view_load_config(const char *folder, struct error *err);

/* It borrows what the request points to. */
struct view *view_open(const struct view_request *request, struct error *err);
void view_close(struct view *view);

/* From the rollups where they can answer, and from the batches where not; masked for the viewer. */
const struct traffic *view_traffic(struct view *view, struct error *err);

/* The batches themselves. The view owns the catalog until the next call. */
struct catalog *view_catalog(struct view *view, struct span range, struct error *err);

/* The same batches, for a catalog that has other inputs too. Close the view after the catalog. */
int view_add_to_catalog(struct view *view, struct catalog *catalog, struct span range,
                        struct error *err);

/* From the first probe batch that the collector has, or has rollups of, to the last. */
struct span view_extent(const struct view *view);

/* What the ends of a range should be multiples of, to cut no probe's interval; 0 if unknown. */
int64_t view_probe_interval_ns(struct view *view);

/* Where the stretch of time that waits to be joined around that moment begins; else the moment. */
int64_t view_pending_since(const struct view *view, int64_t time_ns);

bool view_batches_have_expired(const struct view *view, struct span range);

/* Whether a join of that time takes more than an answer should, where there is another way. */
bool view_batches_are_costly(struct view *view, struct span range);

/* Whether the last failure was the refusal of too costly a question. */
bool view_refused(const struct view *view);
