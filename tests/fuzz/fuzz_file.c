/* A file gives sound rows, and the same ones however its bytes are cut into pieces. */
#include <stdlib.h>

#include "tests/fuzz/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *whole = checked_read_file(data, size, size);
    char *in_pieces = checked_read_file(data, size, 1 + size % 7);
    INVARIANT(text_equal(whole, in_pieces));
    free(whole);
    free(in_pieces);
    return 0;
}
