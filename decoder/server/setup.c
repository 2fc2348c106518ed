#include "decoder/server/setup.h"

#include <stdlib.h>

#include "common/memory.h"

struct setup *setup_load(struct config *config, const struct setup_files *files, struct error *err)
{
    struct setup *setup = setup_hold(memory_alloc(1, sizeof *setup));

    setup->config = config;
    if (access_load(&setup->access, files->send_tokens, files->read_tokens, err) == 0 &&
        (!files->tls_cert ||
         certificate_load(&setup->certificate, files->tls_cert, files->tls_key, err) == 0))
        return setup;
    setup_drop(setup);
    return NULL;
}

struct setup *setup_hold(struct setup *setup)
{
    setup->holders++;
    return setup;
}

void setup_drop(struct setup *setup)
{
    if (!setup || --setup->holders > 0)
        return;
    certificate_release(&setup->certificate);
    access_release(&setup->access);
    config_free(setup->config);
    free(setup);
}
