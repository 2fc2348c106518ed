#include "decoder/server/certificate.h"

#include <gnutls/x509.h>
#include <string.h>
#include <time.h>

#include "common/log.h"

static int64_t find_expiry(gnutls_certificate_credentials_t credentials)
{
    gnutls_datum_t der;
    gnutls_x509_crt_t leaf = NULL;
    int64_t seconds = 0;

    if (gnutls_certificate_get_crt_raw(credentials, 0, 0, &der) >= 0 &&
        gnutls_x509_crt_init(&leaf) >= 0 &&
        gnutls_x509_crt_import(leaf, &der, GNUTLS_X509_FMT_DER) >= 0)
        seconds = gnutls_x509_crt_get_expiration_time(leaf);
    gnutls_x509_crt_deinit(leaf);
    return seconds;
}

int certificate_load(struct certificate *certificate, const char *chain_path, const char *key_path,
                     struct error *err)
{
    if (gnutls_load_file(chain_path, &certificate->chain_pem) < 0)
        return error_set(err, "cannot read %s: %m", chain_path);
    if (gnutls_load_file(key_path, &certificate->key_pem) < 0)
        return error_set(err, "cannot read %s: %m", key_path);

    int status = gnutls_certificate_allocate_credentials(&certificate->credentials);
    if (status >= 0)
        status =
            gnutls_certificate_set_x509_key_mem(certificate->credentials, &certificate->chain_pem,
                                                &certificate->key_pem, GNUTLS_X509_FMT_PEM);
    if (status < 0)
        return error_set(err, "%s and %s are not a PEM certificate and its key: %s", chain_path,
                         key_path, gnutls_strerror(status));
    certificate->expiry_seconds = find_expiry(certificate->credentials);
    if (certificate->expiry_seconds < time(NULL))
        log_warning("the certificate in %s has expired, so clients will refuse it", chain_path);
    return 0;
}

void certificate_release(struct certificate *certificate)
{
    if (certificate->credentials)
        gnutls_certificate_free_credentials(certificate->credentials);
    if (certificate->key_pem.data)
        explicit_bzero(certificate->key_pem.data, certificate->key_pem.size);
    gnutls_free(certificate->chain_pem.data);
    gnutls_free(certificate->key_pem.data);
}
