/* An input's text records: plain, or compressed as log rotation leaves them. */
#pragma once

#include "decoder/input/input.h"

bool text_input_recognise(struct bytes head, bool *compressed);
void text_input_read(const struct input *input, struct names *names,
                     const struct text_visitor *visitor);
