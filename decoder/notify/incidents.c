#include "decoder/notify/incidents.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/files.h"
#include "common/hash.h"

#define FOLDER "%s/.notified"

struct incident *incidents_add(struct incidents *incidents, enum incident_kind kind,
                               json_t *subject, struct span span)
{
    incidents->items = memory_reserve(incidents->items, &incidents->capacity, incidents->count + 1,
                                      sizeof *incidents->items);
    incidents->items[incidents->count] =
        (struct incident){.kind = kind, .subject = subject, .span = span, .found_ns = time_now()};
    return &incidents->items[incidents->count++];
}

void incidents_remove(struct incidents *incidents, size_t index)
{
    struct incident *it = &incidents->items[index];

    json_decref(it->subject);
    json_decref(it->labels);
    json_decref(it->episode);
    json_decref(it->doubt);
    memmove(it, it + 1, (--incidents->count - index) * sizeof *it);
    incidents->has_changed = true;
}

void incidents_release(struct incidents *incidents)
{
    while (incidents->count)
        incidents_remove(incidents, incidents->count - 1);
    free(incidents->items);
    *incidents = (struct incidents){0};
}

/* A section's name may hold any character. */
static char *file_name(const char *receiver)
{
    return memory_printf("%016" PRIx64 ".json", hash_bytes(receiver, strlen(receiver), 0));
}

static bool restore(struct incidents *incidents, json_t *saved)
{
    json_int_t start_ns, end_ns;
    int kind, is_over, is_muted, of_bundle, told;
    json_t *subject, *labels = NULL;

    if (json_unpack(saved, "{si so sI sI sb sb sb si s?o}", "kind", &kind, "subject", &subject,
                    "start_ns", &start_ns, "end_ns", &end_ns, "over", &is_over, "muted", &is_muted,
                    "of_bundle", &of_bundle, "told", &told, "labels", &labels) < 0 ||
        (unsigned)kind > INCIDENT_SILENT_SOURCE || (unsigned)told > TOLD_END ||
        !json_is_object(subject) || !span_holds(ALL_TIME, start_ns) ||
        !span_holds(ALL_TIME, end_ns))
        return false;

    struct incident *it =
        incidents_add(incidents, kind, json_incref(subject), (struct span){start_ns, end_ns});

    it->is_over = is_over;
    it->is_muted = is_muted;
    it->told_of_bundle = of_bundle;
    it->told = told;
    it->labels = json_is_object(labels) ? json_incref(labels) : NULL;
    return true;
}

int incidents_load(struct incidents *incidents, const char *folder, const char *receiver,
                   struct error *err)
{
    char *name = file_name(receiver), *path = memory_printf(FOLDER "/%s", folder, name);
    struct file_content file;
    int result = file_read(path, &file, err);

    if (result == 0) {
        json_t *root = json_loadb(file.data, file.size, 0, NULL);
        const json_t *list = json_object_get(root, "incidents");
        bool sound = json_is_array(list);

        for (size_t i = 0; i < json_array_size(list); i++)
            sound &= restore(incidents, json_array_get(list, i));
        result = sound ? 0 : error_set(err, "%s is damaged", path);
        json_decref(root);
        file_content_release(&file);
    } else if (errno == ENOENT) {
        result = 0;
    }
    free(path);
    free(name);
    return result;
}

int incidents_save(struct incidents *incidents, const char *folder, const char *receiver,
                   struct error *err)
{
    json_t *list = json_array(), *root = json_pack("{so}", "incidents", list);

    for (size_t i = 0; i < incidents->count; i++) {
        const struct incident *it = &incidents->items[i];

        json_array_append_new(
            list,
            json_pack("{si sO sI sI sb sb sb si sO?}", "kind", it->kind, "subject", it->subject,
                      "start_ns", (json_int_t)it->span.start_ns, "end_ns",
                      (json_int_t)it->span.end_ns, "over", it->is_over, "muted", it->is_muted,
                      "of_bundle", it->told_of_bundle, "told", it->told, "labels", it->labels));
    }

    char *text = memory_checked(json_dumps(root, JSON_COMPACT));
    char *name = file_name(receiver), *path = memory_printf(FOLDER, folder);
    const int result = file_publish(path, name, text, strlen(text), true, err);

    incidents->has_changed = result < 0;
    free(path);
    free(name);
    free(text);
    json_decref(root);
    return result;
}
