/* The server's TLS certificate and key. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdint.h>

#include "common/error.h"

/* All zero without TLS. */
struct certificate {
    gnutls_datum_t chain_pem, key_pem;
    gnutls_certificate_credentials_t credentials;
    int64_t expiry_seconds; /* Unix time; it may lie beyond what nanoseconds can hold */
};

/* Release it even if this fails. */
int certificate_load(struct certificate *certificate, const char *chain_path, const char *key_path,
                     struct error *err);
void certificate_release(struct certificate *certificate);
