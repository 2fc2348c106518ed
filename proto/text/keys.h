/* The keys that text records may have, and how to find one by its name. */
#pragma once

#include <stdbool.h>

#include "common/hash.h"

/* In the order in which writers usually give them, which text_key_find() counts on for speed. */
enum text_key {
    KEY_TYPE,
    KEY_ID,
    KEY_HOST,
    KEY_PROTO,
    KEY_LOCAL,
    KEY_REMOTE,
    KEY_ROLE,
    KEY_START,
    KEY_END,
    KEY_UID,
    KEY_USER,
    KEY_PID,
    KEY_PROGRAM,
    KEY_SCRIPT,
    KEY_JOB,
    KEY_PARENT,
    KEY_NAMESPACE,
    KEY_POD,
    KEY_NFS,
    KEY_SENT,
    KEY_RECEIVED,
    KEY_RETRANSMITTED,
    KEY_RTT_US,
    KEY_MIN_RTT_US,
    KEY_NETWORK_MS,
    KEY_WINDOW_MS,
    KEY_READER_MS,
    KEY_SEND_BUFFER_MS,
    KEY_APPLICATION_MS,
    KEY_SERVICE,
    KEY_DURATION,
    KEY_SRC_SITE,
    KEY_DST_SITE,
    KEY_CLIENT,
    KEY_DATASET,
    KEY_BYTES,
    KEY_LINK,
    KEY_TIME,
    KEY_IN_OCTETS,
    KEY_OUT_OCTETS,
    KEY_IN_DISCARDS,
    KEY_OUT_DISCARDS,
    KEY_SPEED,
    KEY_RESET,
    KEY_COUNT,
};

struct text_value {
    const char *text; /* ends in a NUL; NULL if the key is absent */
    size_t size;      /* 0: absent, null or empty */
};

#define TEXT_WORD(literal)           \
    {                                \
        literal, sizeof(literal) - 1 \
    }

/* `word` is in lower case. Inlined, this beats strncasecmp() on words this short. */
static inline bool text_is_word(const char *text, size_t size, const struct text_value *word)
{
    if (size != word->size)
        return false;
    if (size < sizeof(uint64_t) && hash_load_tail((const uint8_t *)text, size) ==
                                       hash_load_tail((const uint8_t *)word->text, size))
        return true;
    for (size_t i = 0; i < size; i++)
        if (text[i] != word->text[i] &&
            (text[i] < 'A' || text[i] > 'Z' || (text[i] | 0x20) != word->text[i]))
            return false;
    return true;
}

extern const struct text_value text_keys[KEY_COUNT];

/* In any letter case; KEY_COUNT for an unknown name. The search starts at `guess`. */
enum text_key text_key_find(const char *name, size_t size, enum text_key guess);
