/*
 * Lines on standard error, as "PROGRAM: warning: ...". Control characters are escaped, because
 * messages quote users' text. Safe from any thread; never from a poll loop.
 */
#pragma once

#include "common/error.h"

void log_set_program(const char *name);

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Rate-limited for each format string; the next line that passes says how many were held back. */
void log_notice(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
