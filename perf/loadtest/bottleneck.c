#include "perf/loadtest/bottleneck.h"

#include <math.h>

/* About what a worker and the ledger add between two calls for one customer. */
#define TURN_S 0.001

static bool is_near(double used, double ceiling)
{
    return ceiling > 0 && used >= 0.8 * ceiling;
}

static double seconds_at(double requests, int64_t per_s)
{
    return per_s > 0 ? requests / (double)per_s : 0;
}

/* How long the run would have taken at the tightest limit on its rate. */
static double seconds_at_limits(const struct plan *plan, const struct pace *pace)
{
    double requests = pace->requests - pace->rate_limited;
    return fmax(
        fmax(seconds_at(requests, plan->stub_limit), seconds_at(requests, plan->stripe_rate)),
        fmax(seconds_at(pace->attempts, plan->stub_endpoint_limit),
             seconds_at(pace->attempts, plan->stripe_endpoint_rate)));
}

struct bottleneck bottleneck_find(const struct plan *plan, const struct pace *pace)
{
    double seconds = pace->seconds;
    double latency_s = (double)plan->stub_latency_ms / 1000;
    if (seconds < 0.5)
        return (struct bottleneck){"unclear", "the run was too short to tell"};
    if (seconds <= pace->arrival_seconds * 1.05 + 0.1)
        return (struct bottleneck){"arrivals", "the workers kept up with the commands"};
    double line_s = pace->busiest_customer_payments * (latency_s + TURN_S);
    if (is_near(line_s, seconds) && line_s > seconds_at_limits(plan, pace))
        return (struct bottleneck){"customer", "one customer's payments went one at a time"};
    if (plan->stub_limit > 0 && pace->rate_limited > 0 &&
        is_near(pace->requests - pace->rate_limited, (double)plan->stub_limit * seconds))
        return (struct bottleneck){"stub_limit", "the stub answered 429 at its rate limit"};
    if (pace->rate_limited > 0 &&
        is_near(pace->attempts, (double)plan->stub_endpoint_limit * seconds))
        return (struct bottleneck){"stub_endpoint_limit",
                                   "the stub answered 429 at its limit for an endpoint"};
    if (is_near(pace->creates, (double)plan->stripe_endpoint_rate * seconds))
        return (struct bottleneck){"stripe_endpoint_rate",
                                   "the workers kept to --stripe-endpoint-rate"};
    if (is_near(pace->requests, (double)plan->stripe_rate * seconds))
        return (struct bottleneck){"stripe_rate", "the workers kept to --stripe-rate"};
    if (is_near(pace->requests * latency_s, pace->concurrency * seconds))
        return (struct bottleneck){"concurrency", "the calls in flight filled --concurrency"};
    if (is_near(pace->worker_cpu_s, seconds))
        return (struct bottleneck){"workers", "each worker used a whole core"};
    if (is_near(pace->stub_cpu_s, seconds))
        return (struct bottleneck){"stub", "the stub used a whole core"};
    if (is_near(pace->machine_busy, 1))
        return (struct bottleneck){"machine", "all of this machine's cores were busy"};
    if (is_near(pace->active_statements, (double)plan->workers))
        return (struct bottleneck){"postgresql", "the workers were waiting for the ledger"};
    return (struct bottleneck){"unclear", "no stage was near its ceiling for the whole run"};
}
