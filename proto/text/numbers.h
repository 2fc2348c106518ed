/* Whole numbers as spreadsheets and programs that know only floats write them. */
#pragma once

#include <stddef.h>

#include "common/error.h"

enum { PLAIN_NUMBER_SIZE = 64 };

/* "1.2e+13" may be exact or rounded. Only the file's other numbers can tell. */
struct precision {
    size_t needed; /* significant digits that its writer must keep for it to be exact */
    size_t shown;  /* that the writer evidently keeps */
};

/* Digits alone for "1,234,567.00" or "1.25E+2". Other text is copied, for its parser to judge. */
int number_make_plain(const char *text, char delimiter, char plain[PLAIN_NUMBER_SIZE],
                      struct precision *precision, struct error *err);
