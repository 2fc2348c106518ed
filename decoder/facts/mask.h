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
    name_id user, team;
    struct map known_users; /* the viewer and their team, who may be named as peers */
};

/* What anyone may see of others' traffic, and of traffic without an owner. */
column_set mask_public_columns(void);

/* Each masked scan does this. Call it after adding a warning from the unmasked traffic. */
void mask_warnings(struct warnings *warnings);

/* `whole` must outlast the mask, which must not move. */
void mask_init(struct mask *mask, const struct traffic *whole, const struct viewer *viewer);

/* Accepts one that is all zero. */
void mask_release(struct mask *mask);
