#include "common/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/memory.h"

static const char *skip_spaces(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

/* NULL without a digit, or past 64 bits. */
static inline const char *scan_whole(const char *text, uint64_t *value)
{
    const char *at = text;
    uint64_t number = 0;

    for (unsigned digit; (digit = (unsigned)*at - '0') <= 9; at++) {
        if (number >= UINT64_MAX / 10 && (number > UINT64_MAX / 10 || digit > UINT64_MAX % 10))
            return NULL;
        number = number * 10 + digit;
    }
    *value = number;
    return at == text ? NULL : at;
}

const char *decimal_scan(const char *text, __uint128_t *billionths)
{
    uint64_t whole = 0, fraction = 0, weight = BILLION;
    const char *at = skip_spaces(text);

    if (at[0] != '.' || !isdigit((unsigned char)at[1]))
        at = scan_whole(at, &whole);
    if (!at)
        return NULL;
    if (*at == '.') {
        for (at++; *at >= '0' && *at <= '9'; at++) {
            weight /= 10;
            fraction += weight * (uint64_t)(*at - '0');
        }
    }
    *billionths = (__uint128_t)whole * BILLION + fraction;
    return skip_spaces(at);
}

int number_parse(const char *text, uint64_t min, uint64_t max, uint64_t *value, struct error *err)
{
    uint64_t number;
    const char *start = skip_spaces(text);
    const char *end = scan_whole(start + (*start == '+'), &number);

    if (end && *skip_spaces(end) == '\0' && number >= min && number <= max) {
        *value = number;
        return 0;
    }
    if (!end && !isdigit((unsigned char)*start) && max == UINT64_MAX)
        return error_set(err, "'%.80s' is not a whole number of %" PRIu64 " or more", text, min);
    return error_set(err, "'%.80s' is not a whole number from %" PRIu64 " to %" PRIu64, text, min,
                     max);
}

/* Whether the text, but for spaces after it and letter case, is one of the NULL-ended words. */
static bool is_one_of(const char *text, const char *const *words)
{
    for (; *words; words++) {
        const size_t size = strlen(*words);

        if (strncasecmp(text, *words, size) == 0 && *skip_spaces(text + size) == '\0')
            return true;
    }
    return false;
}

int boolean_parse(const char *text, bool *value, struct error *err)
{
    static const char *const yes[] = {"yes", "on", "true", "1", NULL};
    static const char *const no[] = {"no", "off", "false", "0", NULL};

    *value = is_one_of(skip_spaces(text), yes);
    if (*value || is_one_of(skip_spaces(text), no))
        return 0;
    return error_set(err, "'%.80s' is neither yes nor no", text);
}

/* Reads K, M, G or T, or its word, as 1 to 4. */
static const char *scan_multiplier(const char *text, unsigned *power)
{
    static const char *const words[] = {"kilo", "mega", "giga", "tera"};

    for (*power = COUNT_OF(words); *power > 0; (*power)--) {
        const char *word = words[*power - 1];

        if (tolower((unsigned char)*text) == word[0])
            return text + (strncasecmp(text, word, strlen(word)) == 0 ? strlen(word) : 1);
    }
    return text;
}

static bool scale(__uint128_t billionths, unsigned base, unsigned power, uint64_t *value)
{
    for (; power > 0 && billionths / BILLION <= UINT64_MAX; power--)
        billionths *= base;
    *value = (uint64_t)(billionths / BILLION);
    return billionths / BILLION <= UINT64_MAX;
}

int speed_parse(const char *text, uint64_t *bits_per_second, struct error *err)
{
    static const char *const bits[] = {"",     "b",     "bps",    "b/s",     "b/sec",    "bit",
                                       "bits", "bit/s", "bits/s", "bit/sec", "bits/sec", "be",
                                       "e",    "ig",    "ige",    NULL};
    static const char *const bytes[] = {"B", "B/s", "Bps", "B/sec"};
    __uint128_t billionths;
    unsigned power = 0;
    const char *unit = decimal_scan(text, &billionths);

    if (unit)
        unit = scan_multiplier(unit, &power);
    for (size_t i = 0; unit && i < COUNT_OF(bytes); i++)
        if (strcmp(unit, bytes[i]) == 0)
            return error_set(err, "'%.80s' may mean bytes or bits; give bits, as in 100 Gbit/s",
                             text);
    if (!unit || !is_one_of(unit, bits) || !scale(billionths, 1000, power, bits_per_second) ||
        *bits_per_second == 0)
        return error_set(err, "'%.80s' is not a speed such as 100G, 2.5 Gbit/s or 500Mbps", text);
    return 0;
}

int size_parse(const char *text, uint64_t *bytes, struct error *err)
{
    static const char *const binary[] = {"", "i", "ib", NULL};
    static const char *const decimal[] = {"b", "byte", "bytes", NULL};
    __uint128_t billionths;
    unsigned power = 0;
    const char *unit = decimal_scan(text, &billionths);

    if (unit)
        unit = scan_multiplier(unit, &power);
    if (!unit || !(is_one_of(unit, binary) || is_one_of(unit, decimal)) ||
        !scale(billionths, is_one_of(unit, binary) ? 1024 : 1000, power, bytes))
        return error_set(err, "'%.80s' is not a size such as 512M, 2GiB or 100MB", text);
    return 0;
}

static const char *format_scaled(double value, const char *unit, char text[UNIT_TEXT_SIZE])
{
    static const char *const multipliers[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t power = 0;

    for (; fabs(value) >= 999.5 && power + 1 < COUNT_OF(multipliers); power++)
        value /= 1000;

    const int decimals = power == 0 || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    snprintf(text, UNIT_TEXT_SIZE, "%.*f %s%s", decimals, value, multipliers[power], unit);
    return text;
}

const char *bytes_format(double bytes, char text[UNIT_TEXT_SIZE])
{
    return format_scaled(bytes, "B", text);
}

const char *rate_format(double bits_per_second, char text[UNIT_TEXT_SIZE])
{
    return format_scaled(bits_per_second, "bit/s", text);
}

/* "12,000" and "12.000" are twelve in one country and twelve thousand in the next. */
int amount_parse(const char *text, uint64_t *cents, struct error *err)
{
    /* Sums of many stay exact in the fifteen digits of a JSON number. */
    enum { DIGITS_MAX = 11 };
    static const char digits[] = "0123456789";
    const size_t whole = strspn(text, digits);
    const size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, digits) : 0;
    __uint128_t billionths;

    if (!whole || whole > DIGITS_MAX || decimals > 2 || text[whole + decimals + !!decimals] ||
        !decimal_scan(text, &billionths))
        return error_set(err,
                         "'%.80s' is not an amount such as 12000 or 12000.50: write at most %d "
                         "digits and two decimals, without a currency or marks between thousands",
                         text, DIGITS_MAX);
    *cents = (uint64_t)(billionths / (BILLION / 100));
    return 0;
}

const char *amount_format(uint64_t cents, char text[UNIT_TEXT_SIZE])
{
    snprintf(text, UNIT_TEXT_SIZE, "%" PRIu64 ".%02" PRIu64, cents / 100, cents % 100);
    return text;
}
