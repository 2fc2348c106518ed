/* The tables. The text is spelt out, not made from the dimensions, because a version never changes.
 */
#include "decoder/store/sqlite/internal.h"

/* Rows hold ids into `names`, with 0 for null; the views hold the text. `time` is Unix seconds. */
#define NAME(column) "(SELECT text FROM names WHERE id = r." #column ") AS " #column
#define OWNER_COLUMNS                                                             \
    "user INTEGER, team INTEGER, program INTEGER, service INTEGER, link INTEGER," \
    "direction INTEGER, basis INTEGER, reason INTEGER"
#define OWNER_NAMES                                                             \
    NAME(user)                                                                  \
    "," NAME(team) "," NAME(program) "," NAME(service) "," NAME(link) "," NAME( \
        direction) "," NAME(basis) "," NAME(reason)
#define DETAIL_COLUMNS                                                                            \
    OWNER_COLUMNS ", script INTEGER, job INTEGER, host INTEGER, dataset INTEGER,"                 \
                  "peer_user INTEGER, peer_program INTEGER, peer_host INTEGER, src_site INTEGER," \
                  "dst_site INTEGER, proto INTEGER, port INTEGER, vlan INTEGER"
#define DETAIL_NAMES                                                                              \
    OWNER_NAMES                                                                                   \
    "," NAME(script) "," NAME(job) "," NAME(host) "," NAME(dataset) "," NAME(peer_user) "," NAME( \
        peer_program) "," NAME(peer_host) "," NAME(src_site) "," NAME(dst_site) ", proto, "       \
                                                                                "port, vlan"

/* The key lets a drill-down into one user skip everyone else's rows. */
#define TIER(name, columns, names)                                                               \
    "CREATE TABLE " name "_rows (time INTEGER, row INTEGER, counted INTEGER, bytes INTEGER,"     \
    "  ip_bytes INTEGER, packets INTEGER, variance REAL," columns ","                            \
    "  PRIMARY KEY (time, user, row)) WITHOUT ROWID;"                                            \
    "CREATE VIEW " name " AS SELECT time," names ", counted, bytes, ip_bytes, packets, variance" \
    "  FROM " name "_rows AS r;"

/* clang-format off */
static const char *const upgrades[] = {
    "CREATE TABLE names (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);"
    TIER("minutes", DETAIL_COLUMNS, DETAIL_NAMES)
    TIER("hours", DETAIL_COLUMNS, DETAIL_NAMES)
    TIER("owner_minutes", OWNER_COLUMNS, OWNER_NAMES)
    TIER("owner_hours", OWNER_COLUMNS, OWNER_NAMES)
    TIER("owner_days", OWNER_COLUMNS, OWNER_NAMES)
    "CREATE TABLE periods (tier TEXT, time INTEGER, rows INTEGER NOT NULL, stale INTEGER NOT NULL,"
    "  PRIMARY KEY (tier, time)) WITHOUT ROWID;"
    "CREATE INDEX stale_periods ON periods (time) WHERE stale;"
    "CREATE TABLE hour_ages (time INTEGER PRIMARY KEY, written_ns INTEGER NOT NULL,"
    "  state INTEGER NOT NULL);"
    "CREATE TABLE coverage (link TEXT NOT NULL, point TEXT NOT NULL, site TEXT NOT NULL,"
    "  interval_ns INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL);"
    "CREATE INDEX coverage_by_end ON coverage (end_ns);"
    "CREATE TABLE warnings (code TEXT NOT NULL, link TEXT NOT NULL, message TEXT NOT NULL,"
    "  start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL);"
    "CREATE INDEX warnings_by_end ON warnings (end_ns);"
    "CREATE TABLE counters (time_ns INTEGER, link TEXT, in_octets INTEGER, out_octets INTEGER,"
    "  in_discards INTEGER, out_discards INTEGER, speed_bps INTEGER, flags INTEGER,"
    "  PRIMARY KEY (time_ns, link)) WITHOUT ROWID;",
};
/* clang-format on */

const struct schema sqlite_schema = {.upgrades = upgrades, .version = COUNT_OF(upgrades)};
