#include "decoder/archive/page_checksums.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define FILE_START "SQLite format 3"
#define MARK UINT32_C(0x706e6177) /* "wanp" */

enum {
    BODY_BYTES = PAGE_BYTES - PAGE_TRAILER_BYTES,
    RESERVE_AT = 20,        /* in the file's header: how many bytes each page reserves */
    SUBPAGE_READS = 0x8000, /* SQLITE_IOCAP_SUBPAGE_READ, which older headers lack */
    REREADS = 3,
};

struct trailer {
    uint32_t checksum, mark;
    uint32_t balance[2];
};

struct checked_file {
    sqlite3_file base;
    struct page_state *state; /* a log shares its database's */
    struct page_state own;
    sqlite3_file real[];
};

static sqlite3_vfs vfs, *real_vfs;

static struct checked_file *checked(sqlite3_file *file)
{
    return (struct checked_file *)file;
}

static struct trailer trailer_of(const unsigned char *page)
{
    struct trailer trailer;

    memcpy(&trailer, page + BODY_BYTES, sizeof trailer);
    return trailer;
}

/* Without the header's counters and version, which the shell's .backup sets anew in its copy. */
static uint32_t checksum_of(const unsigned char *page)
{
    if (memcmp(page, FILE_START, sizeof FILE_START) != 0)
        return htole32((uint32_t)crc32(0, page, BODY_BYTES));

    const uLong header = crc32(crc32(crc32(0, page, 24), page + 28, 12), page + 44, 48);
    return htole32((uint32_t)crc32(header, page + 100, BODY_BYTES - 100));
}

static bool is_sound(const unsigned char *page)
{
    const struct trailer trailer = trailer_of(page);

    return trailer.mark == htole32(MARK) && trailer.checksum == checksum_of(page);
}

/*
 * SQLite has summed a page for its log before we see it, and after a crash it drops a log whose
 * sums are wrong. For each pair of words it does `s0 += a + s1; s1 += b + s0`, so the last pair can
 * undo whatever the pair before it changed.
 */
static void add_checksum(unsigned char *page)
{
    struct trailer trailer = trailer_of(page);
    const uint32_t a = checksum_of(page) - trailer.checksum, b = htole32(MARK) - trailer.mark;

    trailer.checksum += a;
    trailer.mark += b;
    trailer.balance[0] -= 2 * a + b;
    trailer.balance[1] -= a + b;
    memcpy(page + BODY_BYTES, &trailer, sizeof trailer);
}

static bool mend_one_bit(unsigned char *page)
{
    for (size_t bit = 0; bit < (size_t)PAGE_BYTES * 8; bit++) {
        page[bit / 8] ^= 1 << bit % 8;
        if (is_sound(page))
            return true;
        page[bit / 8] ^= 1 << bit % 8;
    }
    return false;
}

static int read_checked(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
    sqlite3_file *real = checked(file)->real;
    struct page_state *state = checked(file)->state;
    const int code = real->pMethods->xRead(real, data, size, offset);

    if (code != SQLITE_OK || size != PAGE_BYTES || !state->has_checksums || is_sound(data))
        return code;
    if (!state->mends_left)
        return SQLITE_CORRUPT;
    if (mend_one_bit(data))
        return SQLITE_OK;
    state->mends_left--;
    return SQLITE_CORRUPT;
}

static int write_checked(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    sqlite3_file *real = checked(file)->real;
    unsigned char page[PAGE_BYTES];

    if (size == PAGE_BYTES && checked(file)->state->has_checksums) {
        data = memcpy(page, data, PAGE_BYTES);
        add_checksum(page);
    }
    return real->pMethods->xWrite(real, data, size, offset);
}

