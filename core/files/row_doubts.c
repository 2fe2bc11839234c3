#include "core/files/row_doubts.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/files/figure.h"
#include "core/payment/currency.h"
#include "core/payment/stripe_options.h"
#include "core/records/stray_split.h"
#include "core/records/vocabulary.h"

enum {
    COLUMNS_MAX = 4096, /* JSON Lines may name new members without end */
    VALUE_SIZE = 128,
};

struct reading {
    enum saying says;
    bool is_harmless; /* as a status */
};

struct column_history {
    struct column_meaning meaning;
    enum split_part split;
    struct known_value {
        char text[40];
        struct reading reading;
    } known[64]; /* by hash: rows tend to repeat a few values, which are then looked up once */
    struct odd_rows unknown_statuses;
    char usual[VALUE_SIZE]; /* the first value that raised no doubt */
    int64_t usual_line;     /* 0 before there is one */
    bool is_usual_credit;
    bool has_figure;    /* in some row so far */
    int64_t blank_line; /* the first row in which a column of what is due is empty; or 0 */
    char name[];
};

/* One row under way. */
struct judging {
    const struct row_evidence *row;
    struct row_history *history;
    struct doubts *doubts;
    struct column_meaning taken; /* of the amount's own column */

    /* These are judged together, once all of the row's values are known. */
    const struct ignored_value *paid, *partly_paid;
    int64_t paid_sum;
    int64_t counted_sum; /* of whole numbers that may be no money */
    int64_t total;       /* 0 without one */
    bool is_due; /* the amount is what is due: by its own name, or by a column that agrees */
};

static struct column_history *column_named(struct judging *judging, const char *name)
{
    struct text_table *columns = &judging->history->columns;
    struct column_history *column = text_table_get(columns, name);
    if (column)
        return column;
    if (columns->count == COLUMNS_MAX)
        text_table_free_with_values(columns);
    column = must_alloc(1, sizeof *column + strlen(name) + 1);
    column->meaning = vocabulary_name(name, judging->row->of_refunds);
    column->split = split_part_named(name);
    memcpy(column->name, name, strlen(name));
    text_table_add(columns, column->name, column);
    return column;
}

/* Messages */

/* `more` continues the sentence. */
static void doubt_value(const struct judging *judging, enum doubt doubt,
                        const struct ignored_value *value, const char *more)
{
    const struct row_evidence *row = judging->row;
    doubts_add(judging->doubts, doubt, row->line, "%s %" PRId64 " has %s in the %s%s %s%s",
               row->unit, row->line, refusal_show_text(value->cell.text).text,
               value->is_let_through ? "" : "ignored ", row->is_json ? "field" : "column",
               refusal_show_text(value->name).text, more);
}

static struct shown show_assignment(const char *name, const char *value)
{
    char text[2 * VALUE_SIZE];
    snprintf(text, sizeof text, "%s=%s", name, value);
    return refusal_show_text(text);
}

/* The advice takes the rows of one value. Leaving out one value would let other doubts pass. */
static void doubt_choice(struct judging *judging, enum doubt doubt,
                         const struct ignored_value *value)
{
    const struct column_history *column = column_named(judging, value->name);
    char advice[200] = "";
    bool is_remark = column->meaning.topic == TOPIC_OTHER || column->meaning.topic == TOPIC_LABEL;
    if (column->usual_line && !is_remark)
        snprintf(advice, sizeof advice, " (--where %s takes only rows like %s %" PRId64 ")",
                 show_assignment(value->name, column->usual).text, judging->row->unit,
                 column->usual_line);
    else if (!is_remark)
        snprintf(advice, sizeof advice, " (choose rows with --where %s)",
                 show_assignment(value->name, "VALUE").text);
    doubt_value(judging, doubt, value, advice);
}

