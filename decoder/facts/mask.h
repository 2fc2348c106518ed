/*
 * What someone who has signed on may see: their own team in full, and others only as totals by
 * team. A mask stands between a scan and every answer, so no answer needs to know of it.
 */
#pragma once

#include "decoder/facts/scan.h"

struct viewer {
    const char *user;
    const char *team; /* NULL without one */
    bool sees_all;
};

/* It borrows from both. */
struct viewer viewer_find(const struct config *config, const char *user);

struct mask {
    struct traffic traffic; /* for answers */
    const struct traffic *whole;
    name_id user, team;
    struct map known_users; /* the viewer and their team, who may be named as peers */
};

/* `whole` must outlast the mask, which must not move. */
void mask_init(struct mask *mask, const struct traffic *whole, const struct viewer *viewer);

/* Accepts one that is all zero. */
void mask_release(struct mask *mask);
