/*
 * Undoes what a mirror did to a link's frames, before they are metered. Each meter has its own.
 * A link with no quirks pays for a branch a burst, and for a rare spot check for duplicates.
 */
#pragma once

#include "probe/mirror/duplicates.h"
#include "probe/parse/templates.h"
#include "proto/batch.h"

/* Of a frame that loses a header, so much is kept: enough for tunnels within tunnels. */
enum { MIRROR_HEAD_BYTES = 256 };

struct mirror {
    struct mirror_config config;
    struct parser parser; /* for the meter */
    struct parser scout;  /* runs ahead of it, so its memory of fragments must be apart */
    struct templates link_templates; /* to restore frames */
    struct templates flow_templates; /* of restored frames */
    struct templates host_templates; /* of frames as they arrive, to spread them */
    struct duplicates duplicates;
    uint32_t frames_since_check;                 /* since a spot check began */
    bool has_timestamps;                         /* frames have come with a timestamp header */
    uint8_t heads[BURST_MAX][MIRROR_HEAD_BYTES]; /* of the restored burst's frames, without those */
};

/* `link` may be NULL. */
void mirror_init(struct mirror *mirror, const struct link_config *link);
void mirror_destroy(struct mirror *mirror);

/* Allocates nothing, so a poll loop may call it. */
void mirror_configure(struct mirror *mirror, const struct link_config *link);

/* Whether a burst, which is not empty, needs restoring. */
bool mirror_alters_frames(struct mirror *mirror, const struct burst *burst);

/*
 * Gives the frames as they were on the link, and returns how many were not the link's at all. They
 * last until the next call.
 */
uint32_t mirror_restore(struct mirror *mirror, const struct burst *burst, struct burst *restored);

/* Which way each Ethernet frame went, by the router's MAC; or DIRECTION_NONE. */
void mirror_directions(const struct mirror *mirror, const struct grouped_burst *burst,
                       uint8_t directions[BURST_MAX]);

/* Gives the originals of a burst that `flow_templates` grouped. Copies are added up by direction.
 */
packet_set mirror_drop_copies(struct mirror *mirror, const struct grouped_burst *burst,
                              struct volume copies[DIRECTION_COUNT]);

/* Where copies are kept: looks for them in a run of frames now and then. */
void mirror_spot_check(struct mirror *mirror, uint32_t link_type, const struct packet *packets,
                       uint32_t count, struct mirror_signs *signs);

/*
 * For each Ethernet frame, as it arrives, a hash of its innermost pair of hosts. Both directions,
 * a frame's copies and a packet's fragments get the same one.
 */
void mirror_hash_hosts(struct mirror *mirror, const struct burst *burst, uint32_t *hashes);
