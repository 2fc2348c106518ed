/* The console's files and Chart.js, which the build puts into the binary. */
#pragma once

#include <stddef.h>

struct web_asset {
    const char *path, *type;
    const unsigned char *bytes;
    size_t size;
};

/* Ends with one that has no path. */
extern const struct web_asset web_assets[];
