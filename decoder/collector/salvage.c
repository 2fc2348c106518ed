#include "decoder/collector/salvage.h"

#include <inttypes.h>

#include "common/memory.h"
#include "proto/text_output.h"
#include "proto/text_records.h"

struct salvage {
    struct names *names;
    FILE *out; /* NULL while only looking for damage */
    bool damaged;
    struct error *damage;
};

static void on_record(void *context, const struct text_record *record)
{
    const struct salvage *salvage = context;

    if (!salvage->out)
        return;

    json_t *line =
        record->type == RECORD_SOCKET  ? socket_record_json(&record->socket, salvage->names)
        : record->type == RECORD_USAGE ? usage_record_json(&record->usage, salvage->names)
                                       : counter_record_json(&record->counter, salvage->names);

    if (record->has_id)
        json_object_set_new(line, "id", json_sprintf(TEXT_ID_PREFIX "%016" PRIx64, record->id));
    json_dumpf(line, salvage->out, JSON_COMPACT);
    fputc('\n', salvage->out);
    json_decref(line);
}

static void on_damage(void *context, const char *message)
{
    struct salvage *salvage = context;

    if (!salvage->damaged)
        error_format(salvage->damage, "%s", message);
    salvage->damaged = true;
}

static void read_records(struct salvage *salvage, const struct mapped_file *text)
{
    FILE *in = memory_checked(fmemopen((void *)text->data, text->size, "r"));

    text_records_read(in, salvage->names, &(struct text_visitor){on_record, on_damage, salvage});
    fclose(in);
}

char *salvage_records(const struct mapped_file *text, size_t *size, struct error *damage)
{
    struct salvage salvage = {.names = names_new(), .damage = damage};
    char *sound = NULL;

    read_records(&salvage, text);
    if (salvage.damaged) {
        salvage.out = memory_stream(&sound, size);
        read_records(&salvage, text);
        fclose(salvage.out);
    }
    names_free(salvage.names);
    return sound;
}
