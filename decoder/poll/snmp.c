/* GET and GETBULK, between our cells and Net-SNMP's variables. session.c carries them. */
#include "decoder/poll/snmp.h"

#include "common/memory.h"
#include "decoder/poll/session.h"

enum { ROWS_PER_REQUEST = 20, ROWS_MAX = 1000000 };

static void add_variable(netsnmp_pdu *request, const struct snmp_column *column, uint32_t row)
{
    oid name[SNMP_ID_PARTS_MAX + 1];

    for (size_t i = 0; i < column->length; i++)
        name[i] = column->parts[i];
    name[column->length] = row;
    memory_checked(snmp_add_null_var(request, name, column->length + 1));
}

static bool is_in_column(const netsnmp_variable_list *variable, const struct snmp_column *column)
{
    if (variable->name_length != column->length + 1 || variable->type == SNMP_ENDOFMIBVIEW)
        return false;
    for (size_t i = 0; i < column->length; i++)
        if (variable->name[i] != column->parts[i])
            return false;
    return true;
}

static struct snmp_cell cell_of(const netsnmp_variable_list *variable,
                                const struct snmp_column *column)
{
    struct snmp_cell cell = {.column = column, .row = (uint32_t)variable->name[column->length]};

    switch (variable->type) {
    case ASN_COUNTER64:
        cell.has_number = true;
        cell.number = (uint64_t)variable->val.counter64->high << 32 | variable->val.counter64->low;
        break;
    case ASN_COUNTER:
    case ASN_GAUGE:
    case ASN_TIMETICKS:
        cell.has_number = true;
        cell.number = (uint32_t)*variable->val.integer;
        break;
    case ASN_OCTET_STR:
        if (variable->val_len)
            memcpy(cell.text, variable->val.string,
                   MIN_OF(variable->val_len, sizeof cell.text - 1));
        break;
    default:
        break;
    }
    return cell;
}

int snmp_client_get(struct snmp_client *client, struct snmp_cell *cells, size_t count,
                    int64_t *time_ns, struct error *err)
{
    netsnmp_pdu *request = session_new_request(SNMP_MSG_GET);
    size_t filled = 0;

    for (size_t i = 0; i < count; i++)
        add_variable(request, cells[i].column, cells[i].row);

    netsnmp_pdu *response = session_ask(client, request, time_ns, err);
    if (!response)
        return -1;
    for (const netsnmp_variable_list *variable = response->variables;
         variable && filled < count && is_in_column(variable, cells[filled].column);
         variable = variable->next_variable, filled++)
        cells[filled] = cell_of(variable, cells[filled].column);
    snmp_free_pdu(response);
    return filled == count ? 0 : error_set(err, "its answer is not to the question asked");
}

int snmp_client_walk(struct snmp_client *client, const struct snmp_column *column,
                     snmp_visitor *visit, void *context, struct error *err)
{
    uint32_t last_row = 0;
    int64_t time_ns;

    for (size_t rows = 0; rows < ROWS_MAX;) {
        netsnmp_pdu *request = session_new_request(SNMP_MSG_GETBULK);

        request->non_repeaters = 0;
        request->max_repetitions = ROWS_PER_REQUEST;
        add_variable(request, column, last_row);

        netsnmp_pdu *response = session_ask(client, request, &time_ns, err);
        if (!response)
            return -1;

        const netsnmp_variable_list *variable = response->variables;
        const bool is_empty = !variable;
        for (; variable && is_in_column(variable, column); variable = variable->next_variable) {
            const struct snmp_cell cell = cell_of(variable, column);

            if (cell.row <= last_row)
                break;
            last_row = cell.row;
            rows++;
            visit(context, &cell);
        }

        const bool ended = is_empty || variable;
        snmp_free_pdu(response);
        if (ended)
            return 0;
    }
    return error_set(err, "it lists more than %d interfaces", ROWS_MAX);
}
