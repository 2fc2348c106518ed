/* The connection to the collector: one upload at a time, and what became of it. */
#pragma once

#include "common/collector_client.h"
#include "proto/frames.h"

struct uplink_settings {
    struct collector_client collector;
    uint64_t bits_per_second; /* 0: no limit */
};

enum verdict {
    VERDICT_STORED,  /* the receipt is for these very bytes */
    VERDICT_INVALID, /* the collector will never take this body */
    VERDICT_BARRED,  /* this body is refused until someone changes a token's names or a proxy */
    VERDICT_FAILED,  /* says nothing about the body */
};

struct uplink;

struct uplink *uplink_new(const struct uplink_settings *settings, struct error *err);
void uplink_free(struct uplink *uplink);

/* Reads the token again, keeping the old one if that fails, and the CA file with the next upload.
 */
int uplink_reload(struct uplink *uplink, struct error *err);

/* Any verdict but VERDICT_STORED leaves its reason. A stop of the daemon cuts the upload short. */
enum verdict uplink_send(struct uplink *uplink, struct bytes body, struct error *reason);

/* The pause that the last reply asked for, or 0. */
int64_t uplink_retry_after_ns(const struct uplink *uplink);
