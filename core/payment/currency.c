#include "core/payment/currency.h"

#include <ctype.h>
#include <string.h>

/* The most used come first. */
static const struct {
    char currency[4];
    int64_t minimum;
} settled[] = {
    {"usd", 50},   {"eur", 50},    {"gbp", 30},   {"jpy", 50},  {"cad", 50},   {"aud", 50},
    {"chf", 50},   {"inr", 50},    {"brl", 50},   {"nzd", 50},  {"sgd", 50},   {"hkd", 400},
    {"sek", 300},  {"nok", 300},   {"dkk", 250},  {"pln", 200}, {"mxn", 1000}, {"aed", 200},
    {"czk", 1500}, {"huf", 17500}, {"thb", 1000}, {"myr", 200}, {"ron", 200},
};

static const char known[] =
    "aed afn all amd ang aoa ars aud awg azn bam bbd bdt bgn bhd bif bmd bnd bob brl bsd btn bwp "
    "byn bzd cad cdf chf clp cny cop crc cup cve czk djf dkk dop dzd egp ern etb eur fjd fkp gbp "
    "gel ghs gip gmd gnf gtq gyd hkd hnl hrk htg huf idr ils inr iqd irr isk jmd jod jpy kes kgs "
    "khr kmf kpw krw kwd kyd kzt lak lbp lkr lrd lsl lyd mad mdl mga mkd mmk mnt mop mro mru mur "
    "mvr mwk mxn myr mzn nad ngn nio nok npr nzd omr pab pen pgk php pkr pln pyg qar ron rsd rub "
    "rwf sar sbd scr sdg sek sgd shp sle sll sos srd ssp std stn svc syp szl thb tjs tmt tnd top "
    "try ttd twd tzs uah ugx usd uyu uzs ved ves vnd vuv wst xaf xcd xcg xof xpf yer zar zmw zwg ";

bool currency_is_known(const char *currency)
{
    return strstr(known, currency) != NULL;
}

struct currency_code currency_code(const char *currency)
{
    struct currency_code code = {""};
    for (size_t i = 0; i < 3 && currency[i]; i++)
        code.text[i] = (char)toupper(currency[i]);
    return code;
}

static int count_shared(const char *a, const char *b, bool in_place)
{
    int count = 0;
    for (size_t i = 0; i < 3; i++)
        count += in_place ? a[i] == b[i] : strchr(b, a[i]) && strchr(a, b[i]);
    return count;
}

struct currency_code currency_suggest(const char *typed)
{
    for (size_t i = 0; i < COUNT_OF(settled); i++)
        if (count_shared(typed, settled[i].currency, false) == 3)
            return currency_code(settled[i].currency);
    for (size_t i = 0; i < COUNT_OF(settled); i++)
        if (count_shared(typed, settled[i].currency, true) == 2)
            return currency_code(settled[i].currency);
    return (struct currency_code){""};
}

int64_t currency_usual_minimum(const char *currency)
{
    for (size_t i = 0; i < COUNT_OF(settled); i++)
        if (strcmp(currency, settled[i].currency) == 0)
            return settled[i].minimum;
    return 0;
}
