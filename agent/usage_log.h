/* Follows one log of lines through rotation. It knows nothing of what the lines say. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { USAGE_FILES_MAX = 64 };

/* How far a file was read. Copies keep no inode, so a file is known by its content. */
struct usage_mark {
    uint64_t offset, line;
    uint64_t head_hash, tail_hash; /* of its first bytes, and of those before `offset` */
};

/* Stored as it is. */
struct usage_position {
    int64_t complete_ns; /* all that was logged before this time has been read */
    uint64_t count;
    struct usage_mark marks[USAGE_FILES_MAX];
};

/* Gives false, without taking the line, if there is no room for it now. */
typedef bool usage_line_taker(void *context, const char *path, uint64_t number, char *line,
                              size_t size);

struct usage_log;

/* The clock that stamps files. */
int64_t usage_log_now(void);

/* A position without marks starts at the top of the file. */
struct usage_log *usage_log_new(const char *path, const struct usage_position *position);
void usage_log_free(struct usage_log *log);

/* Passes on the whole lines that are new, and says how far that got. */
void usage_log_read(struct usage_log *log, usage_line_taker *take, void *context,
                    struct usage_position *position);
