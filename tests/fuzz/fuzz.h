/* What the fuzz targets share. scripts/fuzz builds and runs them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/config.h"

/* libFuzzer calls this with each input. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), no build option turns it off. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* The path of a private file with these bytes, until the next call. */
const char *fuzz_file(const void *data, size_t size);

/* config_load() of a file with these bytes. */
struct config *fuzz_load_config(const void *text, size_t size, struct error *err);

/* Two sites, a link at each, a service and a team. It lasts as long as the process. */
const struct config *fuzz_network(void);
