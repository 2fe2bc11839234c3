#include "io/sys/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TAIL_BYTES = 1 << 20,
    PAGE_BYTES = 4096,
};

/* /var/tmp, because /tmp is often in memory. */
static const char *directory(void)
{
    const char *name = getenv("TMPDIR");
    return name && *name ? name : "/var/tmp";
}

bool scratch_explain(struct error *error)
{
    return error_set(error, "cannot use a temporary file in %s: %s; TMPDIR names another place",
                     directory(), strerror(errno));
}

int scratch_create_file(struct error *error)
{
    char *path = must_format("%s/chargeonce-XXXXXX", directory());
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        scratch_explain(error);
    else
        unlink(path);
    free(path);
    return file;
}

static bool write_tail(struct scratch *scratch, struct error *error)
{
    if (!scratch->file)
        scratch->file = scratch_create_file(error) + 1;
    if (!scratch->file)
        return false;
    for (size_t done = 0; done < scratch->tail.length;) {
        ssize_t count =
            write(scratch->file - 1, scratch->tail.data + done, scratch->tail.length - done);
        if (count < 0)
            return scratch_explain(error);
        done += (size_t)count;
    }
    scratch->written += scratch->tail.length;
    buffer_clear(&scratch->tail);
    return true;
}

static size_t padding_after(size_t length)
{
    return -(sizeof(uint32_t) + length) % SCRATCH_ALIGNMENT;
}

uint64_t scratch_end(const struct scratch *scratch)
{
    return scratch->written + scratch->tail.length;
}

bool scratch_add(struct scratch *scratch, const void *bytes, size_t length, struct error *error)
{
    INVARIANT(length <= UINT32_MAX);
    buffer_add(&scratch->tail, &(uint32_t){(uint32_t)length}, sizeof(uint32_t));
    buffer_add(&scratch->tail, bytes, length);
    buffer_add(&scratch->tail, (char[SCRATCH_ALIGNMENT]){0}, padding_after(length));
    return scratch->tail.length < TAIL_BYTES || write_tail(scratch, error);
}

/* A record lies wholly in the file or wholly in the tail. */
static const char *view(struct scratch *scratch, uint64_t at, size_t length, struct error *error)
{
    if (at >= scratch->written)
        return scratch->tail.data + (at - scratch->written);
    if (at < scratch->window_at || at + length > scratch->window_at + scratch->window.length) {
        buffer_clear(&scratch->window);
        scratch->window_at = at;
    }
    while (scratch->window_at + scratch->window.length < at + length) {
        char page[PAGE_BYTES];
        errno = EIO;
        ssize_t count = pread(scratch->file - 1, page, sizeof page,
                              (off_t)(scratch->window_at + scratch->window.length));
        if (count <= 0) {
            scratch_explain(error);
            return NULL;
        }
        buffer_add(&scratch->window, page, (size_t)count);
    }
    return scratch->window.data + (at - scratch->window_at);
}

bool scratch_read(struct scratch *scratch, uint64_t *position, struct buffer *record,
                  struct error *error)
{
    INVARIANT(*position < scratch_end(scratch));
    uint32_t length = 0;
    const char *bytes = view(scratch, *position, sizeof length, error);
    if (bytes) {
        memcpy(&length, bytes, sizeof length);
        bytes = view(scratch, *position, sizeof length + length, error);
    }
    if (!bytes)
        return false;
    buffer_clear(record);
    buffer_add(record, bytes + sizeof length, length);
    *position += sizeof length + length + padding_after(length);
    return true;
}

void scratch_free(struct scratch *scratch)
{
    if (scratch->file)
        close(scratch->file - 1);
    buffer_free(&scratch->tail);
    buffer_free(&scratch->window);
    *scratch = (struct scratch){0};
}

struct scratch scratch_borrow(const struct scratch *scratch)
{
    return (struct scratch){scratch->file, scratch->written, .tail = scratch->tail};
}

void scratch_give_back(struct scratch *reader)
{
    buffer_free(&reader->window);
}