/* A part of a page cannot be verified. */
static int characteristics(sqlite3_file *file)
{
    sqlite3_file *real = checked(file)->real;

    return real->pMethods->xDeviceCharacteristics(real) & ~SUBPAGE_READS;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are lists */
#define PASS_ON(type, method, parameters, arguments) \
    static type pass_##method parameters             \
    {                                                \
        file = checked(file)->real;                  \
        return file->pMethods->method arguments;     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
PASS_ON(int, xClose, (sqlite3_file *file), (file))
PASS_ON(int, xTruncate, (sqlite3_file *file, sqlite3_int64 size), (file, size))
PASS_ON(int, xSync, (sqlite3_file *file, int flags), (file, flags))
PASS_ON(int, xFileSize, (sqlite3_file *file, sqlite3_int64 *size), (file, size))
PASS_ON(int, xLock, (sqlite3_file *file, int level), (file, level))
PASS_ON(int, xUnlock, (sqlite3_file *file, int level), (file, level))
PASS_ON(int, xCheckReservedLock, (sqlite3_file *file, int *held), (file, held))
PASS_ON(int, xFileControl, (sqlite3_file *file, int op, void *argument), (file, op, argument))
PASS_ON(int, xSectorSize, (sqlite3_file *file), (file))
PASS_ON(int, xShmMap, (sqlite3_file *file, int region, int size, int grow, void volatile **memory),
        (file, region, size, grow, memory))
PASS_ON(int, xShmLock, (sqlite3_file *file, int at, int count, int flags), (file, at, count, flags))
PASS_ON(int, xShmUnmap, (sqlite3_file *file, int removes), (file, removes))
/* clang-format on */

static void pass_xShmBarrier(sqlite3_file *file)
{
    checked(file)->real->pMethods->xShmBarrier(checked(file)->real);
}

/* Version 2 has no mapping of the file, which would go round read_checked. */
static const sqlite3_io_methods methods = {
    .iVersion = 2,
    .xClose = pass_xClose,
    .xRead = read_checked,
    .xWrite = write_checked,
    .xTruncate = pass_xTruncate,
    .xSync = pass_xSync,
    .xFileSize = pass_xFileSize,
    .xLock = pass_xLock,
    .xUnlock = pass_xUnlock,
    .xCheckReservedLock = pass_xCheckReservedLock,
    .xFileControl = pass_xFileControl,
    .xSectorSize = pass_xSectorSize,
    .xDeviceCharacteristics = characteristics,
    .xShmMap = pass_xShmMap,
    .xShmLock = pass_xShmLock,
    .xShmBarrier = pass_xShmBarrier,
    .xShmUnmap = pass_xShmUnmap,
};

/* Either sign is enough, as one may be damaged. Another program's VACUUM leaves the trailers 0. */
static bool has_checksums(sqlite3_file *real)
{
    unsigned char page[PAGE_BYTES] = {0};
    sqlite3_int64 size = 0;

    if (real->pMethods->xFileSize(real, &size) == SQLITE_OK && !size)
        return true;
    real->pMethods->xRead(real, page, PAGE_BYTES, 0);

    const uint32_t mark = trailer_of(page).mark;
    return mark == htole32(MARK) || (mark && page[RESERVE_AT] == PAGE_TRAILER_BYTES);
}

static int open_checked(sqlite3_vfs *self, const char *name, sqlite3_file *base, int flags,
                        int *out_flags)
{
    struct checked_file *file = checked(base);

    (void)self;
    if (!(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
        return real_vfs->xOpen(real_vfs, name, base, flags, out_flags);
    *file = (struct checked_file){.state = &file->own};

    const int code = real_vfs->xOpen(real_vfs, name, file->real, flags, out_flags);
    if (code != SQLITE_OK)
        return code;
    file->base.pMethods = &methods;
    if (flags & SQLITE_OPEN_WAL)
        file->state = checked(sqlite3_database_file_object(name))->state;
    else
        file->own.has_checksums = has_checksums(file->real);
    return SQLITE_OK;
}

static void register_vfs(void)
{
    real_vfs = sqlite3_vfs_find(NULL);
    vfs = *real_vfs;
    vfs.zName = "wanprobe";
    vfs.szOsFile += (int)sizeof(struct checked_file);
    vfs.xOpen = open_checked;
    sqlite3_vfs_register(&vfs, false);
}

const char *page_checksums_vfs(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_vfs);
    return vfs.zName;
}

static struct checked_file *main_file(sqlite3 *handle)
{
    sqlite3_file *file = NULL;

    sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return checked(file);
}

struct page_state *page_checksums_state(sqlite3 *handle)
{
    return main_file(handle)->state;
}

/* A checkpoint may be writing this very page, or have left it empty for now. */
static int verify_page(sqlite3_file *real, int64_t number)
{
    static const unsigned char empty[PAGE_BYTES];
    unsigned char page[PAGE_BYTES];

    for (int i = 0; i < REREADS; i++) {
        const int code = real->pMethods->xRead(real, page, PAGE_BYTES, number * PAGE_BYTES);

        if (code == SQLITE_IOERR_SHORT_READ)
            return SQLITE_DONE;
        if (code == SQLITE_OK && (is_sound(page) || !memcmp(page, empty, PAGE_BYTES)))
            return SQLITE_OK;
        usleep(10000);
    }
    return SQLITE_CORRUPT;
}

bool page_checksums_verify(sqlite3 *handle, int64_t *page, int64_t count)
{
    struct checked_file *file = main_file(handle);
    int code = file->state->has_checksums ? SQLITE_OK : SQLITE_DONE;

    while (code == SQLITE_OK && count-- > 0)
        code = verify_page(file->real, (*page)++);
    if (code != SQLITE_OK)
        *page = 0;
    return code != SQLITE_CORRUPT;
}
