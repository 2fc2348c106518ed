#include "common/text.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "common/memory.h"

static size_t decode_character(const char *text, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;

    if (size == 0)
        return 0;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;

    const size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    const bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

size_t text_character_size(const char *text, size_t size)
{
    uint32_t code;

    return decode_character(text, size, &code);
}

/* C0 and C1, and the characters that break a line or turn the rest of it around. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

char *text_printable(const char *text)
{
    const char *const end = text + strlen(text);
    char *const copy = memory_alloc((size_t)(end - text) + 1, strlen("\\xNN"));

    for (char *out = copy; text < end;) {
        uint32_t code;
        const size_t size = decode_character(text, (size_t)(end - text), &code);

        if (size == 0 || is_control(code)) {
            out += snprintf(out, sizeof "\\xNN", "\\x%02x", (uint8_t)*text++);
        } else {
            out = mempcpy(out, text, size);
            text += size;
        }
    }
    return copy;
}

/* wcwidth() needs a UTF-8 locale, and the programs otherwise stay in "C". */
static locale_t utf8_locale;

static void open_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static size_t character_width(uint32_t code)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (code < 0x80)
        return 1;
    pthread_once(&once, open_utf8_locale);
    const locale_t before = uselocale(utf8_locale);
    const int width = wcwidth((wchar_t)code);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text)
{
    size_t width = 0;

    for (const char *const end = text + strlen(text); text < end;) {
        uint32_t code;
        const size_t size = decode_character(text, (size_t)(end - text), &code);

        width += size ? character_width(code) : 1;
        text += size ? size : 1;
    }
    return width;
}

#define NO_BREAK_SPACE "\xc2\xa0" /* comes along with text pasted from a web page */

char *text_trim(char *text)
{
    char *end = text + strlen(text);

    while (isspace((unsigned char)*text) || strncmp(text, NO_BREAK_SPACE, 2) == 0)
        text += isspace((unsigned char)*text) ? 1 : 2;
    while (end > text) {
        if (isspace((unsigned char)end[-1]))
            end--;
        else if (end - text >= 2 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0)
            end -= 2;
        else
            break;
    }
    *end = '\0';
    return text;
}

void text_list_add(char *list, size_t size, const char *word)
{
    const size_t used = strlen(list);

    if ((size_t)snprintf(list + used, size - used, "%s%s", used ? ", " : "", word) >= size - used)
        memcpy(list + size - sizeof "...", "...", sizeof "...");
}

size_t text_distance(const char *a, const char *b)
{
    enum { COMPARED_MAX = 63 };
    const size_t a_size = strnlen(a, COMPARED_MAX), b_size = strnlen(b, COMPARED_MAX);
    size_t row[COMPARED_MAX + 1];

    for (size_t j = 0; j <= b_size; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_size; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= b_size; j++) {
            const bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            const size_t changed = diagonal + !same, shifted = MIN_OF(row[j], row[j - 1]) + 1;

            diagonal = row[j];
            row[j] = MIN_OF(changed, shifted);
        }
    }
    return row[b_size];
}
