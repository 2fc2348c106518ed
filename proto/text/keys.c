#include "proto/text/keys.h"

const struct text_value text_keys[KEY_COUNT] = {
    [KEY_TYPE] = TEXT_WORD("type"),
    [KEY_ID] = TEXT_WORD("id"),
    [KEY_HOST] = TEXT_WORD("host"),
    [KEY_PROTO] = TEXT_WORD("proto"),
    [KEY_LOCAL] = TEXT_WORD("local"),
    [KEY_REMOTE] = TEXT_WORD("remote"),
    [KEY_ROLE] = TEXT_WORD("role"),
    [KEY_START] = TEXT_WORD("start"),
    [KEY_END] = TEXT_WORD("end"),
    [KEY_UID] = TEXT_WORD("uid"),
    [KEY_USER] = TEXT_WORD("user"),
    [KEY_PID] = TEXT_WORD("pid"),
    [KEY_PROGRAM] = TEXT_WORD("program"),
    [KEY_SCRIPT] = TEXT_WORD("script"),
    [KEY_JOB] = TEXT_WORD("job"),
    [KEY_PARENT] = TEXT_WORD("parent"),
    [KEY_NAMESPACE] = TEXT_WORD("namespace"),
    [KEY_POD] = TEXT_WORD("pod"),
    [KEY_NFS] = TEXT_WORD("nfs"),
    [KEY_SENT] = TEXT_WORD("sent"),
    [KEY_RECEIVED] = TEXT_WORD("received"),
    [KEY_RETRANSMITTED] = TEXT_WORD("retransmitted"),
    [KEY_RTT_US] = TEXT_WORD("rtt_us"),
    [KEY_MIN_RTT_US] = TEXT_WORD("min_rtt_us"),
    [KEY_NETWORK_MS] = TEXT_WORD("network_ms"),
    [KEY_WINDOW_MS] = TEXT_WORD("window_ms"),
    [KEY_READER_MS] = TEXT_WORD("reader_ms"),
    [KEY_SEND_BUFFER_MS] = TEXT_WORD("send_buffer_ms"),
    [KEY_APPLICATION_MS] = TEXT_WORD("application_ms"),
    [KEY_SERVICE] = TEXT_WORD("service"),
    [KEY_DURATION] = TEXT_WORD("duration"),
    [KEY_SRC_SITE] = TEXT_WORD("src_site"),
    [KEY_DST_SITE] = TEXT_WORD("dst_site"),
    [KEY_CLIENT] = TEXT_WORD("client"),
    [KEY_DATASET] = TEXT_WORD("dataset"),
    [KEY_BYTES] = TEXT_WORD("bytes"),
    [KEY_LINK] = TEXT_WORD("link"),
    [KEY_TIME] = TEXT_WORD("time"),
    [KEY_IN_OCTETS] = TEXT_WORD("in_octets"),
    [KEY_OUT_OCTETS] = TEXT_WORD("out_octets"),
    [KEY_IN_DISCARDS] = TEXT_WORD("in_discards"),
    [KEY_OUT_DISCARDS] = TEXT_WORD("out_discards"),
    [KEY_SPEED] = TEXT_WORD("speed"),
    [KEY_RESET] = TEXT_WORD("reset"),
};

enum text_key text_key_find(const char *name, size_t size, enum text_key guess)
{
    for (enum text_key key = guess; key < KEY_COUNT; key++)
        if (text_is_word(name, size, &text_keys[key]))
            return key;
    for (enum text_key key = 0; key < guess && key < KEY_COUNT; key++)
        if (text_is_word(name, size, &text_keys[key]))
            return key;
    return KEY_COUNT;
}
