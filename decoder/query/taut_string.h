/* The steadiest way for a running total to pass through a series of uncertain readings. */
#pragma once

#include <stddef.h>

/* At `x`, the total was between `low` and `high`. */
struct bounded_point {
    double x, low, high;
};

/*
 * Sets `y` to the shortest line through all the points, whose `x` must rise: the "taut string" of
 * statistics. It runs from the first point's high to the last one's low, so no line through them
 * has a lower greatest slope.
 *
 * Where the slope has a peak, the line runs from a high to a low. `shortfall`, which may be NULL,
 * gets for each point there how much steeper the line to it would be from middle to middle.
 */
void taut_string_fit(const struct bounded_point *points, size_t count, double *y,
                     double *shortfall);
