/*
 * What one receiver has been told, or is yet to be. It is saved in the data folder at each change,
 * so that a restart neither repeats a message nor forgets one.
 */
#pragma once

#include <jansson.h>

#include "decoder/input/spans.h"

enum incident_kind { INCIDENT_FULL_LINK, INCIDENT_SILENT_SOURCE, INCIDENT_TEST };
enum told { TOLD_NOTHING, TOLD_START, TOLD_END };

struct incident {
    enum incident_kind kind;
    json_t *subject;  /* which link and direction, or which source; all values are strings */
    struct span span; /* while the link was full; from a source's last batch to its next */
    bool is_over;
    bool is_muted;       /* another link's message has said that their bundle is full */
    bool told_of_bundle; /* its own has */
    enum told told;
    json_t *labels; /* Alertmanager's, which must stay as they were first sent; may be NULL */

    /* The latest, and not saved */
    json_t *episode; /* as `why` gives it; may be NULL */
    json_t *doubt;   /* why that may be incomplete; may be NULL */
    int64_t found_ns, explained_ns;
    int64_t held_until_ns; /* its end is not told before */
};

struct incidents {
    struct incident *items;
    size_t count, capacity;
    bool has_changed;
};

/* Takes `subject` over. May move the others. */
struct incident *incidents_add(struct incidents *incidents, enum incident_kind kind,
                               json_t *subject, struct span span);
void incidents_remove(struct incidents *incidents, size_t index);
void incidents_release(struct incidents *incidents);

/* A missing file is an empty list. */
int incidents_load(struct incidents *incidents, const char *folder, const char *receiver,
                   struct error *err);
int incidents_save(struct incidents *incidents, const char *folder, const char *receiver,
                   struct error *err);

/* "" if it has no such string. */
static inline const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline bool bundle_is_full(const json_t *episode)
{
    return json_is_true(json_object_get(json_object_get(episode, "bundle"), "full"));
}
