#include "core/payment/policy.h"

static int64_t lower_limit(int64_t a, int64_t b)
{
    return a > 0 && b > 0 ? min_i64(a, b) : max_i64(a, b);
}

struct policy policy_combine(const struct policy *own, const struct policy *fleet)
{
    struct policy both = *fleet;
    if (fleet->stripe_rate == POLICY_UNSET)
        both.stripe_rate = own->stripe_rate;
    if (fleet->endpoint_rate == POLICY_UNSET)
        both.endpoint_rate = own->endpoint_rate;
    both.max_age_ms = lower_limit(own->max_age_ms, fleet->max_age_ms);
    caps_lower(&both.caps, &own->caps);
    return both;
}

int64_t policy_pace(const struct policy *policy)
{
    return lower_limit(policy->stripe_rate, policy->endpoint_rate);
}
