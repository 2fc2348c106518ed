#include "decoder/cli/suspects.h"

#include <stdlib.h>

#include "decoder/cli/table.h"

void print_suspects(const struct map *suspects, const struct catalog *catalog, FILE *out)
{
    if (!suspects->count)
        return;

    const bool have_reasons = ((const struct suspect *)map_item(suspects, 0))->key.reason;
    struct table table = {0};

    fputc('\n', out);
    table_add_column(&table, have_reasons ? "UNATTRIBUTED AT" : "CLIENT WITHOUT AGENT", ALIGN_LEFT);
    table_add_column(&table, have_reasons ? "BYTES" : "BILLED TO SERVER", ALIGN_RIGHT);
    if (have_reasons)
        table_add_column(&table, "REASON", ALIGN_LEFT);
    table_add_column(&table, "FIX", ALIGN_LEFT);
    for (size_t i = 0; i < suspects_listed(suspects); i++) {
        const struct suspect *suspect = map_item(suspects, i);
        char *fix = suspect_suggest_fix(suspect, catalog), address[ADDR_TEXT_SIZE];

        table_add_text(&table, share_addr_format(&suspect->key.addr, address));
        table_add_bytes(&table, (double)suspect->bytes);
        if (have_reasons)
            table_add_text(&table, reason_name(suspect->key.reason));
        table_add_text(&table, fix);
        free(fix);
    }
    table_print(&table, out);
}
