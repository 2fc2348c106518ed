#include "agent/journal.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "agent/health.h"
#include "common/memory.h"

_Static_assert((int)SIDE_CLIENT == ROLE_CLIENT && (int)SIDE_SERVER == ROLE_SERVER,
               "a side is stored as a role");

struct row {
    struct tuple tuple; /* with the next two, the key: sorted as bytes */
    uint64_t socket, owner;
    struct activity activity;
};

struct rows {
    struct row *items;
    size_t count, capacity;
};

struct journal {
    struct rows uses;  /* of tuples */
    struct rows reads; /* from datagram sockets, whose tuples the reader's hook cannot see */
    size_t rows_max;
    size_t added; /* since duplicates were last merged */
    uint64_t lost;
    bool has_stalls;
    uint32_t held[QUOTAS]; /* rows, by their quota */
};

struct journal *journal_new(size_t rows_max)
{
    struct journal *journal = memory_alloc(1, sizeof *journal);

    journal->rows_max = rows_max;
    return journal;
}

static void rows_clear(struct rows *rows)
{
    free(rows->items);
    *rows = (struct rows){0};
}

void journal_free(struct journal *journal)
{
    if (!journal)
        return;
    rows_clear(&journal->uses);
    rows_clear(&journal->reads);
    free(journal);
}

uint64_t journal_lost(const struct journal *journal)
{
    return journal->lost;
}

static void rows_add(struct rows *rows, const struct row *row)
{
    rows->items = memory_reserve(rows->items, &rows->capacity, rows->count + 1, sizeof *row);
    rows->items[rows->count++] = *row;
}

static int compare_rows(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct row, activity));
}

static void activity_merge(struct activity *sum, const struct activity *part)
{
    sum->first_ns = MIN_OF(sum->first_ns, part->first_ns);
    sum->last_ns = MAX_OF(sum->last_ns, part->last_ns);
    sum->sent += part->sent;
    sum->received += part->received;
    health_merge(&sum->health, &part->health);
    sum->evidence = MAX_OF(sum->evidence, part->evidence);
    if (!sum->side)
        sum->side = part->side;
}

/* Sorts the rows, and leaves one for each key. */
static void rows_merge(struct rows *rows)
{
    size_t kept = 0;

    if (!rows->count)
        return;
    qsort(rows->items, rows->count, sizeof *rows->items, compare_rows);
    for (size_t i = 1; i < rows->count; i++) {
        if (compare_rows(&rows->items[kept], &rows->items[i]) == 0)
            activity_merge(&rows->items[kept].activity, &rows->items[i].activity);
        else
            rows->items[++kept] = rows->items[i];
    }
    rows->count = kept + 1;
}

static bool has_room(const struct journal *journal, const struct row *row)
{
    return quota_has_room(journal->held[row->activity.quota],
                          journal->uses.count + journal->reads.count, journal->rows_max);
}

static void merge_duplicates(struct journal *journal)
{
    struct rows *const lists[] = {&journal->uses, &journal->reads};

    memset(journal->held, 0, sizeof journal->held);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        rows_merge(lists[i]);
        for (size_t k = 0; k < lists[i]->count; k++)
            journal->held[lists[i]->items[k].activity.quota]++;
    }
    journal->added = 0;
}

void journal_add(struct journal *journal, const struct activity_key *key,
                 const struct activity *activity)
{
    struct row row = {key->tuple, key->socket, key->owner.id, *activity};
    const struct tuple unknown = {0};

    row.tuple.echo_id = 0;

    /* A busy socket comes again with each drain. Merging is slow, so it must be worth it. */
    if (!has_room(journal, &row) && journal->added > journal->rows_max / 32)
        merge_duplicates(journal);
    if (!has_room(journal, &row)) {
        journal->lost++;
        return;
    }
    rows_add(memcmp(&row.tuple, &unknown, sizeof unknown) ? &journal->uses : &journal->reads, &row);
    journal->added++;
    journal->has_stalls |= activity->health.stall != STALL_NONE;
    journal->held[row.activity.quota]++;
}

