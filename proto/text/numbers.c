#include "proto/text/numbers.h"

#include <ctype.h>
#include <string.h>

#include "common/memory.h"
#include "common/units.h"

enum {
    EXPONENT_MAX = 19,
    SPREADSHEET_DIGITS = 15,

    /* Nobody rounds to as many as this: such a program writes whatever digits a float needs. */
    UNROUNDED_DIGITS = 13,
};

static const char digits[] = "0123456789";

/* The size of the thousands separator at `at`, or 0. */
static size_t separator_size(const char *at)
{
    static const char *const separators[] = {",", ".", " ", "'", "_", "\u00a0", "\u202f", "\u2019"};

    for (size_t i = 0; i < COUNT_OF(separators); i++)
        if (strncmp(at, separators[i], strlen(separators[i])) == 0)
            return strlen(separators[i]);
    return 0;
}

/* Spreadsheets write "E", and programs "e". */
static bool expand_exponent(const char *text, char plain[PLAIN_NUMBER_SIZE],
                            struct precision *precision)
{
    struct error ignored;
    uint64_t exponent;

    if (strspn(text, digits) != 1)
        return false;

    const char *const decimals = text + 1 + (text[1] == '.' || text[1] == ',');
    const size_t count = strspn(decimals, digits);
    if (tolower((unsigned char)decimals[count]) != 'e' ||
        number_parse(decimals + count + 1, 0, EXPONENT_MAX, &exponent, &ignored) < 0)
        return false;

    const size_t given = MIN_OF(count, (size_t)exponent);
    if (strspn(decimals + given, "0") < count - given)
        return false;
    precision->needed = 1 + exponent;
    precision->shown = decimals[count] == 'e' && 1 + count >= UNROUNDED_DIGITS
                           ? 1 + EXPONENT_MAX
                           : MIN_OF(1 + count, (size_t)SPREADSHEET_DIGITS);
    snprintf(plain, PLAIN_NUMBER_SIZE, "%c%.*s%.*s", text[0], (int)given, decimals,
             (int)(exponent - given), "0000000000000000000");
    return true;
}

static int remove_separators(char *text, char delimiter, struct error *err)
{
    const size_t lead = strspn(text, digits), size = separator_size(text + lead);
    const char *const separator = text + lead, *end = separator;
    size_t groups = 0;

    for (; lead >= 1 && lead <= 3 && size && strncmp(end, separator, size) == 0 &&
           strspn(end + size, digits) == 3;
         groups++)
        end += size + 3;
    if (groups == 1 && !*end && (*separator == '.' || (*separator == ',' && delimiter != ',')))
        return error_set(err, "'%s' may have decimals or thousands; write digits alone", text);
    if (lead == 0 || (*end && (!strchr(".,", *end) || end[1 + strspn(end + 1, "0")] != '\0')))
        return 0;

    char *out = text;
    for (const char *at = text; at < end; at++)
        if (isdigit((unsigned char)*at))
            *out++ = *at;
    *out = '\0';
    return 0;
}

int number_make_plain(const char *text, char delimiter, char plain[PLAIN_NUMBER_SIZE],
                      struct precision *precision, struct error *err)
{
    *precision = (struct precision){0};
    if (expand_exponent(text, plain, precision))
        return 0;
    if (snprintf(plain, PLAIN_NUMBER_SIZE, "%s", text) >= PLAIN_NUMBER_SIZE)
        return error_set(err, "'%.40s...' is too long", text);
    return remove_separators(plain, delimiter, err);
}
