#include "decoder/collector/filing.h"

#include <stdlib.h>

#include "decoder/archive/arrivals.h"
#include "decoder/archive/new_files.h"
#include "decoder/archive/record_ids.h"
#include "decoder/collector/copies.h"
#include "decoder/collector/forward.h"
#include "decoder/input/host_time.h"
#include "decoder/input/record_batches.h"

enum { HELD_BYTES_MAX = 64 << 20 };

struct filing {
    struct archive *archive;
    struct names *names;
    struct batch_reader *scanner; /* of inputs; apart, as copies are verified in mid-scan */
    struct batch_reader *reader;
    struct arrivals arrivals;
    struct span_set pending;
    struct agent_addresses agent_addresses; /* of text records */
    struct map added; /* the identities of batches that this filing has stored */
    struct new_files files;
    int64_t arrived_ns;
    struct copies copies;
    struct forward forward;
    struct filing_counts counts;
    int result;
    struct error *err;

    /* The current input */
    bool verified, damaged;
    struct error *damage;
    struct archived_file *adopted;

    /* The current frame and batch */
    struct archived_file *file; /* NULL until the frame has been copied */
    uint64_t batch_key;
    struct span socket_span, counted_span;
};

struct filing *filing_begin(struct archive *archive, const struct argument_list *forwards,
                            struct error *err)
{
    struct filing *filing = memory_alloc(1, sizeof *filing);

    filing->archive = archive;
    filing->names = names_new();
    filing->scanner = batch_reader_new(filing->names);
    filing->reader = batch_reader_new(filing->names);
    filing->added = SET_OF(struct batch_identity);
    filing->forward.folders = forwards;
    filing->err = err;
    agent_addresses_init(&filing->agent_addresses);
    copies_init(&filing->copies);
    database_begin(archive->index);
    archive_read_times(archive, TIME_PENDING, &filing->pending);
    filing->arrivals = arrivals_begin(archive, filing->names, &filing->pending);
    filing->arrived_ns = filing->arrivals.now_ns;
    return filing;
}

struct batch_reader *filing_reader(const struct filing *filing)
{
    return filing->reader;
}

/* Storing a batch */

static void on_record(void *context, const struct text_record *record)
{
    struct filing *filing = context;

    if (record_ids_note(filing->archive, record, filing->batch_key, filing->arrivals.now_ns) &&
        record->type == RECORD_SOCKET) {
        const struct socket_record *socket = &record->socket;

        /* The index refuses claims on the future, which an open socket reaches into. */
        agent_addresses_add(
            &filing->agent_addresses, &socket->local, socket->host,
            span_of_record(socket->start_ns, MIN_OF(socket->end_ns, filing->arrivals.now_ns)));
        filing->socket_span = span_hull(filing->socket_span, record_span(record));
        if (socket_has_count(socket))
            filing->counted_span = span_hull(filing->counted_span, record_span(record));
    }
}

/* `loaded` may be NULL unless batch_has_records. */
static void store(struct filing *filing, const struct input_batch *batch,
                  const struct loaded_batch *loaded)
{
    const struct batch_identity identity = batch_identity_of(batch->header);

    /* A frame that another program packed holds several batches, and is copied for the first. */
    if (!filing->file) {
        filing->file = new_files_add(&filing->files, batch->frame, batch->place.size);
        filing->counts.bytes_stored += batch->place.size;
    }
    filing->counts.batches_stored++;
    map_add(&filing->added, &identity);
    arrivals_note_batch(&filing->arrivals, batch->header, batch->counts, loaded, filing->file);
    if (!loaded)
        return;
    filing->batch_key = batch_key(batch->header);
    filing->socket_span = filing->counted_span = (struct span){0};
    batch_visit_records(filing->reader, loaded, on_record, filing);
    arrivals_note_count(&filing->arrivals, filing->counted_span);
    if (span_length(filing->socket_span))
        arrivals_note_sockets(&filing->arrivals, filing->socket_span, filing->file);
}

/* Not forwarded: the others had it when it first came. */
static void store_again(void *context, const struct input_batch *batch,
                        const struct loaded_batch *loaded)
{
    struct filing *filing = context;

    if (batch->first_in_frame)
        filing->file = NULL;
    filing->counts.batches_repeated--;
    store(filing, batch, loaded);
}

