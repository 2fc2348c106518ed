/*
 * A checksum in every page of our SQLite files, without which a flipped bit is a wrong total. It
 * lies in bytes that SQLite reserves at each page's end, so any SQLite can read the files. A page
 * that another program writes counts as damaged.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

enum { PAGE_BYTES = 4096, PAGE_TRAILER_BYTES = 16 };

/*
 * The name of the VFS to open files with. Reading a damaged page gives SQLITE_CORRUPT. A file
 * without checksums passes through it unchanged. An empty one gets them, so its writer must ask for
 * pages and reserved bytes of the sizes above.
 */
const char *page_checksums_vfs(void);

struct page_state {
    bool has_checksums;
    int mends_left; /* a page with one wrong bit is put right, until so many tries have failed */
};

/* Of the connection's main file. */
struct page_state *page_checksums_state(sqlite3 *handle);

/*
 * Verifies up to `count` pages from `*page` on, whether or not anything refers to them. Leaves the
 * next one in `*page`, or 0 at the file's end. False if one is damaged.
 */
bool page_checksums_verify(sqlite3 *handle, int64_t *page, int64_t count);
