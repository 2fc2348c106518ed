/* Pages of text that replace one another on a terminal, and follow one another anywhere else. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct screen;

/* It takes over the terminal if that is `wanted` and standard output is one. */
struct screen *screen_open(bool wanted);
void screen_close(struct screen *screen);

/* The terminal's height; 0 if it was not taken over. */
size_t screen_lines(const struct screen *screen);

/* Write a page to the stream, then show it; false if standard output is gone. */
FILE *screen_begin(struct screen *screen);
bool screen_show(struct screen *screen);

/* False if the user pressed q or a signal asked for a stop. */
bool screen_wait(const struct screen *screen, int64_t duration_ns);
