/* Facts in one SQLite file in the data folder. A write is a transaction that replaces old rows. */
#pragma once

#include "decoder/store/store.h"

struct store *sqlite_store_open(const char *data_folder, bool writes, struct error *err);
