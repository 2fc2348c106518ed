/* What a sample of frames says of the mirror that sent them, and the link settings that undo it. */
#pragma once

#include <stdio.h>

#include "common/map.h"
#include "probe/parse/parse.h"
#include "probe/survey/sample.h"
#include "proto/mirror_signs.h"

struct surveyed_prefix {
    struct prefix prefix; /* a /24, or a /48 */
    uint64_t sent_bytes, received_bytes;
    site_id site;
};

struct surveyed_mac {
    uint8_t mac[MAC_BYTES];
    uint64_t home_frames, remote_frames; /* by the address on its side, if the site is known */
    uint64_t frames, addresses;
    struct addr example;
};

struct surveyed_reason {
    uint32_t reason;
    uint64_t frames;
};

/* Counts are of the sample's frames. Maps are sorted, the busiest first. */
struct survey {
    const struct sample *sample;
    const struct config *config;
    const struct link_config *link; /* may be NULL */
    struct mirror_config settings;

    uint64_t sampled_frames;
    uint64_t frames, bytes; /* those of the link, without a remote mirror's strays */
    uint64_t layer_frames[PARSE_LAYER_KINDS_MAX];
    struct map reasons, prefixes, macs;

    bool delivery_is_doubtful; /* it may be a tunnel on the link, of which one direction shows */
    uint64_t sliced_frames;
    uint32_t slice_bytes;
    bool fcs_is_verified;
    struct mirror_signs copies;
    uint64_t unicast_frames, answered_frames; /* the reverse pair of addresses was seen too */
};

/* Ends with the [link] section. */
void survey_print(const struct survey *survey, FILE *out);

/* The mirror's tunnel, slicing, checksum and trailer. */
void survey_find_framing(struct survey *survey);

#define FOR_EACH_SAMPLED(frame, sample)                                                       \
    for (const struct queue_sample *queue_ = (sample)->queues;                                \
         queue_ < (sample)->queues + (sample)->queue_count; queue_++)                         \
        for (const struct sampled_frame *frame = queue_->kept; /* NOLINT(bugprone-macro-*) */ \
             (frame) < queue_->kept + queue_->kept_count; (frame)++)
