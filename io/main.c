#include "io/cli/cli.h"

int main(void)
{
    return EXIT_USAGE;
}