static void doubt_amount(struct judging *judging, const struct ignored_value *value,
                         bool is_candidate)
{
    const struct row_evidence *row = judging->row;
    const struct command *command = row->command;
    struct short_text amount = {"zero"};
    if (command && !judging->row->of_refunds)
        amount = money_text(command->amount, command->currency);
    else if (command && command->major_amount)
        text_copy(amount.text, sizeof amount.text, command->major_amount);
    else if (command)
        snprintf(amount.text, sizeof amount.text, "%" PRId64, command->amount);
    bool is_minor = column_named(judging, value->name)->meaning.is_minor ||
                    (row->is_amount_minor && !strpbrk(value->cell.text, ".,"));
    char advice[120] = "";
    if (is_candidate)
        snprintf(advice, sizeof advice, " (--field %s takes that one)",
                 show_assignment(is_minor ? "amountCents" : "amount", value->name).text);
    char more[320];
    snprintf(more, sizeof more, ", but its amount is %s, from %s%s", amount.text,
             refusal_show_text(row->amount_name).text, advice);
    doubt_value(judging, DOUBT_OTHER_AMOUNT, value, more);
}

/* Rows that stand out */

/* Notes a row of either sort. True if odd rows are to be reported now. */
static bool note_sort(struct odd_rows *rows, bool is_odd, const char *text, int64_t line)
{
    if (is_odd) {
        if (rows->count == 0)
            text_copy(rows->first, sizeof rows->first, text);
        if (rows->count < DOUBT_ROWS_MAX)
            rows->lines[rows->count] = line;
        rows->count++;
    } else if (!rows->other_line) {
        text_copy(rows->other, sizeof rows->other, text);
        rows->other_line = line;
    }
    return rows->count > 0 && rows->other_line;
}

/* `what` and `advice` continue the sentence after the odd value and the other one. */
static void doubt_odd_rows(const struct judging *judging, enum doubt doubt, struct odd_rows *rows,
                           const char *what, const char *advice)
{
    const char *unit = judging->row->unit;
    int64_t listed = min_i64(rows->count, DOUBT_ROWS_MAX);
    for (int64_t i = 0; i < listed; i++)
        doubts_add(judging->doubts, doubt, rows->lines[i],
                   "%s %" PRId64 " has %s %s, and %s %" PRId64 " has %s%s", unit, rows->lines[i],
                   refusal_show_text(rows->first).text, what, unit, rows->other_line,
                   refusal_show_text(rows->other).text, advice);
    judging->doubts->of[doubt].count += rows->count - listed;
    rows->count = 0;
}

/* A word that all rows share tells none apart. Beside another, one that is not known may mean
 * anything, such as "paid". */
static void check_status_mix(const struct judging *judging, struct column_history *column,
                             const struct ignored_value *value, bool is_harmless)
{
    struct odd_rows *rows = &column->unknown_statuses;
    const char *text = value->cell.text;
    bool is_second_word = column->meaning.bearing == BEARS_SURELY && rows->count > 0 &&
                          strncasecmp(rows->first, text, sizeof rows->first - 1) != 0;
    if (is_second_word)
        note_sort(rows, false, text, judging->row->line);
    if (!note_sort(rows, !is_harmless, text, judging->row->line))
        return;
    char what[200];
    char advice[200];
    snprintf(what, sizeof what, "under %s, which is not known to mean that money is due",
             refusal_show_text(value->name).text);
    snprintf(advice, sizeof advice, " (--where %s takes only rows like that)",
             show_assignment(value->name, rows->other).text);
    doubt_odd_rows(judging, DOUBT_STATUS, rows, what, is_harmless ? advice : "");
}

static void check_id_style(const struct judging *judging)
{
    const char *id = judging->row->command->order_id;
    struct odd_rows *rows = &judging->history->credit_ids;
    if (note_sort(rows, vocabulary_is_credit_id(id), id, judging->row->line))
        doubt_odd_rows(judging, DOUBT_CREDIT, rows, "for its id, as a credit note would", "");
}

/* Words */

