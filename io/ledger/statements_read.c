/* The reading half of io/ledger/statements.h. */
#include <stdlib.h>
#include <string.h>

#include "core/stripe/kind.h"
#include "io/ledger/facts.h"
#include "io/ledger/ledger.h"
#include "io/ledger/policy.h"
#include "io/ledger/statements.h"
#include "io/sys/log.h"

enum {
    /* A claim that starts again has cost as much as asking first costs in several, and it leaves
     * dead rows behind. */
    WARY_CLAIMS = 64
};

/* Where each column that a statement may return goes in a struct ledger_row. */
#define AT(field) offsetof(struct ledger_row, field)
static const struct column {
    const char *name;
    enum {
        TEXT,
        INT,
        INT64,
        FLAG,
        CURRENCY,
        STATE,
        KIND
    } type;
    size_t offset;
} columns[] = {
    {"id", TEXT, AT(command.id)},
    {"customer_id", TEXT, AT(command.customer_id)},
    {"amount", INT64, AT(command.amount)},
    {"currency", CURRENCY, AT(command.currency)},
    {"run_id", TEXT, AT(command.run_id)},
    {"payment_method", TEXT, AT(command.payment_method)},
    {"description", TEXT, AT(command.description)},
    {"metadata", TEXT, AT(command.metadata)},
    {"stripe_options", TEXT, AT(command.options)},
    {"refund_of", TEXT, AT(command.refund_of)},
    {"is_rest", FLAG, AT(command.is_rest)},
    {"paid_id", TEXT, AT(command.paid_id)},
    {"paid_amount", INT64, AT(command.paid_amount)},
    {"state", STATE, AT(state)},
    {"version", INT, AT(version)},
    {"attempt", INT, AT(attempt)},
    {"stripe_id", TEXT, AT(stripe_id)},
    {"lacks_command", FLAG, AT(lacks_command)},
    {"idempotency_key", TEXT, AT(key)},
    {"checks", INT, AT(checks)},
    {"endpoint", KIND, AT(kind)},
    {"api_version", TEXT, AT(api_version)},
    {"request", TEXT, AT(request)},
    {"used_method", TEXT, AT(used_method)},
    {"reason", TEXT, AT(reason)},
    {"detail", TEXT, AT(detail)},
    {"key_age_ms", INT64, AT(key_age_ms)},
    {"first_sent_ms", INT64, AT(first_sent_unix_ms)},
    {"released_ms", INT64, AT(released_unix_ms)},
    {"has_mismatch", FLAG, AT(has_mismatch)},
    {"lacks_approval", FLAG, AT(lacks_approval)},
    {"was_parked", FLAG, AT(was_parked)},
};

static void read_cell(const struct column *column, const PGresult *result, int i, int place,
                      struct ledger_row *row)
{
    void *field = (char *)row + column->offset;
    const char *text = db_text(result, i, place);
    switch (column->type) {
    case TEXT:
        *(const char **)field = text;
        break;
    case INT:
        *(int *)field = (int)db_integer(result, i, place);
        break;
    case INT64:
        *(int64_t *)field = db_integer(result, i, place);
        break;
    case FLAG:
        *(bool *)field = db_boolean(result, i, place);
        break;
    case CURRENCY:
        text_copy(field, sizeof row->command.currency, text);
        break;
    case STATE:
        INVARIANT(state_parse(text, field));
        break;
    case KIND:
        /* An imported doubt has no endpoint. */
        row->kind = text ? stripe_kind_named(text) : stripe_kind(STRIPE_PAYMENT_INTENTS);
        INVARIANT(row->kind);
        break;
    }
}

static struct ledger_row *add_rows(struct statements *statements, size_t count,
                                   struct op_result *out)
{
    out->rows = statements->rows =
        must_resize(statements->rows, out->row_count + count, sizeof *statements->rows);
    struct ledger_row *rows = statements->rows + out->row_count;
    out->row_count += count;
    return memset(rows, 0, count * sizeof *rows);
}

static void read_rows(struct statements *statements, const PGresult *result, struct op_result *out)
{
    int count = PQntuples(result);
    if (count == 0)
        return;
    struct ledger_row *rows = add_rows(statements, (size_t)count, out);
    for (const struct column *column = columns; column < columns + COUNT_OF(columns); column++) {
        int place = PQfnumber(result, column->name);
        for (int i = 0; place >= 0 && i < count; i++)
            read_cell(column, result, i, place, &rows[i]);
    }
}

