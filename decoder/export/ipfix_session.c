#include "decoder/export/ipfix_session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/daemon.h"
#include "common/units.h"

/* A collector that restarts, or misses the templates, drops records until it has them again. */
#define TEMPLATES_EVERY_NS (10 * NS_PER_SECOND)

/* After a pause the pace is made up for this long at most, so that no burst follows. */
#define BURST_NS (2 * NS_PER_MS)

enum {
    VERSION = 10,
    TEMPLATES_EVERY_MESSAGES = 64,
    UDP_RECORDS_PER_SECOND = 20000,
    MTU_DEFAULT = 1400, /* leaves room for a tunnel on the way */
    MTU_MIN = 512,
    MTU_MAX = 9216,
    MESSAGE_MIN = MTU_MIN - 48,
};

/* A message that is on its way: the session's bytes and flow records up to its end. */
struct receipt {
    uint64_t bytes, records;
};

struct ipfix_session {
    struct ipfix_output output;
    uint32_t domain, sequence;
    uint64_t records_per_second; /* 0: no limit */
    int64_t next_send_ns, templates_sent_ns;
    unsigned messages_since_templates;

    uint64_t records_sent, records_delivered;
    struct receipt *receipts;
    size_t receipt_count, receipt_capacity;

    /* The message being filled, and its last set. */
    size_t size_max, size, set_offset;
    uint16_t set_id;
    uint32_t records;
    uint8_t message[IPFIX_MESSAGE_MAX];
};

int ipfix_parse_positive(const char *text, void *field, struct error *err)
{
    return number_parse(text, 1, UINT32_MAX, field, err);
}

int ipfix_parse_mtu(const char *text, void *field, struct error *err)
{
    return number_parse(text, MTU_MIN, MTU_MAX, field, err);
}

static bool is_udp(const struct ipfix_session *session)
{
    return session->output.target->transport == TRANSPORT_UDP;
}

/* The sequence number counts the data records before this message, those of options too. */
static int send_message(struct ipfix_session *session, uint8_t *message, size_t size,
                        uint32_t records, struct error *err)
{
    uint8_t *at = ipfix_put(message, VERSION, 2);

    at = ipfix_put(at, size, 2);
    at = ipfix_put(at, (uint64_t)(time_now() / NS_PER_SECOND), 4);
    at = ipfix_put(at, session->sequence, 4);
    ipfix_put(at, session->domain, 4);
    session->sequence += records;
    return ipfix_output_write(&session->output, message, size, err);
}

static int send_templates(struct ipfix_session *session, struct error *err)
{
    uint8_t message[MESSAGE_MIN];
    const uint8_t *end = ipfix_put_preamble(message + IPFIX_MESSAGE_HEADER_SIZE, session->domain);

    session->templates_sent_ns = time_monotonic();
    session->messages_since_templates = 0;
    return send_message(session, message, (size_t)(end - message), IPFIX_PREAMBLE_RECORDS, err);
}

static bool templates_are_due(const struct ipfix_session *session)
{
    return is_udp(session) && (session->messages_since_templates >= TEMPLATES_EVERY_MESSAGES ||
                               time_monotonic() - session->templates_sent_ns >= TEMPLATES_EVERY_NS);
}

static void keep_pace(struct ipfix_session *session)
{
    const int64_t now_ns = time_monotonic();

    if (session->next_send_ns > now_ns)
        daemon_sleep(session->next_send_ns - now_ns);
    session->next_send_ns = MAX_OF(session->next_send_ns, now_ns - BURST_NS) +
                            session->records * NS_PER_SECOND / (int64_t)session->records_per_second;
}

uint64_t ipfix_session_delivered(struct ipfix_session *session)
{
    const uint64_t bytes = ipfix_output_delivered(&session->output);
    size_t done = 0;

    while (done < session->receipt_count && session->receipts[done].bytes <= bytes)
        session->records_delivered = session->receipts[done++].records;
    session->receipt_count -= done;
    if (done)
        memmove(session->receipts, session->receipts + done,
                session->receipt_count * sizeof *session->receipts);
    return session->records_delivered;
}