static struct reading read_words(const struct judging *judging, struct column_history *column,
                                 const char *text)
{
    if (!*text || (column->meaning.topic == TOPIC_OTHER && !isalpha((unsigned char)*text)))
        return (struct reading){SAYS_NOTHING, false};
    struct known_value *known = &column->known[text_hash(text).hash % COUNT_OF(column->known)];
    if (strcmp(known->text, text) == 0)
        return known->reading;
    bool of_refunds = judging->row->of_refunds;
    enum saying says = vocabulary_value(&column->meaning, text, of_refunds);
    known->reading = (struct reading){
        says, column->meaning.bearing != BEARS_NOT &&
                  (says == SAYS_PARTLY_PAID || vocabulary_is_harmless(text, of_refunds))};
    text_copy(known->text, sizeof known->text, strlen(text) < sizeof known->text ? text : "");
    return known->reading;
}

/* Whether the row is of another kind than the first, or a record that may be no command. */
static bool is_odd_kind(const struct judging *judging, const struct column_history *column,
                        const struct ignored_value *value, enum saying says)
{
    const char *text = value->cell.text;
    bool is_record_type = *text && judging->row->is_json && column->meaning.is_record_type;
    if (is_record_type && value->is_let_through)
        return vocabulary_denies_money(text, judging->row->of_refunds);
    if (is_record_type)
        return column->usual_line ? strncasecmp(column->usual, text, VALUE_SIZE - 1) != 0
                                  : !vocabulary_asks_for_money(text, judging->row->of_refunds);
    /* A list of credits may be refunded, and so may a list of invoices, but hardly both at once. */
    enum column_topic topic = column->meaning.topic;
    return judging->row->of_refunds && column->usual_line &&
           (topic == TOPIC_TYPE || topic == TOPIC_SIGN || topic == TOPIC_CREDIT_FLAG) &&
           column->is_usual_credit != (says == SAYS_CREDIT);
}

/* A day on which to charge stands in every row, and a day of payment only in those that are paid.
 */
static bool is_odd_date(const struct column_history *column, const char *text)
{
    return column->meaning.topic == TOPIC_PAID_WHEN && column->usual_line &&
           !*column->usual != !*text;
}

static void check_words(struct judging *judging, struct column_history *column,
                        const struct ignored_value *value)
{
    const char *text = value->cell.text;
    struct reading reading = read_words(judging, column, text);
    enum saying says = reading.says;
    bool is_flag =
        column->meaning.topic == TOPIC_STOP_FLAG || column->meaning.topic == TOPIC_PAID_WHEN;
    if (column->meaning.topic == TOPIC_STATUS && column->meaning.bearing != BEARS_NOT && *text &&
        (says == SAYS_NOTHING || says == SAYS_PARTLY_PAID))
        check_status_mix(judging, column, value, reading.is_harmless);
    if (says == SAYS_STOP) {
        doubt_choice(judging, DOUBT_STATUS, value);
    } else if (is_odd_date(column, text)) {
        char more[80];
        snprintf(more, sizeof more, ", unlike %s %" PRId64 ", so the rows with a date may be paid",
                 judging->row->unit, column->usual_line);
        doubt_value(judging, DOUBT_STATUS, value, more);
    } else if (says == SAYS_PARTLY_PAID) {
        judging->partly_paid = value;
    } else if (says == SAYS_CREDIT && !judging->row->of_refunds) {
        doubt_choice(judging, DOUBT_CREDIT, value);
    } else if (says == SAYS_NO_INVOICE || is_odd_kind(judging, column, value, says)) {
        doubt_choice(judging, DOUBT_TYPE, value);
    } else if (!column->usual_line && (*text || is_flag)) {
        text_copy(column->usual, sizeof column->usual, text);
        column->usual_line = judging->row->line;
        column->is_usual_credit = says == SAYS_CREDIT;
    }
}

/* Figures */

