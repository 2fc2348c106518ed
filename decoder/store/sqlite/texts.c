/* Rows hold each text as its id in the table `names`, with 0 for null. */
#include "decoder/store/sqlite/internal.h"

struct stored_text {
    const char *text; /* its address is as good as its content: names and words stay put */
    int64_t id;
};

struct loaded_text {
    uint64_t key; /* the id in the database, and the column */
    uint32_t value;
    bool loaded;
};

struct text_writer text_writer_make(struct database *db, const struct names *names)
{
    return (struct text_writer){db, names, MAP_OF(struct stored_text, text)};
}

int64_t text_writer_id(struct text_writer *writer, const struct column *column, const void *value)
{
    char unused[VALUE_TEXT_SIZE];
    const char *text = column_format(column, value, writer->names, unused);

    if (!text)
        return 0;

    struct stored_text *stored = map_obtain(&writer->ids, &text);

    if (!stored->id)
        stored->id =
            database_number(writer->db, 0, "SELECT id FROM names WHERE text = ?", "t", text);
    if (!stored->id)
        stored->id = database_number(writer->db, 0,
                                     "INSERT INTO names (text) VALUES (?) RETURNING id", "t", text);
    return stored->id;
}

struct text_reader text_reader_make(struct database *db, struct names *names)
{
    return (struct text_reader){db, names, MAP_OF(struct loaded_text, key)};
}

uint32_t text_reader_value(struct text_reader *reader, const struct column *column, int64_t id)
{
    struct loaded_text *text = map_obtain(
        &reader->values, &(uint64_t){(uint64_t)id * COLUMNS_MAX + (uint64_t)(column - columns)});

    if (!text->loaded) {
        sqlite3_stmt *row =
            database_query(reader->db, "SELECT text FROM names WHERE id = ?", "i", id);

        while (database_next(reader->db, row))
            text->value = column_value_of_text(column, column_text(row, 0), reader->names);
        text->loaded = true;
    }
    return text->value;
}

int64_t sqlite_only_user(struct database *db, const struct row_request *request)
{
    const struct condition *only = query_only_user(request->filter);

    if (!only || !(tier_columns(request->unit, request->shape) & SHARE_COLUMN(user)))
        return ANY_USER;
    if (only->number == NAME_NONE)
        return 0;
    return database_number(db, NO_SUCH_USER, "SELECT id FROM names WHERE text = ?", "t",
                           names_text(request->names, only->number));
}
