#include "probe/exports/sequence.h"

#include "common/hash.h"
#include "common/memory.h"
#include "common/timestamp.h"

#define OVERTAKEN_MAX_NS NS_PER_SECOND

/* Any further step is a restart: ahead, and back. */
enum { GAP_MAX = 1 << 28, OVERTAKEN_MAX = 4096 };

/* Its start has the sequence number and the time. */
bool sequence_is_copy(struct sequence *sequence, const struct datagram *datagram)
{
    const size_t part = MIN_OF(datagram->size, 96);
    const uint64_t digest = hash_bytes(datagram->data, part, datagram->size) ^
                            hash_bytes(datagram->data + datagram->size - part, part, 0);

    for (size_t i = 0; i < SEQUENCE_REMEMBERED; i++)
        if (sequence->digests[i] == digest)
            return true;
    sequence->digests[sequence->next_digest++ % SEQUENCE_REMEMBERED] = digest;
    return false;
}

static int64_t step_from(const struct sequence_sender *sender, struct sequence_mark mark)
{
    return (int32_t)(mark.number - sender->last.number);
}

/* By its port, else the one that it follows most closely, else in place of the longest silent. */
static struct sequence_sender *find_sender(struct sequence *sequence, uint16_t port,
                                           struct sequence_mark mark)
{
    struct sequence_sender *closest = NULL, *stalest = sequence->senders;

    for (size_t i = 0; i < SEQUENCE_SENDERS_MAX; i++) {
        struct sequence_sender *it = &sequence->senders[i];
        const int64_t step = step_from(it, mark);

        if (it->heard_ns && it->port == port)
            return it;
        if (it->heard_ns && step > 0 && (!closest || step < step_from(closest, mark)))
            closest = it;
        if (it->heard_ns < stalest->heard_ns)
            stalest = it;
    }
    if (closest)
        return closest;
    *stalest = (struct sequence_sender){0};
    return stalest;
}

static bool advances_by(struct sequence_mark mark, int64_t step)
{
    return step >= mark.least && (mark.is_open || step <= mark.most);
}

static int64_t count_skipped(struct sequence_sender *sender, struct sequence_mark mark)
{
    const int64_t step = step_from(sender, mark);
    const bool before = advances_by(sender->last, step), through = advances_by(mark, step);

    if (!sender->numbering && before != through && !sender->last.is_open && !mark.is_open)
        sender->numbering = before ? NUMBERING_BEFORE : NUMBERING_THROUGH;
    if ((before && sender->numbering != NUMBERING_THROUGH) ||
        (through && sender->numbering != NUMBERING_BEFORE))
        return 0;
    if (sender->numbering == NUMBERING_THROUGH && before) {
        sender->numbering = NUMBERING_BEFORE; /* a loss had happened to look so */
        return 0;
    }
    return step - (sender->numbering == NUMBERING_THROUGH ? mark : sender->last).most;
}

void sequence_follow(struct sequence *sequence, const struct datagram *datagram,
                     struct sequence_mark mark)
{
    struct sequence_sender *sender = find_sender(sequence, datagram->source_port, mark);
    const int64_t step = step_from(sender, mark);
    const int64_t skipped = sender->heard_ns ? count_skipped(sender, mark) : 0;

    if (sender->heard_ns && step < 0 && step >= -OVERTAKEN_MAX &&
        datagram->arrived_ns - sender->heard_ns <= OVERTAKEN_MAX_NS) {
        sequence->missing -= MIN_OF(sequence->missing, mark.most);
        return;
    }
    if (skipped > 0 && skipped <= GAP_MAX) {
        if (!sequence->missing) {
            sequence->missing_since_ns = sender->heard_ns;
            sequence->missing_until_ns = datagram->arrived_ns;
        }
        sequence->missing += (uint64_t)skipped;
    }
    sender->last = mark;
    sender->port = datagram->source_port;
    sender->heard_ns = MAX_OF(datagram->arrived_ns, 1);
}

bool sequence_take_lost(struct sequence *sequence, int64_t now_ns, struct lost_exports *lost)
{
    if (!sequence->missing || now_ns - sequence->missing_until_ns < OVERTAKEN_MAX_NS)
        return false;
    lost->count = sequence->missing;
    lost->since_ns = sequence->missing_since_ns;
    lost->until_ns = sequence->missing_until_ns;
    sequence->missing = 0;
    return true;
}