/* Beside an amount in cents, a whole number may be in either unit. */
static bool read_size(const struct judging *judging, const struct column_meaning *column,
                      const struct figure *figure, const char *currency, int64_t *size)
{
    struct error ignored;
    bool is_read = !column->is_minor && figure_size(figure, false, currency, size, &ignored);
    int64_t minor;
    if ((is_read && *size == judging->row->command->amount) ||
        !(column->is_minor || judging->row->is_amount_minor) ||
        !figure_size(figure, true, currency, &minor, &ignored))
        return is_read;
    *size = minor;
    return true;
}

static bool agrees_in(const struct judging *judging, const struct column_meaning *column,
                      const struct figure *figure, const char *currency)
{
    int64_t amount;
    int64_t size;
    struct error ignored;
    return command_amount_in(judging->row->command, currency, &amount, &ignored) &&
           read_size(judging, column, figure, currency, &size) && size == amount;
}

/* Whether the figure is the row's amount, but for its sign. A refund's currency may be known only
 * later, so one with each number of decimals is tried. */
static bool agrees(const struct judging *judging, const struct column_meaning *column,
                   const struct figure *figure)
{
    const struct command *command = judging->row->command;
    if (*command->currency)
        return agrees_in(judging, column, figure, command->currency);
    static const char *const currencies[] = {"usd", "eur", "gbp", "jpy", "kwd"};
    bool is_same = text_equal(command->major_amount, figure->text);
    for (size_t i = 0; !is_same && i < COUNT_OF(currencies); i++)
        is_same = agrees_in(judging, column, figure, currencies[i]);
    return is_same;
}

/* Digits with nothing of money about them: no sign, no currency and no decimals. */
static bool is_count(const struct cell *cell)
{
    const char *end = cell->text + strspn(cell->text, "0123456789");
    while (*end && strchr(",.' ", *end) && strspn(end + 1, "0123456789") == 3)
        end += 4;
    return !*end && !cell->sign;
}

static void check_charge_figure(struct judging *judging, const struct column_meaning *column,
                                const struct ignored_value *value, const struct figure *figure)
{
    bool is_same = agrees(judging, column, figure);
    int64_t size = 0;
    bool has_size = read_size(judging, column, figure, judging->row->command->currency, &size);
    bool is_whole = column->sum == SUM_DUE || column->sum == SUM_TOTAL;
    if (column->may_count && !is_same && is_count(&value->cell)) {
        judging->counted_sum += column->sum == SUM_PAID ? size : 0;
    } else if ((figure->is_negative && (is_whole || (is_same && column->sum == SUM_OTHER))) ||
               (is_same && column->sum == SUM_CREDIT)) {
        doubt_value(judging, DOUBT_CREDIT, value, ", which makes it a credit");
    } else if (column->sum == SUM_DUE) {
        judging->is_due |= is_same;
        if (!is_same)
            doubt_amount(judging, value, true);
    } else if (column->sum == SUM_TOTAL) {
        judging->total = max_i64(judging->total, size);
    } else if (column->sum != SUM_OTHER && (size > 0 || !has_size)) {
        judging->paid = judging->paid ? judging->paid : value;
        judging->paid_sum += size;
    }
}

/* Some programs leave the balance of a paid invoice empty. A column that is empty throughout says
 * nothing, so an empty cell may come into doubt only by a later row. */
static void check_blank_due(struct judging *judging, struct column_history *column,
                            const struct ignored_value *value, bool is_figure)
{
    const struct row_evidence *row = judging->row;
    if (value->cell.length == 0 && !column->blank_line)
        column->blank_line = row->line;
    column->has_figure |= is_figure;
    if (!column->has_figure || !column->blank_line)
        return;
    doubts_add(judging->doubts, DOUBT_OTHER_AMOUNT, column->blank_line,
               "%s %" PRId64
               " has nothing under %s, where others have what is due, so it may be paid",
               row->unit, column->blank_line, refusal_show_text(value->name).text);
    column->blank_line = 0;
}

