#include <criterion/criterion.h>

#include "core/payment/key.h"

static const char *derive(struct key_hasher *hasher, struct command command)
{
    static char key[KEY_SIZE];
    key_derive(hasher, &command, key);
    return key;
}

/* The digests are sha256sum's. */
Test(key, derives_from_customer_order_and_amount_alone)
{
    static const char expected[] = "kb_fcea6c66d143592df76ebbd9df60328887642892";
    struct key_hasher *hasher = key_hasher_create();
    struct command command = {.order_id = "order_1", .customer_id = "cus_1", .amount = 4999};
    cr_expect_str_eq(derive(hasher, command), expected);

    command.id = "cus_1|order_1";
    command.event_id = command.run_id = command.payment_method = command.description = "other";
    cr_expect_str_eq(derive(hasher, command), expected);

    command = (struct command){.order_id = "é|€", .customer_id = "cus_1", .amount = 999999999999};
    cr_expect_str_eq(derive(hasher, command), "kb_89eefd10276f07b33256d0a19b946c202099dbe3");

    command.idempotency_key = "the producer's";
    cr_expect_str_eq(derive(hasher, command), "the producer's");
    key_hasher_destroy(hasher);
}

Test(key, only_a_later_attempt_has_a_suffix)
{
    char key[KEY_SIZE];
    key_for_attempt("kb_1", 1, key);
    cr_expect_str_eq(key, "kb_1");
    key_for_attempt("kb_1", 12, key);
    cr_expect_str_eq(key, "kb_1-12");
}
