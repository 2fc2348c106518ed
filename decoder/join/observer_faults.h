/* Why a site did not count the traffic that it should have, and the warnings that say so. */
#pragma once

#include "decoder/facts/scan.h"
#include "decoder/join/sightings.h"

/* From best to worst. */
enum fitness {
    FIT,
    UNFIT_SHORT,   /* its run starts or ends within the slot, and another's covers more */
    FIT_BY_EXPORT, /* whole, but a router's count, so any site's probe comes first */
    UNFIT_BLIND,
    UNFIT_DOUBLED,
    UNFIT_FLAWED,
    UNFIT_ABSENT,
    UNFIT_NO_LINK,

    /* Found only by comparing it with another */
    UNFIT_LOSSY,
    UNFIT_LOSSY_BUT_COUNTED,
    UNFIT_LOSSY_AND_ALONE, /* other traffic shows the loss, and no site can stand in for this */
};

struct observer_fault {
    struct observer_fault_key {
        name_id site;
        uint32_t link;    /* or ANY_LINK of the site */
        uint32_t fitness; /* FIT: no site was, and this is the pair's source */
    } key;
    struct site_pair first_pair;
    struct span span;
    int64_t length_ns; /* of the slots in the span that had it */
};

#define OBSERVER_FAULTS_NONE MAP_OF(struct observer_fault, key)

/* In order of time. */
void observer_faults_add(struct map *faults, struct observer_fault_key key, struct site_pair pair,
                         struct span slot);
void observer_faults_warn(const struct map *faults, const struct catalog *catalog,
                          const struct scan *scan);