static void write_held(struct filing *filing)
{
    if (filing->result == 0)
        filing->result = copies_verify(&filing->copies, filing->archive, filing->reader,
                                       &filing->pending, store_again, filing, filing->err);
    if (filing->result == 0)
        filing->result =
            new_files_write(&filing->files, filing->archive, filing->arrived_ns, filing->err);
}

void filing_set_arrival(struct filing *filing, int64_t arrived_ns)
{
    write_held(filing);
    filing->arrived_ns = arrived_ns;
}

/* Reading an input */

static void on_damage(void *context, const char *message)
{
    struct filing *filing = context;

    if (!filing->damaged)
        error_format(filing->damage, "%s", message);
    filing->damaged = true;
}

static bool admit(struct filing *filing, const struct batch_header *header)
{
    return header->kind == SOURCE_RECORDS
               ? record_ids_admit_batch(filing->archive, header, filing->arrivals.now_ns)
               : arrivals_admit(&filing->arrivals, header);
}

static void on_batch(void *context, const struct input_batch *batch)
{
    struct filing *filing = context;
    const struct batch_identity identity = batch_identity_of(batch->header);
    const struct loaded_batch *loaded = NULL;
    struct error cause;

    if (batch->first_in_frame && filing->files.size + filing->copies.size >= HELD_BYTES_MAX)
        write_held(filing);
    if (batch->first_in_frame)
        filing->file = filing->adopted;
    if (filing->result < 0)
        return;
    if ((!filing->verified || batch_has_records(batch->header, batch->counts)) &&
        !(loaded = batch_reader_load(filing->reader, batch->frame, batch->place, &cause))) {
        on_damage(filing, cause.message);
    } else if (admit(filing, batch->header) || filing->adopted) {
        if (!filing->file)
            filing->result =
                forward_add_frame(&filing->forward, batch->frame, batch->place.size, filing->err);
        store(filing, batch, loaded);
    } else {
        filing->counts.batches_repeated++;
        if (!map_find(&filing->added, &identity))
            copies_add(&filing->copies, batch);
    }
}

static int read_input(struct filing *filing, struct input *input, bool verified,
                      struct archived_file *adopted, struct error *damage)
{
    filing->verified = verified;
    filing->adopted = adopted;
    filing->damaged = false;
    filing->damage = damage;
    input->config = filing->archive->config;
    input_read(input, filing->scanner, &(struct input_visitor){on_batch, on_damage, NULL, filing});
    return filing->damaged ? -1 : 0;
}

int filing_add(struct filing *filing, struct input *input, struct error *damage)
{
    const uint64_t before = filing->counts.batches_stored + filing->counts.batches_repeated;

    if (read_input(filing, input, input->kind == INPUT_RECORDS, NULL, damage) < 0)
        return -1;
    if (input->kind == INPUT_RECORDS && filing->result == 0 &&
        filing->counts.batches_stored + filing->counts.batches_repeated == before)
        return error_set(damage, "it holds no record");
    return 0;
}

void filing_add_upload(struct filing *filing, struct bytes batches)
{
    struct input input = input_of_batches("", batches);
    struct error impossible;

    read_input(filing, &input, true, NULL, &impossible);
}

int filing_adopt(struct filing *filing, struct input *input, struct archived_file *file,
                 struct error *damage)
{
    const int result = read_input(filing, input, true, file, damage);

    if (span_length(file->span))
        archive_list_file(filing->archive, file);
    return result;
}

int filing_commit(struct filing *filing, struct filing_counts *counts)
{
    struct archive *archive = filing->archive;
    struct error cause;

    if (forward_finish(&filing->forward, filing->result < 0 ? &cause : filing->err) < 0)
        filing->result = -1;
    write_held(filing);
    arrivals_note_claims(&filing->arrivals, &filing->agent_addresses);
    archive_write_times(archive, TIME_PENDING, &filing->pending);

    const int result = archive_commit_files(archive, filing->result, filing->err);
    *counts = filing->counts;
    arrivals_end(&filing->arrivals);
    span_set_release(&filing->pending);
    agent_addresses_release(&filing->agent_addresses);
    map_release(&filing->added);
    new_files_release(&filing->files);
    copies_release(&filing->copies);
    batch_reader_free(filing->scanner);
    batch_reader_free(filing->reader);
    names_free(filing->names);
    free(filing);
    return result;
}
