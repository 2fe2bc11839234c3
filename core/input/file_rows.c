#include "core/input/file_rows.h"

#include <stdlib.h>

#include "core/input/invisible.h"
#include "core/payment/currency.h"

static bool check_currency(const char *currency, struct refusal *refusal)
{
    if (!currency[0] || currency_is_known(currency))
        return true;
    struct currency_code meant = currency_suggest(currency);
    return refuse(refusal, "currency", "unknown", "there is no currency %s%s%s%s",
                  currency_code(currency).text, *meant.text ? "; did you mean " : "", meant.text,
                  *meant.text ? "?" : "");
}

static bool check_run(const char *given, const char *run_id, struct refusal *refusal)
{
    return !given || !run_id || text_equal(given, run_id) ||
           refuse(refusal, "runId", "differs", "runId is \"%s\" but --run is \"%s\"", given,
                  run_id);
}

void file_rows_check(const struct file_rows *rows, struct file_row *row)
{
    struct command *given = row->command;
    if (!given)
        return;
    if (!invisible_check(given, &row->refusal) || !check_currency(given->currency, &row->refusal) ||
        !check_run(given->run_id, rows->run_id, &row->refusal)) {
        row->command = NULL;
    } else if (rows->run_id && !given->run_id) {
        given->run_id = rows->run_id;
        row->command = command_copy(given);
    }
    if (row->command != given)
        free(given);
}

bool file_rows_visit(struct file_rows *rows, const struct file_row *row, struct error *error)
{
    if (row->command && !row->command->refund_of)
        file_notes_check_amount(rows->notes, row->line, row->command);
    rows->count++;
    return rows->visit(rows->context, row, error);
}
