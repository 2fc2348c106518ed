/* Large zeroed tables that cost nothing until they are touched. */
#pragma once

#include <stddef.h>

#include "common/error.h"

enum page_size {
    PAGES_SMALL, /* for a table that is touched here and there */
    PAGES_HUGE,  /* reserved hugepages if there are enough, else transparent ones */
};

void *pages_map(size_t size, enum page_size page_size, struct error *err);

/* With the size that was mapped. Accepts NULL. */
void pages_unmap(void *pages, size_t size);
