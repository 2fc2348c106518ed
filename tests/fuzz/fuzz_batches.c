/*
 * Any batches through the reader, the catalog, the join, a report and the ledger. A changed zstd
 * frame fails its checksum, so an input that is not one is taken as protobuf and compressed here.
 */
#include <stdlib.h>
#include <zstd.h>

#include "decoder/join/join.h"
#include "decoder/query/ledger.h"
#include "decoder/query/report.h"
#include "proto/frames.h"
#include "tests/fuzz/fuzz.h"

static void add_compressed(struct catalog *catalog, const uint8_t *data, size_t size)
{
    static ZSTD_CCtx *zstd;
    const size_t room = ZSTD_compressBound(size);
    void *frame = memory_alloc(room, 1);

    if (!zstd)
        zstd = memory_checked(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);

    const size_t frame_size = ZSTD_compress2(zstd, frame, room, data, size);
    REQUIRE(!ZSTD_isError(frame_size));
    catalog_add_batch_bytes(catalog, "input", frame, frame_size);
    free(frame);
}

static void make_report(struct catalog *catalog, const char *by)
{
    static FILE *nowhere;
    struct query query = QUERY_DEFAULTS;
    const struct traffic traffic = traffic_of_catalog(catalog);
    struct report report;
    struct error err;

    if (!nowhere)
        nowhere = memory_checked(fopen("/dev/null", "we"));
    REQUIRE(query_add_dimensions(&query, by, &err) == 0);
    report_init(&report, &query, catalog->names);
    if (report_make(&report, &traffic, &err) == 0)
        report_write_json(&report, catalog->warnings, nowhere);
    report_release(&report);
    query_release(&query);
}

static void make_ledger(struct catalog *catalog)
{
    const struct query query = QUERY_DEFAULTS;
    const struct traffic traffic = traffic_of_catalog(catalog);
    struct ledger ledger;
    struct error err;

    if (ledger_make(&ledger, &traffic, &query, &err) == 0)
        json_decref(ledger_json(&ledger));
    ledger_release(&ledger);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct names *names = names_new();
    struct warnings warnings = {0};
    struct catalog *catalog = catalog_new(fuzz_network(), names, &warnings);
    struct error err;

    if (frame_starts((struct bytes){data, size})) {
        input_of_bytes("", (struct bytes){data, size}, catalog->reader);
        catalog_add_batch_bytes(catalog, "input", data, size);
    } else {
        add_compressed(catalog, data, size);
    }
    if (catalog_settle(catalog, &err) == 0 && catalog->batch_count) {
        make_report(catalog, "user,program,src,dst,proto,reason");
        make_report(catalog, "link,time,direction");
        make_ledger(catalog);
    }
    catalog_free(catalog);
    warnings_release(&warnings);
    names_free(names);
    return 0;
}
