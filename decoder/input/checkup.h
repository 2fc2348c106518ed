/*
 * What `check` finds. Each file goes through the decoder's own input path by itself, so that damage
 * has one owner and memory stays that of one file; then the batch files are indexed together, for
 * gaps.
 */
#pragma once

#include "decoder/input/gather.h"

enum file_status { FILE_OK, FILE_DAMAGED, FILE_IGNORED, FILE_STATUS_COUNT };

struct checked_file {
    char *path;
    size_t operand; /* the index of the one that led to it */
    bool in_folder;
    enum input_kind kind;
    enum file_status status;
    uint64_t batches;
    uint64_t rows; /* of batches; a capture's frames; text records */
    struct span span;
    char *problem; /* the first, or NULL */
};

struct checked_gap {
    char source[FEED_TEXT_SIZE];
    struct span span;
};

/* Starts zeroed but for the first three, which it borrows. */
struct checkup {
    const struct config *config;
    struct warnings *warnings;             /* gets the messages about damage */
    bool (*is_no_input)(const char *path); /* such a file in a folder is not listed as ignored */

    struct checked_file *files;
    size_t file_count, file_capacity, operand_count;
    struct checked_gap *gaps;
    size_t gap_count, gap_capacity;
    struct word_list advice; /* likely mistakes in the configuration */
};

void checkup_review_config(struct checkup *checkup);

/* Damage that the caller found in the operand that it adds next. */
void checkup_add_damage(struct checkup *checkup, const char *path, const char *problem);
void checkup_add_operand(struct checkup *checkup, const char *operand);
int checkup_find_gaps(struct checkup *checkup, struct error *err);
void checkup_release(struct checkup *checkup);

size_t site_prefix_count(const struct config *config, size_t site);
