/* Warnings of what a receiver of routers' exports missed. */
#pragma once

#include "decoder/input/catalog.h"

/* `extent` is the feed's lossy time in the question, and `when` says so in words. */
void export_losses_warn(const struct catalog *catalog, const struct feed *feed,
                        const struct export_loss *loss, struct span extent, const char *when);
