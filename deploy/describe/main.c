#include <stdio.h>

#include "deploy/describe/describe.h"

int main(int argc, char **argv)
{
    const char *what = argc == 2 ? argv[1] : "";
    if (text_equal(what, "man")) {
        describe_manual(&notation_roff);
    } else if (text_equal(what, "markdown")) {
        describe_manual(&notation_markdown);
    } else if (text_equal(what, "bash")) {
        describe_completions();
    } else {
        fputs("usage: chargeonce-describe man|markdown|bash\n", stderr);
        return EXIT_USAGE;
    }
    return fflush(stdout) == 0 ? EXIT_DONE : EXIT_FAILED;
}
