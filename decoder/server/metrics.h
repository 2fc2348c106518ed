/* The collector's /metrics. docs/api.md describes each. */
#pragma once

#include "decoder/server/question.h"

answerer metrics_answer;
