#include <stdlib.h>

#include <criterion/criterion.h>
#include <jansson.h>

#include "core/payment/stripe_options.h"
#include "tests/unit/quotes.h"

#define TYPES "'allowed_payment_method_types':"
#define SUFFIX "'statement_descriptor_suffix':"

static bool read_options(const char *text, char **options, struct refusal *refusal)
{
    json_t *given = json_loads(requote(text), JSON_DECODE_ANY, NULL);
    cr_assert_not_null(given, "%s", text);
    bool valid = stripe_options_read(given, options, refusal);
    json_decref(given);
    return valid;
}

Test(stripe_options, have_one_form_however_they_were_written)
{
    static const char *const cases[][2] = {
        {"{}", NULL},
        {"{'mandate':null,'receipt_email':''}", NULL},
        {"{'transfer_group':'a&b','mandate':'m_1'}", "{'mandate':'m_1','transfer_group':'a&b'}"},
        {"{" TYPES "'card, link;sepa_debit'}", "{" TYPES "['card','link','sepa_debit']}"},
        {"{" SUFFIX "'é123456789012345678901'}", "{" SUFFIX "'é123456789012345678901'}"},
        {"{'receipt_email':'a+b@c.example'}", "{'receipt_email':'a+b@c.example'}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *options;
        struct refusal refusal;
        cr_expect(read_options(cases[i][0], &options, &refusal), "%s", refusal.reason);
        cr_expect(text_equal(options, cases[i][1] ? requote(cases[i][1]) : NULL), "%s",
                  cases[i][0]);
        free(options);
    }
}

Test(stripe_options, what_stripe_would_refuse_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"['mandate']", "not an object"},
        {"{'on_behalf_of':'acct_1'}", "takes only"},
        {"{'mandate':7}", "not a string"},
        {"{'mandate':'m&amount=1'}", "not an id"},
        {"{" TYPES "[]}", "1 to 100 items"},
        {"{" TYPES "', '}", "1 to 100 items"},
        {"{" TYPES "{'0':'card'}}", "not a list"},
        {"{" TYPES "['card',['link']]}", "not a string"},
        {"{" TYPES "['Card']}", "not a type"},
        {"{'statement_descriptor':'SHOP'}", "5 to 22"},
        {"{" SUFFIX "'A1234567890123456789012'}", "1 to 22"},
        {"{" SUFFIX "'2026-12'}", "no letter"},
        {"{" SUFFIX "'A*B'}", "which Stripe refuses"},
        {"{" SUFFIX "'A 東京'}", "not Latin"},
        {"{" SUFFIX "'A\\nB'}", "not Latin"},
        {"{'receipt_email':'nobody'}", "one address"},
        {"{'receipt_email':'a@b@example.com'}", "one address"},
        {"{'receipt_email':'A <a@example.com>'}", "one address"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *options;
        struct refusal refusal = {0};
        cr_expect_not(read_options(cases[i][0], &options, &refusal), "%s", cases[i][0]);
        cr_expect(!options && strstr(refusal.reason, cases[i][1]), "%s", refusal.reason);
    }
}
