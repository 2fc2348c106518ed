/*
 * What a column of switch counters holds, by its heading. Besides our own keys, these are IF-MIB's
 * names as pollers and dashboards write them: "interface.ifHCInOctets {ifName: Et1}".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum column_role {
    /* A reading's values */
    HOLDS_IN_OCTETS,
    HOLDS_OUT_OCTETS,
    HOLDS_IN_DISCARDS,
    HOLDS_OUT_DISCARDS,
    HOLDS_SPEED,
    HOLDS_RESET,

    /* Whose reading it is */
    HOLDS_LINK,
    HOLDS_PORT_NAME,
    HOLDS_PORT_DESCRIPTION,
    HOLDS_PORT_ALIAS,
    HOLDS_PORT_INDEX,
    HOLDS_SWITCH_ADDRESS,
    HOLDS_SWITCH_NAME,

    HOLDS_TIME,
    HOLDS_LABELS,  /* several of the above: "ifName=Et1,source=edge1" */
    HOLDS_HEADING, /* where a row has one value, this column says which, */
    HOLDS_VALUE,   /* and this has it */
    HOLDS_RATE,    /* worked out from a counter, and so no running total */
    HOLDS_OTHER,
};

enum { READING_VALUE_COUNT = HOLDS_LINK, PORT_LABEL_COUNT = HOLDS_TIME - HOLDS_LINK };

/* Of two columns in one role, the higher counts. */
enum heading_rank { RANK_FALLBACK = 1, RANK_FOREIGN, RANK_OWN };

struct port_labels {
    const char *of[PORT_LABEL_COUNT]; /* by role less HOLDS_LINK; NULL where not given */
};

struct heading {
    enum column_role role;
    enum heading_rank rank;
    const char *name;
    struct port_labels labels; /* that the heading itself has */
};

/* Both cut the text into pieces, to which the result points. */
struct heading heading_parse(char *text);
void port_labels_parse(struct port_labels *labels, char *text);

/*
 * Ends *text at the first of the delimiters that no quote or backslash protects, and moves it on,
 * or to NULL after the last piece. Returns the piece.
 */
char *text_cut_piece(char **text, const char *delimiters);
