#include "core/input/csv_header.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/buffer.h"

const char *csv_column_field(enum column column)
{
    INVARIANT(column < COLUMN_METADATA_ITEM);
    return column == COLUMN_MAJOR_AMOUNT ? "amount"
                                         : command_field_name((enum command_field)column);
}

static const char *skip_punctuation(const char *name)
{
    for (;;) {
        if (strncmp(name, "\u00A0", 2) == 0)
            name += 2;
        else if (*name && isascii(*name) && !isalnum(*name))
            name++;
        else
            return name;
    }
}

bool csv_names_match(const char *a, const char *b)
{
    for (;; a++, b++) {
        a = skip_punctuation(a);
        b = skip_punctuation(b);
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

/* The column that --field names, or NULL. A JSON pointer is about records and names none. */
static const char *source_of(const struct command_rules *rules, enum column column)
{
    size_t length = strlen(csv_column_field(column));
    for (size_t i = rules->field_count; i-- > 0;) {
        const char *field = rules->fields[i];
        if (strncmp(field, csv_column_field(column), length) == 0 && field[length] == '=')
            return field[length + 1] == '/' ? NULL : field + length + 1;
    }
    return NULL;
}

/* A copy of KEY from "FIELD.KEY" or "FIELD[KEY]"; NULL for any other name. */
static char *item_key(const char *name)
{
    size_t prefix = strcspn(name, ".[");
    size_t length = strlen(name);
    bool bracketed = name[prefix] == '[' && name[length - 1] == ']';
    if (length < prefix + 2 || (!bracketed && name[prefix] != '.'))
        return NULL;
    return must_format("%.*s", (int)(length - prefix - 1 - bracketed), name + prefix + 1);
}

static enum column item_column(const char *name)
{
    char *key = item_key(name);
    char *field = must_format("%.*s", (int)strcspn(name, ".["), name);
    enum column column = !key                                      ? COLUMN_IGNORED
                         : strcasecmp(field, "metadata") == 0      ? COLUMN_METADATA_ITEM
                         : csv_names_match(field, "stripeOptions") ? COLUMN_OPTION_ITEM
                                                                   : COLUMN_IGNORED;
    free(field);
    free(key);
    return column;
}

enum column csv_column_named(const struct command_rules *rules, const char *name)
{
    for (enum column column = 0; *name && column < COLUMN_METADATA_ITEM; column++)
        if (source_of(rules, column) && csv_names_match(name, source_of(rules, column)))
            return column;
    for (enum column column = 0; column < COLUMN_METADATA_ITEM; column++) {
        bool is_amount = column == COLUMN_MINOR_AMOUNT || column == COLUMN_MAJOR_AMOUNT;
        bool replaced = is_amount ? source_of(rules, COLUMN_MINOR_AMOUNT) ||
                                        source_of(rules, COLUMN_MAJOR_AMOUNT)
                                  : source_of(rules, column) != NULL;
        if (!replaced && csv_names_match(name, csv_column_field(column)))
            return column;
    }
    return item_column(name);
}

static const char *name_of(const struct csv_header *header, enum column column)
{
    for (size_t i = 0; i < header->count; i++)
        if (header->columns[i].holds == column)
            return header->columns[i].name;
    return NULL;
}

static bool check_repeats(const struct csv_header *header, struct error *error)
{
    for (size_t i = 0; i < header->count; i++) {
        const struct csv_column *column = &header->columns[i];
        if (column->holds < COLUMN_METADATA_ITEM && name_of(header, column->holds) != column->name)
            return error_set(error, "the columns \"%s\" and \"%s\" both stand for %s; remove one",
                             name_of(header, column->holds), column->name,
                             csv_column_field(column->holds));
    }
    const char *minor = name_of(header, COLUMN_MINOR_AMOUNT);
    const char *major = name_of(header, COLUMN_MAJOR_AMOUNT);
    if (minor && major)
        return error_set(error,
                         "both \"%s\" and \"%s\" hold an amount; remove one, or choose with "
                         "--field amount=COLUMN or --field amountCents=COLUMN",
                         major, minor);
    return true;
}

static bool check_missing(const struct csv_header *header, const struct command_rules *rules,
                          struct error *error)
{
    for (enum column column = 0; column < COLUMN_METADATA_ITEM; column++)
        if (source_of(rules, column) && !name_of(header, column))
            return error_set(error, "there is no column for --field %s=%s",
                             csv_column_field(column), source_of(rules, column));
    if (!name_of(header, COLUMN_ORDER) && !name_of(header, COLUMN_EVENT))
        return error_set(error, "no column is orderId; name it with --field orderId=COLUMN");
    if (!name_of(header, COLUMN_CUSTOMER))
        return error_set(error, "no column is customerId; name it with --field customerId=COLUMN");
    if (!name_of(header, COLUMN_MINOR_AMOUNT) && !name_of(header, COLUMN_MAJOR_AMOUNT))
        return error_set(error, "no column is the amount; name it with --field amount=COLUMN "
                                "(79.99) or --field amountCents=COLUMN (7999)");
    if (!name_of(header, COLUMN_CURRENCY) && !rules->currency)
        return error_set(error, "no column is currency; pass --currency, or name it with "
                                "--field currency=COLUMN");
    return true;
}

bool csv_header_read(struct csv_header *header, const struct command_rules *rules,
                     const struct cell *cells, size_t count, struct error *error)
{
    struct buffer ignored = {0};
    header->count = count;
    header->columns = must_alloc(count, sizeof *header->columns);
    for (size_t i = 0; i < count; i++) {
        const char *name = cells[i].text;
        enum column holds = csv_column_named(rules, name);
        header->columns[i].holds = holds;
        bool is_item = holds == COLUMN_METADATA_ITEM || holds == COLUMN_OPTION_ITEM;
        header->columns[i].name = is_item ? item_key(name) : must_copy(name);
        if (holds == COLUMN_IGNORED && *name)
            buffer_format(&ignored, "%s%s", ignored.length ? ", " : "", name);
    }
    header->ignored = ignored.data;
    if (!check_repeats(header, error))
        return false;
    if (check_missing(header, rules, error))
        return true;
    return header->ignored &&
           error_set(error, "%s; the unused columns are %s", error->message, header->ignored);
}

void csv_header_free(struct csv_header *header)
{
    for (size_t i = 0; i < header->count; i++)
        free(header->columns[i].name);
    free(header->columns);
    free(header->ignored);
    *header = (struct csv_header){0};
}
