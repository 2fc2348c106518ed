#include "common/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *memory_checked(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *memory_alloc(size_t count, size_t size)
{
    return memory_checked(calloc(count ? count : 1, size ? size : 1));
}

void *memory_resize(void *old, size_t count, size_t size)
{
    return memory_checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *memory_strdup(const char *text)
{
    return memory_checked(strdup(text));
}

char *memory_printf(const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    const int length = vasprintf(&text, format, args);
    va_end(args);
    return memory_checked(length < 0 ? NULL : text);
}

FILE *memory_stream(char **text, size_t *size)
{
    return memory_checked(open_memstream(text, size));
}

void *memory_reserve(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = MAX_OF(needed, *capacity * 2 + 8);
    return memory_resize(items, *capacity, size);
}

void memory_prefer_huge(void *array, size_t size)
{
    enum { TWO_HUGEPAGES = 4 << 20 };
    const size_t lead = (uintptr_t)array % (size_t)getpagesize();

    if (size >= TWO_HUGEPAGES)
        madvise((uint8_t *)array - lead, lead + size, MADV_HUGEPAGE);
}