/* What was paid is no doubt if the amount is what is left after it. */
static void check_paid(struct judging *judging)
{
    int64_t amount = judging->row->command->amount;
    int64_t left = judging->total - judging->paid_sum;
    bool is_rest = amount == left || amount == left - judging->counted_sum ||
                   (judging->is_due && (judging->total == 0 || amount < left));
    if (judging->paid && !is_rest)
        doubt_amount(judging, judging->paid, false);
    bool allows_for_part =
        (judging->is_due && amount != judging->total) || (judging->paid && is_rest);
    if (judging->partly_paid && !allows_for_part)
        doubt_choice(judging, DOUBT_STATUS, judging->partly_paid);
}

static void check_refund_figure(struct judging *judging, const struct column_meaning *column,
                                const struct ignored_value *value, const struct figure *figure)
{
    bool is_meant = judging->row->is_amount_chosen || judging->taken.sum == SUM_CREDIT;
    bool is_money = column->sum != SUM_UNKNOWN || value->cell.sign ||
                    value->cell.kind == CELL_NUMBER || strpbrk(figure->text, ".,$");
    if (column->sum == SUM_REFUNDED) {
        if (!figure->is_zero && judging->taken.sum != SUM_CREDIT)
            doubt_amount(judging, value, false);
    } else if (column->sum == SUM_CREDIT || (!is_meant && is_money && !figure->is_zero)) {
        if (!agrees(judging, column, figure))
            doubt_amount(judging, value, true);
    }
}

/* Under a name such as Paid or Due, a 1 is a yes, and 20261201, "5 Dec" and "30 days" are times. */
static bool read_figure(const struct column_meaning *column, const struct cell *cell,
                        struct figure *figure)
{
    bool is_other = text_equal(cell->text, "1") || strspn(cell->text, "0123456789") >= 8 ||
                    (column->sum == SUM_DUE && strpbrk(cell->text, "abcdefghijklmnopqrstuvwxyz"));
    if (column->sum == SUM_UNRELATED || (is_other && !column->names_money))
        return false;
    bool is_dash = column->names_money && text_equal(cell->text, "-");
    return figure_read(is_dash ? &(struct cell){.text = "0", .length = 1} : cell, figure);
}

/* Currencies */

static bool is_other_code(const char *text, const char *currency)
{
    char code[4];
    return money_parse_currency(text, code) && !text_equal(code, currency) &&
           currency_is_known(code);
}

/* Whether the text has another currency, as "Amount (EUR)" and "Total €" do. A code must be in
 * capitals, or "all" and "Bob" would pass for one. */
static bool names_other(const char *text, const char *currency)
{
    for (const char *at = text; *at; at++) {
        const char *sign = money_sign_at(at);
        if (sign && !isalpha((unsigned char)*sign) && money_sign_contradicts(sign, currency))
            return true;
        if (strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 3 && !isalpha((unsigned char)at[3]) &&
            (at == text || !isalpha((unsigned char)at[-1])) &&
            is_other_code((char[4]){at[0], at[1], at[2]}, currency))
            return true;
    }
    return false;
}

static const char *find_other_currency(struct judging *judging, const char *currency)
{
    const struct row_evidence *row = judging->row;
    for (size_t i = 0; i < row->value_count; i++) {
        const struct ignored_value *value = &row->values[i];
        const char *text = value->cell.text;
        bool is_currency = column_named(judging, value->name)->meaning.topic == TOPIC_CURRENCY;
        if ((is_currency && is_other_code(text, currency)) ||
            ((is_currency || value->cell.length == 3) && names_other(text, currency)))
            return text;
    }
    return names_other(row->amount_name, currency) ? row->amount_name : NULL;
}

