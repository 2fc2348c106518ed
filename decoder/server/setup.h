/*
 * All that a reload replaces. A setup never changes, and lives while anybody holds it: a request
 * ends under the one that it began with, so a reload waits for no request, nor any for a reload.
 */
#pragma once

#include <stdatomic.h>

#include "decoder/server/access.h"
#include "decoder/server/certificate.h"

/* Paths, or NULL. */
struct setup_files {
    const char *tls_cert, *tls_key, *send_tokens, *read_tokens;
};

struct setup {
    struct config *config;
    struct access access;
    struct certificate certificate;
    atomic_size_t holders;
};

/* Takes the configuration over, even if it fails. The caller is the first holder. */
struct setup *setup_load(struct config *config, const struct setup_files *files, struct error *err);

struct setup *setup_hold(struct setup *setup);

/* Accepts NULL. */
void setup_drop(struct setup *setup);
