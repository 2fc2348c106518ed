/* What the server has for the console's sake: its files, and three routes. */
#pragma once

#include "decoder/server/question.h"

/* No reply if there is no file at that path. */
struct reply console_find_asset(const char *path);

answerer console_answer_info, console_answer_series, console_answer_fleet;
