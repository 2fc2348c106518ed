/*
 * Rollups in one SQLite file. Minutes are written as they are joined. Hours and days are summed
 * from them afterwards; until then, and again after any change, they are stale and a scan reads the
 * finer tier.
 */
#pragma once

#include "decoder/store/store.h"

#define SQLITE_STORE_FILE "rollups.sqlite"

struct store *sqlite_store_open(const char *data_folder, bool writes, struct error *err);