/* In a table, an empty cell may mean "as above". A record that leaves a member out does not. */
static void check_currency(struct judging *judging)
{
    const struct row_evidence *row = judging->row;
    const char *currency = row->command->currency;
    char *last = judging->history->last_currency;
    if (row->states_currency) {
        text_copy(last, sizeof judging->history->last_currency, row->is_json ? "" : currency);
        return;
    }
    struct currency_code above = currency_code(*last ? last : currency);
    const char *other =
        is_other_code(above.text, currency) ? above.text : find_other_currency(judging, currency);
    if (other)
        doubts_add(judging->doubts, DOUBT_CURRENCY, row->line,
                   "%s %" PRId64 " would be charged in %s, by --currency, but the file says %s",
                   row->unit, row->line, currency_code(currency).text,
                   refusal_show_text(other).text);
}

/* Splits */

/* In a table, an empty cell may have been overlooked, or mean "as above". */
static void check_destination(const struct judging *judging, const char *destination)
{
    const struct row_evidence *row = judging->row;
    struct odd_rows *rows = &judging->history->without_destination;
    if (!row->is_json && !row->is_destination_chosen &&
        note_sort(rows, !*destination, destination, row->line))
        doubt_odd_rows(judging, DOUBT_NO_DESTINATION, rows,
                       "for its destination, so the platform would keep all of it", "");
}

/* One amount that would be too much in major units shows what the file means by all of them. */
static void check_split_unit(const struct judging *judging, const char *name, int64_t share,
                             bool fits_as_major)
{
    const struct row_evidence *row = judging->row;
    const char *currency = row->command->currency;
    judging->history->has_minor_split |= !fits_as_major;
    if (judging->history->has_minor_split)
        doubts_drop(judging->doubts, DOUBT_SPLIT_UNIT);
    else
        doubts_add(judging->doubts, DOUBT_SPLIT_UNIT, row->line,
                   "%s %" PRId64 " has the %s %" PRId64
                   ", which is read as %s of its %s, although the amount is in major units",
                   row->unit, row->line, name, share, money_text(share, currency).text,
                   money_text(row->command->amount, currency).text);
}

static bool check_split(const struct judging *judging, struct refusal *refusal)
{
    const struct row_evidence *row = judging->row;
    const char *currency = row->command->currency;
    struct split_terms terms = stripe_options_terms(row->command->options);
    const char *name = terms.fee > 0 ? "application_fee_amount" : "transfer_data.amount";
    int64_t share = terms.fee > 0 ? terms.fee : terms.transferred;
    check_destination(judging, terms.destination);
    int64_t unit;
    struct error ignored;
    if (share == 0 || !money_parse_decimal("1", currency, &unit, &ignored) || unit == 1)
        return true;
    if (money_decimals(currency) == 0 && share % unit != 0)
        return refuse(refusal, "stripeOptions", name,
                      "stripeOptions.%s %" PRId64 " is no whole number of %s; give the smallest "
                      "unit, which is %" PRId64 " for each",
                      name, share, currency_code(currency).text, unit);
    if (money_decimals(currency) == 3 && share % 10 != 0)
        doubts_add(judging->doubts, DOUBT_DECIMALS, row->line,
                   "%s %" PRId64 " has %s for its %s, and Stripe wants a third decimal to be 0",
                   row->unit, row->line, money_text(share, currency).text, name);
    int64_t most = row->command->amount - (terms.fee > 0);
    if (!row->is_amount_minor)
        check_split_unit(judging, name, share, share * unit <= most);
    return true;
}

/* The row */

static void check_stripe_limits(const struct judging *judging)
{
    const struct row_evidence *row = judging->row;
    char amount[MONEY_TEXT_SIZE];
    char least[MONEY_TEXT_SIZE];
    const char *currency = row->command->currency;
    int64_t minimum = currency_usual_minimum(currency);
    if (row->command->amount < minimum)
        doubts_add(judging->doubts, DOUBT_MINIMUM, row->line,
                   "%s %" PRId64 " is for %s %s, below Stripe's usual minimum of %s", row->unit,
                   row->line, money_format(row->command->amount, currency, amount),
                   currency_code(currency).text, money_format(minimum, currency, least));
    if (money_decimals(currency) == 3 && row->command->amount % 10 != 0)
        doubts_add(judging->doubts, DOUBT_DECIMALS, row->line,
                   "%s %" PRId64 " is for %s %s, and Stripe wants a third decimal to be 0",
                   row->unit, row->line, money_format(row->command->amount, currency, amount),
                   currency_code(currency).text);
}

