#include "core/input/csv_row.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "core/input/json_text.h"
#include "core/payment/money.h"
#include "core/payment/refusal.h"

#define DIGITS "0123456789"

/* A row on its way to being the JSON of a command. */
struct draft {
    json_t *fields;
    json_t *metadata;
    json_t *options;
    const char *major_amount;
    struct refusal *refusal;
};

static bool is_total(const char *id)
{
    static const char *const words[] = {"total", "totals", "subtotal", "grand total", "sum"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (csv_names_match(id, words[i]))
            return true;
    return false;
}

static bool is_digits(const char *text)
{
    return *text && !text[strspn(text, DIGITS)];
}

/* 1.2E+11, 1001.0 or 1,001,234: a number that was formatted, and perhaps rounded. */
static bool is_formatted_number(const char *id)
{
    size_t whole = strspn(id, DIGITS);
    const char *rest = id + whole;
    if (whole == 0 || !*rest)
        return false;
    bool has_mark = *rest == '.' || *rest == ',';
    const char *exponent = has_mark ? rest + 1 + strspn(rest + 1, DIGITS) : rest;
    if (*exponent == 'E' || *exponent == 'e')
        return exponent[1] == '+' ? is_digits(exponent + 2) : has_mark && is_digits(exponent + 1);
    if (has_mark && (strcmp(rest + 1, "0") == 0 || strcmp(rest + 1, "00") == 0))
        return true;
    while (*rest == ',' && strspn(rest + 1, DIGITS) == 3)
        rest += 4;
    return whole <= 3 && !*rest;
}

static bool is_formula(const char *id)
{
    return id[0] == '=' ||
           (id[0] == '#' && (strchr("!?#", id[strlen(id) - 1]) || strcmp(id, "#N/A") == 0));
}

/* A changed id would be a new payment, and so a second charge. */
static bool check_id(const char *field, const char *id, struct refusal *refusal)
{
    if (is_total(id))
        return refuse(refusal, "row", "total", "this is a row of totals (\"%s\"); remove it", id);
    if (is_formatted_number(id))
        return refuse(refusal, "row", "damaged_id",
                      "%s \"%s\" is a number that a spreadsheet has reformatted; make the column "
                      "text and export it again",
                      field, id);
    if (is_formula(id))
        return refuse(refusal, "row", "damaged_id", "%s %s is a spreadsheet's formula or error",
                      field, refusal_show_text(id).text);
    return true;
}

static bool add_items(struct draft *draft, json_t *group, const char *field, const char *text)
{
    json_t *items = json_text_read(text, strlen(text), draft->refusal);
    bool added = json_object_update(group, items) == 0;
    json_decref(items);
    return added || refuse(draft->refusal, field, "type", "%s is not a JSON object", field);
}

static bool add_cell(struct draft *draft, const struct csv_column *column, const struct cell *cell)
{
    bool is_option = column->holds == COLUMN_OPTIONS || column->holds == COLUMN_OPTION_ITEM;
    json_t *group = is_option ? draft->options : draft->metadata;
    const char *group_name = is_option ? "stripeOptions" : "metadata";
    if (column->holds == COLUMN_METADATA || column->holds == COLUMN_OPTIONS)
        return add_items(draft, group, group_name, cell->text);
    bool is_item = column->holds == COLUMN_METADATA_ITEM || column->holds == COLUMN_OPTION_ITEM;
    const char *field = is_item ? column->name : csv_column_field(column->holds);
    if (json_object_set_new(is_item ? group : draft->fields, field,
                            json_stringn(cell->text, cell->length)) != 0)
        return refuse(draft->refusal, "row", "encoding",
                      "%s is not UTF-8; save the file as \"CSV UTF-8\"",
                      is_item ? group_name : field);
    if (column->holds == COLUMN_MAJOR_AMOUNT)
        draft->major_amount = cell->text;
    bool is_id = column->holds == COLUMN_ORDER || column->holds == COLUMN_EVENT ||
                 column->holds == COLUMN_CUSTOMER || column->holds == COLUMN_KEY;
    return !is_id || check_id(field, cell->text, draft->refusal);
}

static bool add_cells(struct draft *draft, const struct csv_header *header,
                      const struct cell *cells)
{
    for (size_t i = 0; i < header->count; i++) {
        const struct csv_column *column = &header->columns[i];
        if (cells[i].length == 0)
            continue;
        if (column->holds != COLUMN_IGNORED && !add_cell(draft, column, &cells[i]))
            return false;
        if (i > 0 && !*column->name && column[-1].holds == COLUMN_MAJOR_AMOUNT &&
            is_digits(cells[i].text))
            return refuse(draft->refusal, "row", "split_amount",
                          "\"%s\" stands under no name, right after the amount; put an amount "
                          "with a comma in quotes",
                          cells[i].text);
    }
    if (json_object_size(draft->options) > 0)
        json_object_set(draft->fields, "stripeOptions", draft->options);
    return json_object_size(draft->metadata) == 0 ||
           json_object_set(draft->fields, "metadata", draft->metadata) == 0;
}

static bool has(const struct draft *draft, enum column column)
{
    return json_object_get(draft->fields, csv_column_field(column)) != NULL;
}

/* The advice for a record that lacks a field would not fit a cell that is empty. */
static bool check_filled(const struct draft *draft, const struct command_rules *rules)
{
    enum column empty = COLUMN_IGNORED;
    if (!has(draft, COLUMN_ORDER) && !has(draft, COLUMN_EVENT))
        empty = COLUMN_ORDER;
    else if (!has(draft, COLUMN_CUSTOMER))
        empty = COLUMN_CUSTOMER;
    else if (!has(draft, COLUMN_MINOR_AMOUNT) && !has(draft, COLUMN_MAJOR_AMOUNT))
        empty = COLUMN_MAJOR_AMOUNT;
    else if (!has(draft, COLUMN_CURRENCY) && !rules->currency)
        empty = COLUMN_CURRENCY;
    return empty == COLUMN_IGNORED ||
           refuse(draft->refusal, csv_column_field(empty), "missing",
                  "%s is empty; fill it in, or remove the row if it holds totals or a remark",
                  csv_column_field(empty));
}

static bool convert_amount(struct draft *draft, const struct command_rules *rules)
{
    if (!draft->major_amount)
        return true;
    const char *given = json_string_value(json_object_get(draft->fields, "currency"));
    given = given ? given : rules->currency;
    char currency[4];
    int64_t amount = 1; /* with a bad currency, the row is refused for that */
    struct error error;
    if (money_parse_currency(given, currency) &&
        !money_parse_major(draft->major_amount, currency, &amount, &error))
        return refuse(draft->refusal, "amount", "unreadable", "amount %s %s",
                      refusal_show_text(draft->major_amount).text, error.message);
    return json_object_set_new(draft->fields, "amountCents", json_integer(amount)) == 0;
}

struct command *csv_row_read(const struct csv_header *header, const struct command_rules *rules,
                             const struct cell *cells, size_t count, struct refusal *refusal)
{
    if (count != header->count) {
        refusal_format(refusal, "row", "width", "the header has %zu cells and this row %zu%s",
                       header->count, count,
                       count > header->count ? "; put a value that holds the separator in quotes"
                                             : "; the row is cut short, or is no payment");
        return NULL;
    }
    struct draft draft = {json_object(), json_object(), json_object(), NULL, refusal};
    bool complete = add_cells(&draft, header, cells) && check_filled(&draft, rules) &&
                    convert_amount(&draft, rules);
    struct command_rules own_names = *rules;
    own_names.field_count = 0;
    struct command *command =
        complete ? command_from_json(&own_names, draft.fields, refusal) : NULL;
    json_decref(draft.fields);
    json_decref(draft.metadata);
    json_decref(draft.options);
    return command;
}
