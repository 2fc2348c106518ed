/*
 * What net_pcap does not tell about a file: its link type, whether it is damaged, how large a pool
 * it needs, and which frames were cut. One pass through libpcap, as the driver's own, finds out.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* A frame whose IP header does not give its length: it is not IP, say, or it has a trailer. */
struct odd_length {
    uint64_t frame; /* counted from 0 */
    uint32_t wire_bytes;
};

struct file_survey {
    uint64_t frames;        /* before the end, or the damage */
    uint32_t longest_bytes; /* as captured */
    uint32_t cut_bytes;     /* the shortest that a frame was cut to; UINT32_MAX if none was */
    struct odd_length *odd; /* in the file's order */
    size_t odd_count, odd_capacity;
    char *damage; /* a message, or NULL */
};

/* Fails if nothing of the file can be used. Clear the survey either way. */
int file_survey_run(const char *path, struct file_survey *survey, struct error *err);
void file_survey_clear(struct file_survey *survey);
