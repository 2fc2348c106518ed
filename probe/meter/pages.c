#include "probe/meter/pages.h"

#include <stdint.h>
#include <sys/mman.h>

enum { HUGE_SHIFT = 21, HUGE_BYTES = 1 << HUGE_SHIFT };

static size_t round_up(size_t size)
{
    return (size + HUGE_BYTES - 1) & ~(size_t)(HUGE_BYTES - 1);
}

static uint8_t *map(size_t size, int flags)
{
    void *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

    return pages == MAP_FAILED ? NULL : pages;
}

/* A transparent hugepage needs an aligned address, which older kernels do not choose. */
static uint8_t *map_aligned(size_t size)
{
    uint8_t *pages = map(size + HUGE_BYTES, MAP_NORESERVE);

    if (!pages)
        return NULL;

    const size_t lead = round_up((uintptr_t)pages) - (uintptr_t)pages;

    if (lead)
        munmap(pages, lead);
    munmap(pages + lead + size, HUGE_BYTES - lead);
    return pages + lead;
}

void *pages_map(size_t size, enum page_size page_size, struct error *err)
{
    uint8_t *pages = NULL;

    size = round_up(size);
    if (page_size == PAGES_HUGE)
        pages = map(size, MAP_HUGETLB | HUGE_SHIFT << MAP_HUGE_SHIFT);
    if (pages)
        return pages;

    pages = map_aligned(size);
    if (!pages)
        error_format(err, "cannot map %zu MiB for a flow table: %m; allow fewer flows", size >> 20);
    else if (page_size == PAGES_HUGE)
        madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

void pages_unmap(void *pages, size_t size)
{
    if (pages)
        munmap(pages, round_up(size));
}
