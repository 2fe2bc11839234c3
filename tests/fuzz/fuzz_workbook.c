/* A workbook gives sound rows, whatever its parts hold. Checksums would stop nearly every change to
 * an archive, so the input is the parts, with a form feed between two. The archive itself is among
 * the seeds of fuzz_file.c. */
#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "tests/fuzz/checks.h"

static const char *const paths[] = {
    "sheet.xml", "strings.xml", "styles.xml", "book.xml", "_rels/book.xml.rels", "_rels/.rels",
};

static void pack(zip_source_t *archive, const uint8_t *data, size_t size)
{
    zip_source_keep(archive);
    zip_t *zip = zip_open_from_source(archive, ZIP_TRUNCATE, NULL);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const uint8_t *end = memchr(data, '\f', size);
        size_t length = end ? (size_t)(end - data) : size;
        INVARIANT(zip_file_add(zip, paths[i], zip_source_buffer(zip, data, length, 0), 0) >= 0);
        zip_set_file_compression(zip, i, ZIP_CM_STORE, 0);
        data += length + !!end;
        size -= length + !!end;
    }
    INVARIANT(zip_close(zip) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    zip_source_t *archive = zip_source_buffer_create(NULL, 0, 0, NULL);
    pack(archive, data, size);
    size_t room = size + 4096;
    uint8_t *bytes = must_alloc(room, 1);
    INVARIANT(zip_source_open(archive) == 0);
    size_t length = (size_t)zip_source_read(archive, bytes, room);
    zip_source_free(archive);
    free(checked_read_file(bytes, length, length));
    free(bytes);
    return 0;
}