static bool check_rest(const struct column_meaning *column, const struct ignored_value *value,
                       struct refusal *refusal)
{
    struct figure figure;
    bool is_named = column->names_money || column->sum == SUM_CREDIT;
    bool is_figure = figure_read(&value->cell, &figure) || value->cell.kind == CELL_PERCENT;
    return value->is_carried || !(is_named || is_figure) ||
           refuse(refusal, "amount", "missing",
                  "it has no amount, which would refund everything, but %s stands under %s; call "
                  "that amount, pass --field amount=COLUMN, or remove it to refund in full",
                  refusal_show_text(value->cell.text).text,
                  *value->name ? refusal_show_text(value->name).text : "no name");
}

static void check_value(struct judging *judging, struct column_history *column,
                        const struct ignored_value *value)
{
    const struct command *command = judging->row->command;
    const struct column_meaning meaning = column->meaning;
    struct figure figure;
    bool is_figure = (judging->row->of_refunds || meaning.sum != SUM_UNKNOWN) &&
                     read_figure(&meaning, &value->cell, &figure);
    if (!command) {
        /* A row of zero is left out, which is wrong only if something is due. */
        bool is_due = judging->row->of_refunds
                          ? meaning.sum == SUM_CREDIT
                          : meaning.sum == SUM_DUE && is_figure && !figure.is_negative;
        if (is_due && is_figure && !figure.is_zero)
            doubt_amount(judging, value, true);
        return;
    }
    if (!judging->row->of_refunds && split_is_stray(column->split, value->cell.text, command))
        doubt_value(judging, DOUBT_SPLIT, value, ", which looks like a split but is not read");
    if (!judging->row->of_refunds && !command->payment_method && !value->is_carried &&
        strncmp(value->cell.text, "pm_", 3) == 0)
        doubt_value(judging, DOUBT_METHOD, value,
                    ", but would be charged on its customer's default");
    if (!is_figure || meaning.sum == SUM_UNKNOWN || meaning.topic == TOPIC_GO_FLAG)
        check_words(judging, column, value);
    if (!judging->row->of_refunds && meaning.sum == SUM_DUE && meaning.names_money)
        check_blank_due(judging, column, value, is_figure);
    if (command->is_rest)
        return;
    if (is_figure)
        (judging->row->of_refunds ? check_refund_figure : check_charge_figure)(judging, &meaning,
                                                                               value, &figure);
    else if (judging->row->of_refunds && meaning.sum == SUM_CREDIT && meaning.names_money &&
             judging->taken.sum != SUM_CREDIT)
        doubt_amount(judging, value, true);
}

bool row_doubts_check(const struct row_evidence *row, struct row_history *history,
                      struct doubts *doubts, struct refusal *refusal)
{
    const struct command *command = row->command;
    struct judging judging = {.row = row, .history = history, .doubts = doubts};
    judging.taken = column_named(&judging, row->amount_name)->meaning;
    judging.is_due = judging.taken.sum == SUM_DUE;
    if (command && row->is_amount_chosen && judging.taken.sum == SUM_TOTAL)
        judging.total = command->amount;
    for (size_t i = 0; i < row->value_count; i++) {
        const struct ignored_value *value = &row->values[i];
        struct column_history *column = column_named(&judging, value->name);
        if (command && command->is_rest && !check_rest(&column->meaning, value, refusal))
            return false;
        check_value(&judging, column, value);
    }
    if (command && !row->of_refunds) {
        check_paid(&judging);
        check_id_style(&judging);
        check_currency(&judging);
        check_stripe_limits(&judging);
        return check_split(&judging, refusal);
    }
    return true;
}
