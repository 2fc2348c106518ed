/*
 * Allocation that does not fail. Sizes that come from input are checked against a stated limit
 * before they get here, so a refusal means that the machine is out of memory, and the process
 * aborts with a message. Release with free().
 */
#pragma once

#include <stddef.h>
#include <stdio.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))

/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define RETURNS_NONNULL __attribute__((returns_nonnull))

/* Passes on what a library allocated, unless that is NULL. */
void *memory_checked(void *memory) RETURNS_NONNULL;

/* Zeroed. */
void *memory_alloc(size_t count, size_t size) RETURNS_NONNULL;
void *memory_resize(void *old, size_t count, size_t size) RETURNS_NONNULL;
char *memory_strdup(const char *text) RETURNS_NONNULL;
char *memory_printf(const char *format, ...) __attribute__((format(printf, 1, 2))) RETURNS_NONNULL;

/* open_memstream: after fclose, `text` holds what was written. */
FILE *memory_stream(char **text, size_t *size) RETURNS_NONNULL;

/*
 * Room for `needed` items in a growing array, which it returns:
 *     rows = memory_reserve(rows, &capacity, count + 1, sizeof *rows);
 */
void *memory_reserve(void *items, size_t *capacity, size_t needed, size_t size) RETURNS_NONNULL;

/* Asks for transparent hugepages behind an array from the heap, if it is large enough for any. */
void memory_prefer_huge(void *array, size_t size);
