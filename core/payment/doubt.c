#include "core/payment/doubt.h"

#include <stdlib.h>

#include "core/payment/caution.h"

static const struct doubt_kind kinds[DOUBT_COUNT] = {
    [DOUBT_STATUS] = {"ignored_status", DOUBT_IN_FILE | DOUBT_ON_TOPIC,
                      "choose the rows to charge with --where COLUMN=VALUE",
                      "A status, such as void or paid, speaks against charging"},
    [DOUBT_TYPE] = {"ignored_type", DOUBT_IN_FILE,
                    "choose the rows to charge with --where COLUMN=VALUE",
                    "Some rows are of another type than an invoice"},
    [DOUBT_OTHER_AMOUNT] = {"other_amount", DOUBT_IN_FILE | DOUBT_ON_TOPIC,
                            "name the column that holds the amount with --field amount=COLUMN",
                            "Another column, such as a balance, has a different amount"},
    [DOUBT_CREDIT] = {"credit_row", DOUBT_IN_FILE,
                      "remove the credits, or leave them out with --where COLUMN=VALUE",
                      "Some rows look like credits, and not like charges"},
    [DOUBT_CURRENCY] = {"assumed_currency", DOUBT_IN_FILE | DOUBT_ON_TOPIC,
                        "give each row its currency, or name the column with --field "
                        "currency=COLUMN",
                        "The file names another currency than the one that is assumed"},
    [DOUBT_METHOD] = {"ignored_method", DOUBT_IN_FILE,
                      "name that column with --field paymentMethodId=COLUMN",
                      "Some rows name a card, but the customer's default one is charged"},
    [DOUBT_SPLIT] = {"ignored_split", DOUBT_IN_FILE | DOUBT_ON_TOPIC,
                     "put the split in stripeOptions, as stripeOptions.transfer_data.destination "
                     "and stripeOptions.application_fee_amount are",
                     "The file speaks of a share for somebody else, which is not passed on"},
    [DOUBT_NO_DESTINATION] = {"blank_destination", DOUBT_IN_FILE,
                              "give each row its destination, or send the others in a file apart",
                              "Some rows name no account to pass a share on to, though others do"},
    [DOUBT_SPLIT_UNIT] = {"split_unit", DOUBT_IN_FILE,
                          "write a split's amounts in the smallest unit (8000 for 80.00)",
                          "A share may be written in the wrong unit"},
    [DOUBT_MINIMUM] = {"below_minimum", DOUBT_IN_FILE, "correct or remove those rows",
                       "Some amounts are below Stripe's minimum"},
    [DOUBT_DECIMALS] = {"third_decimal", DOUBT_IN_FILE, "round those amounts",
                        "Some amounts have a third decimal that Stripe may refuse"},
    [DOUBT_RESAVED_ID] = {"like_known_id", DOUBT_IN_FILE,
                          "write the ids as they were first sent, and keep them as text",
                          "Some ids look like known ones that a spreadsheet has changed"},
    [DOUBT_RESEMBLANCE] = {"like_recent_run", DOUBT_IN_FILE,
                           "if these are the same invoices, give them their first ids",
                           "The same customers and amounts were billed recently, under other ids"},
    [DOUBT_COMPACTION] = {"compacted_topic", DOUBT_IN_FILE, "give the topic cleanup.policy=delete",
                          "Kafka may drop payments before they are read"},
    [DOUBT_ASKED_BEFORE] = {"asked_before", DOUBT_IN_FILE,
                            "if these are further credits, name the set with --batch NAME",
                            "The same refunds were asked for before"},
    [DOUBT_EARLIER_REFUND] = {"earlier_refund", DOUBT_IN_FILE,
                              "remove the rows that were refunded before, or name a set of further "
                              "credits with --batch NAME",
                              "Some of these payments have an earlier refund"},

    [DOUBT_UNNAMED_TYPE] = {"type.unnamed", DOUBT_ON_TOPIC,
                            "say with --where which types are to be charged, and redrive it", NULL},
    [DOUBT_REFUND_MEMBER] = {"refundCents.unclear", DOUBT_ON_TOPIC,
                             "give the amount as refundCents, or nothing else to refund in full",
                             NULL},

    [DOUBT_METHOD_RULED_OUT] = {HOLD_METHOD_RULED_OUT, DOUBT_IN_LEDGER,
                                "have the customer save another default method, or `cancel` a "
                                "payment that names this one",
                                NULL},
    [DOUBT_MAYBE_PAID] = {HOLD_MAYBE_PAID, DOUBT_IN_LEDGER,
                          "look at the other charge, and `close` the payment if that has paid it",
                          NULL},
};

const struct doubt_kind *doubt_kind(enum doubt doubt)
{
    return &kinds[doubt];
}

enum doubt doubt_named(const char *code)
{
    enum doubt doubt = 0;
    while (doubt < DOUBT_COUNT && !text_equal(kinds[doubt].code, code))
        doubt++;
    return doubt;
}

static bool refuse_code(const char *code, struct error *error)
{
    struct buffer known = {0};
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        if (kinds[doubt].places & DOUBT_IN_FILE)
            buffer_format(&known, "%s%s", known.length > 0 ? ", " : "", kinds[doubt].code);
    }
    error_format(error, "--accept %.80s: no file has such a doubt; the codes are %s", code,
                 known.data);
    buffer_free(&known);
    return false;
}

bool doubts_accept(struct doubts *doubts, const char *const *codes, size_t count,
                   struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        enum doubt doubt = doubt_named(codes[i]);
        if (doubt == DOUBT_COUNT || !(kinds[doubt].places & DOUBT_IN_FILE))
            return refuse_code(codes[i], error);
        doubts->of[doubt].is_accepted = true;
    }
    return true;
}

void doubts_add(struct doubts *doubts, enum doubt doubt, int64_t row, const char *format, ...)
{
    struct doubt_met *met = &doubts->of[doubt];
    if (met->count > 0 && row == met->last_row)
        return;
    met->last_row = row;
    if (row > 0 && met->row_count < DOUBT_ROWS_MAX)
        met->rows[met->row_count++] = row;
    if (met->count++ > 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    met->text = must_vformat(format, arguments);
    va_end(arguments);
}

void doubts_drop(struct doubts *doubts, enum doubt doubt)
{
    struct doubt_met *met = &doubts->of[doubt];
    free(met->text);
    *met = (struct doubt_met){.is_accepted = met->is_accepted};
}

bool doubts_are_met(const struct doubts *doubts)
{
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        if (doubts->of[doubt].count > 0)
            return true;
    }
    return false;
}

bool doubts_allow(const struct doubts *doubts, struct error *error)
{
    struct buffer codes = {0};
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        if (doubts->of[doubt].count > 0 && !doubts->of[doubt].is_accepted)
            buffer_format(&codes, "%s%s", codes.length > 0 ? ", " : "", kinds[doubt].code);
    }
    bool ok = codes.length == 0 || error_set(error, "the file is in doubt (%s)", codes.data);
    buffer_free(&codes);
    return ok;
}

size_t doubts_list_accepted(const struct doubts *doubts, const char *codes[DOUBT_COUNT])
{
    size_t count = 0;
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        if (doubts->of[doubt].count > 0 && doubts->of[doubt].is_accepted)
            codes[count++] = kinds[doubt].code;
    }
    return count;
}

void doubts_free(struct doubts *doubts)
{
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++)
        free(doubts->of[doubt].text);
    *doubts = (struct doubts){0};
}