/* The ledger names only the payments that it has not inserted, by their places, in rising order. */
static void read_claim(struct statements *statements, const PGresult *result, struct op_result *out)
{
    if (PQntuples(result) == 0)
        return;
    int known = db_text(result, 0, 0) ? PQntuples(result) : 0;
    statements->wary_claims =
        known > 0 ? WARY_CLAIMS : (int)max_i64(statements->wary_claims - 1, 0);
    out->is_over_cap = !db_boolean(result, 0, 1);
    struct ledger_row *row = add_rows(statements, statements->listed_count - (size_t)known, out);
    int next = 0;
    for (size_t i = 0; i < statements->listed_count; i++) {
        if (next < known && db_integer(result, next, 0) == (int64_t)i + 1)
            next++;
        else
            row++->command.id = statements->listed[i].id;
    }
}

/* The places come in rising order. */
static void mark_new_letters(const PGresult *places, struct ledger_op *op)
{
    int64_t place = 0;
    int next = 0;
    for (size_t i = 0; i < op->count && next < PQntuples(places); i++) {
        if (op->entries[i]->refusal && ++place == db_integer(places, next, 0)) {
            op->entries[i]->is_new_letter = true;
            next++;
        }
    }
}

/* Returns why nothing may be sent, if the policy cannot be read, and else NULL. */
static const char *read_policy(struct statements *statements, const PGresult *result,
                               struct ledger_user *user)
{
    struct policy fleet;
    bool is_read = policy_from_result(result, &fleet, &statements->bad_policy);
    if (is_read)
        user->in_force = policy_combine(&user->own, &fleet);
    facts_set_policy(&statements->facts, &user->in_force);
    statements->facts.is_paused |= !is_read;
    return is_read ? NULL : statements->bad_policy.message;
}

static struct op_result read_beat(struct statements *statements, const struct link *link,
                                  struct ledger_user *user)
{
    const PGresult *share = link_result(link, statements->main_place);
    const PGresult *retired = link_result(link, statements->main_place + 1);
    const PGresult *facts = link_result(link, statements->main_place + 2);
    const PGresult *news = link_result(link, statements->main_place + 3);
    if (db_integer(retired, 0, 0) > 0)
        log_line(LEVEL_WARN, "took_over", "took over %s open payments from a worker that is gone",
                 db_text(retired, 0, 0));
    facts_from_result(facts, &statements->facts);
    const char *bad_policy =
        read_policy(statements, link_result(link, statements->main_place + 4), user);
    struct op_result result = {
        .alive = PQntuples(share) > 0,
        .facts = statements->facts,
        .pause = bad_policy ? bad_policy : db_text(facts, 0, 1),
        .now_unix_ms = db_integer(news, 0, 0),
        .is_outdated = db_integer(news, 0, 1) > ledger_schema_version(),
        .has_due_sends = db_boolean(news, 0, 2),
        .drained = db_boolean(news, 0, 3),
        .has_due_follow_ups = db_boolean(news, 0, 4),
    };
    for (int i = 0; i < PQntuples(share); i++)
        result.shares[i] = strtod(PQgetvalue(share, i, 0), NULL);
    return result;
}

struct op_result statements_read(struct statements *statements, const struct link *link,
                                 struct ledger_user *user, struct ledger_op *op)
{
    if (op->kind == OP_BEAT)
        return read_beat(statements, link, user);
    const PGresult *fence = link_result(link, statements->open_place);
    struct op_result result = {.is_stale = op->kind != OP_RECORD &&
                                           !db_boolean(fence, 0, PQfnumber(fence, "is_current"))};
    (op->kind == OP_CLAIM ? read_claim : read_rows)(
        statements, link_result(link, statements->main_place), &result);
    read_rows(statements, link_result(link, statements->second_place), &result);
    read_rows(statements, link_result(link, statements->refunds_place), &result);
    mark_new_letters(link_result(link, statements->letters_place), op);
    return result;
}

void statements_free(struct statements *statements)
{
    columns_free(&statements->columns);
    free(statements->listed);
    free(statements->rows);
    facts_free(&statements->facts);
    *statements = (struct statements){0};
}
