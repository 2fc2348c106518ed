/*
 * Errors as sentences. A function that can fail takes a struct error last, returns -1 or NULL, and
 * leaves a message that says what happened, to which file or value, and what to do. Only the top
 * of a program prints it.
 */
#pragma once

struct error {
    char message[768];
};

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1, /* also: the answer is incomplete because input was damaged */
    EXIT_USAGE = 2,
};

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

void error_format(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_prepend(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Both give -1, so that a failure is one line: return error_set(err, ...). %m is errno's text. */
#define error_set(err, ...) (error_format(err, __VA_ARGS__), -1)

/* Puts "CONTEXT: " before the message that a callee left. */
#define error_wrap(err, ...) (error_prepend(err, __VA_ARGS__), -1)
