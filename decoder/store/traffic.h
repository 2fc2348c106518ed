/* Questions answered from a store alone, without the collector's batches. */
#pragma once

#include "decoder/store/store.h"

/* The catalog gathers their notes. */
struct traffic traffic_of_store(struct store *store, struct catalog *catalog);
