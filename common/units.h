/* Quantities as people write and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum { UNIT_TEXT_SIZE = 24 };

/* A whole decimal number in [min, max]. */
int number_parse(const char *text, uint64_t min, uint64_t max, uint64_t *value, struct error *err);

/* yes/no, on/off, true/false, 1/0. */
int boolean_parse(const char *text, bool *value, struct error *err);

/* "100G", "100 Gbit/s", "2.5Gbps". */
int speed_parse(const char *text, uint64_t *bits_per_second, struct error *err);

/* "512M" and "512MiB" are powers of two, "512MB" of ten. */
int size_parse(const char *text, uint64_t *bytes, struct error *err);

/* Money without a currency, in hundredths: "12000", "12000.50". */
int amount_parse(const char *text, uint64_t *cents, struct error *err);
const char *amount_format(uint64_t cents, char text[UNIT_TEXT_SIZE]);

/* Three digits and a decimal unit: "73.4 MB", "9.79 Gbit/s". */
const char *bytes_format(double bytes, char text[UNIT_TEXT_SIZE]);
const char *rate_format(double bits_per_second, char text[UNIT_TEXT_SIZE]);

/*
 * For parsers of quantities: reads "12" or "1.5" with any spaces around it, in billionths, exactly.
 * Gives the text that follows, or NULL if there is no such number.
 */
const char *decimal_scan(const char *text, __uint128_t *billionths);

#define BILLION UINT64_C(1000000000)