static int send_records(struct ipfix_session *session, struct error *err)
{
    if (!session->records)
        return 0;
    if (session->records_per_second)
        keep_pace(session);
    if ((templates_are_due(session) && send_templates(session, err) < 0) ||
        send_message(session, session->message, session->size, session->records, err) < 0)
        return -1;
    session->messages_since_templates++;
    session->records_sent += session->records;
    session->size = IPFIX_MESSAGE_HEADER_SIZE;
    session->records = session->set_id = 0;

    ipfix_session_delivered(session);
    session->receipts = memory_reserve(session->receipts, &session->receipt_capacity,
                                       session->receipt_count + 1, sizeof *session->receipts);
    session->receipts[session->receipt_count++] =
        (struct receipt){session->output.written, session->records_sent};
    return 0;
}

static int take_record(void *context, const struct ipfix_record *record, struct error *err)
{
    struct ipfix_session *session = context;

    if (session->size + IPFIX_SET_HEADER_SIZE + record->size > session->size_max &&
        send_records(session, err) < 0)
        return -1;
    if (record->template_id != session->set_id) {
        session->set_id = record->template_id;
        session->set_offset = session->size;
        session->size += IPFIX_SET_HEADER_SIZE;
    }
    memcpy(session->message + session->size, record->bytes, record->size);
    session->size += record->size;
    session->records++;
    ipfix_put(ipfix_put(session->message + session->set_offset, session->set_id, 2),
              session->size - session->set_offset, 2);
    return 0;
}

struct ipfix_sink ipfix_session_sink(struct ipfix_session *session)
{
    return (struct ipfix_sink){take_record, session, session->size_max};
}

int ipfix_session_flush(struct ipfix_session *session, struct error *err)
{
    return send_records(session, err) < 0 ? -1 : ipfix_output_drain(&session->output, err);
}

static void apply_settings(struct ipfix_session *session, const struct ipfix_settings *settings)
{
    session->domain = (uint32_t)(settings->domain ?: 1);
    session->records_per_second = settings->records_per_second;
    session->size = IPFIX_MESSAGE_HEADER_SIZE;
    session->size_max = IPFIX_MESSAGE_MAX;
    if (is_udp(session)) {
        const size_t size =
            ipfix_output_datagram_size(&session->output, settings->mtu ?: MTU_DEFAULT);

        session->size_max = MAX_OF(size, MESSAGE_MIN);
        session->records_per_second = settings->records_per_second ?: UDP_RECORDS_PER_SECOND;
    }
}

struct ipfix_session *ipfix_session_open(const struct ipfix_settings *settings, struct error *err)
{
    struct ipfix_session *session = memory_alloc(1, sizeof *session);

    if (ipfix_output_open(&session->output, &settings->target, err) == 0) {
        apply_settings(session, settings);

        /* The flush lets a closed port show before any record is spent on it. */
        if (send_templates(session, err) == 0 && ipfix_session_flush(session, err) == 0)
            return session;
    }
    ipfix_session_close(session);
    return NULL;
}

void ipfix_session_close(struct ipfix_session *session)
{
    if (!session)
        return;
    ipfix_output_close(&session->output);
    free(session->receipts);
    free(session);
}

int ipfix_export(struct catalog *catalog, const struct query *query,
                 const struct ipfix_settings *settings, struct ipfix_totals *totals,
                 struct error *err)
{
    struct ipfix_session *session = ipfix_session_open(settings, err);

    if (!session)
        return -1;

    const struct ipfix_sink sink = ipfix_session_sink(session);
    const bool failed = ipfix_make_records(catalog, query, &sink, totals, err) < 0 ||
                        ipfix_session_flush(session, err) < 0 ||
                        ipfix_output_finish(&session->output, err) < 0;
    if (failed)
        error_prepend(err, "the export is incomplete, after %" PRIu64 " records",
                      session->records_sent);
    ipfix_session_close(session);
    return failed ? -1 : 0;
}