/* The rows of merged `reads` that are from this socket. */
static const struct row *find_readers(const struct rows *reads, uint64_t socket, size_t *count)
{
    const struct row first = {.socket = socket};
    size_t low = 0, high = reads->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (compare_rows(&reads->items[middle], &first) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (*count = 0; low + *count < reads->count && reads->items[low + *count].socket == socket;)
        ++*count;
    return *count ? &reads->items[low] : NULL;
}

/* Moves what arrived in one row to the socket's readers, in proportion to what each read. */
static void share_arrivals(struct journal *journal, size_t index)
{
    struct row arrival = journal->uses.items[index];
    size_t count;
    const struct row *readers = find_readers(&journal->reads, arrival.socket, &count);
    uint64_t left = arrival.activity.received, weight_left = 0;

    for (size_t i = 0; i < count; i++)
        weight_left += readers[i].activity.received;
    if (!left || !weight_left || (count == 1 && readers->owner == arrival.owner))
        return;
    if (journal->uses.count + count > 2 * journal->rows_max) {
        journal->lost++;
        return;
    }
    journal->uses.items[index].activity.received = 0;
    arrival.activity.sent = 0;
    arrival.activity.evidence = EVIDENCE_MOVER;
    for (size_t i = 0; i < count && weight_left; i++) {
        const uint64_t weight = readers[i].activity.received;

        arrival.owner = readers[i].owner;
        arrival.activity.received = (uint64_t)((__uint128_t)left * weight / weight_left);
        left -= arrival.activity.received;
        weight_left -= weight;
        rows_add(&journal->uses, &arrival);
    }
}

/* Moving payload beats any other evidence, but for the RPCs that the kernel moved it for. */
static unsigned standing(const struct row *row)
{
    if (row->activity.evidence == EVIDENCE_RPC)
        return EVIDENCE_RPC + 1;
    return row->activity.sent || row->activity.received ? EVIDENCE_RPC : row->activity.evidence;
}

/*
 * Of one tuple's rows, those with the best standing stay. The rest were guesses, such as the
 * listener for a handshake; their time goes to the earliest that stays. Returns how many do.
 */
static size_t drop_guesses(struct row *rows, size_t count)
{
    struct row *heir = rows;
    size_t kept = 0;

    for (struct row *row = rows; row < rows + count; row++)
        if (standing(row) > standing(heir) ||
            (standing(row) == standing(heir) && row->activity.first_ns < heir->activity.first_ns))
            heir = row;

    const unsigned best = standing(heir);

    for (struct row *row = rows; row < rows + count; row++) {
        if (standing(row) == best)
            continue;
        row->activity.sent = row->activity.received = 0;
        activity_merge(&heir->activity, &row->activity);
    }
    for (size_t i = 0; i < count; i++)
        if (standing(&rows[i]) == best)
            rows[kept++] = rows[i];
    return kept;
}

static size_t tuple_end(const struct rows *rows, size_t first)
{
    size_t next = first + 1;

    while (next < rows->count &&
           !memcmp(&rows->items[next].tuple, &rows->items[first].tuple, sizeof(struct tuple)))
        next++;
    return next;
}

void journal_extend_stalls(struct journal *journal, int64_t start_ns, int64_t end_ns,
                           stall_visitor *visit, void *context)
{
    struct rows *uses = &journal->uses;

    if (!journal->has_stalls)
        return;
    rows_merge(uses);
    for (size_t first = 0, next; first < uses->count; first = next) {
        struct row *latest = &uses->items[first];

        next = tuple_end(uses, first);
        for (struct row *row = latest; row < uses->items + next; row++)
            if (row->activity.health.looked_ns > latest->activity.health.looked_ns)
                latest = row;
        if (!health_extend_stall(&latest->activity, (uint64_t)start_ns, (uint64_t)end_ns))
            continue;

        /* No call completes on a stalled NFS connection, so it stays its last caller's. */
        struct activity goes_on = health_stall_from(&latest->activity, (uint64_t)end_ns);
        const struct row *owner = latest;

        for (const struct row *row = &uses->items[first]; row < uses->items + next; row++)
            if (row->activity.evidence == EVIDENCE_RPC &&
                (owner == latest || row->activity.last_ns > owner->activity.last_ns))
                owner = row;
        goes_on.evidence = owner->activity.evidence;
        visit(context, &(struct activity_key){.tuple = owner->tuple, .owner.id = owner->owner},
              &goes_on);
    }
}

static struct socket_record record_of(const struct row *row)
{
    struct socket_record record = {
        .start_ns = (int64_t)row->activity.first_ns,
        .end_ns = (int64_t)MAX_OF(row->activity.first_ns, row->activity.last_ns),
        .sent = row->activity.sent,
        .received = row->activity.received,
        .local_port = row->tuple.local_port,
        .remote_port = row->tuple.remote_port,
        .proto = (uint8_t)row->tuple.proto,
        .role = (uint8_t)row->activity.side,
        .flags = SOCKET_HAS_SENT | SOCKET_HAS_RECEIVED,
    };

    if (row->activity.evidence == EVIDENCE_RPC)
        record.flags |= SOCKET_NFS;
    if (record.proto == IPPROTO_TCP)
        health_describe(&row->activity.health, &record);
    memcpy(&record.local, row->tuple.local, sizeof record.local);
    memcpy(&record.remote, row->tuple.remote, sizeof record.remote);
    return record;
}

struct socket_record *journal_take_records(struct journal *journal, const struct owners *owners,
                                           size_t *count)
{
    struct rows *uses = &journal->uses;

    rows_merge(&journal->reads);
    for (size_t i = 0, end = uses->count; i < end; i++)
        share_arrivals(journal, i);
    for (size_t i = 0; i < uses->count; i++)
        uses->items[i].socket = 0;
    rows_merge(uses);

    struct socket_record *records = memory_alloc(uses->count + 1, sizeof *records);

    *count = 0;
    for (size_t first = 0, next = 0; first < uses->count; first = next) {
        struct row *rows = &uses->items[first];

        next = tuple_end(uses, first);
        for (size_t i = 0, kept = drop_guesses(rows, next - first); i < kept; i++) {
            records[*count] = record_of(&rows[i]);
            if (owners_describe(owners, rows[i].owner, &records[*count]))
                ++*count;
            else
                journal->lost++;
        }
    }
    rows_clear(uses);
    rows_clear(&journal->reads);
    memset(journal->held, 0, sizeof journal->held);
    return records;
}
