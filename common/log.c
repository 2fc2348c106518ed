#include "common/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/timestamp.h"

enum { LINES_PER_MINUTE = 10 };

struct line_limit {
    const char *format;
    int64_t minute_start_ns;
    unsigned passed;
    unsigned long held_back;
};

static const char *program;
static struct line_limit limits[128];
static pthread_mutex_t limits_lock = PTHREAD_MUTEX_INITIALIZER;

void log_set_program(const char *name)
{
    program = name;
}

PRINTF_LIKE(3, 0)
static void write_line(const char *level, unsigned long held_back, const char *format, va_list args)
{
    const int saved_errno = errno;
    char message[4096], note[64] = "";

    vsnprintf(message, sizeof message, format, args);
    if (held_back)
        snprintf(note, sizeof note, " (%lu more like this were not shown)", held_back);

    char *printable = text_printable(message);
    fprintf(stderr, "%s: %s%s%s\n", program ? program : program_invocation_short_name, level,
            printable, note);
    free(printable);
    errno = saved_errno;
}

void log_info(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line("", 0, format, args);
    va_end(args);
}

void log_error(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line("error: ", 0, format, args);
    va_end(args);
}

static bool line_passes(const char *format, unsigned long *held_back)
{
    const int64_t now_ns = time_monotonic();
    struct line_limit *limit = limits;

    /* Formats beyond the table's size share its last entry. */
    while (limit->format && limit->format != format && limit < &limits[COUNT_OF(limits) - 1])
        limit++;
    if (!limit->format || now_ns - limit->minute_start_ns >= NS_PER_MINUTE)
        *limit = (struct line_limit){format, now_ns, 0, limit->held_back};
    if (limit->passed == LINES_PER_MINUTE) {
        limit->held_back++;
        return false;
    }
    limit->passed++;
    *held_back = limit->held_back;
    limit->held_back = 0;
    return true;
}

PRINTF_LIKE(2, 0)
static void write_limited(const char *level, const char *format, va_list args)
{
    unsigned long held_back = 0;

    pthread_mutex_lock(&limits_lock);
    const bool passes = line_passes(format, &held_back);
    pthread_mutex_unlock(&limits_lock);
    if (passes)
        write_line(level, held_back, format, args);
}

void log_notice(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_limited("", format, args);
    va_end(args);
}

void log_warning(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_limited("warning: ", format, args);
    va_end(args);
}
