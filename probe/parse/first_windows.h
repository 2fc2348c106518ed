/*
 * The first 16 bytes that templates look at, which are at the same place for nearly all of a link's
 * templates. With AVX2 they are read once for a burst, and each template is compared with eight
 * frames at a time. templates.c has the reference.
 */
#pragma once

#include "probe/parse/templates.h"

struct first_windows {
    _Alignas(32) uint32_t words[BURST_MAX / 8][4][8]; /* by eight frames, word and frame */
    uint32_t at;                                      /* in the frames */
    uint32_t count;
    packet_set whole; /* the frames that reach to the window's end */
};

void first_windows_read(struct first_windows *windows, uint32_t at, const struct packet *packets,
                        uint32_t count);

/* The frames whose window is as the template's first. */
packet_set first_windows_match(const struct first_windows *windows,
                               const struct header_template *known);
