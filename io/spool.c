#include "io/spool.h"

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

static bool fail(struct error *error)
{
    return error_set(error, "cannot use a temporary file in %s: %s; TMPDIR names another place",
                     directory(), strerror(errno));
}

static bool create_file(struct spool *spool, struct error *error)
{
    char *path = must_format("%s/chargeonce-XXXXXX", directory());
    int file = mkostemp(path, O_CLOEXEC);
    bool created = (file >= 0 && unlink(path) == 0) || fail(error);
    free(path);
    spool->file = file + 1;
    return created;
}

static bool write_tail(struct spool *spool, struct error *error)
{
    if (!spool->file && !create_file(spool, error))
        return false;
    for (size_t done = 0; done < spool->tail.length;) {
        ssize_t count = write(spool->file - 1, spool->tail.data + done, spool->tail.length - done);
        if (count < 0)
            return fail(error);
        done += (size_t)count;
    }
    spool->written += spool->tail.length;
    buffer_clear(&spool->tail);
    return true;
}

static size_t padding_after(size_t length)
{
    return -(sizeof(uint32_t) + length) % SPOOL_ALIGNMENT;
}

uint64_t spool_end(const struct spool *spool)
{
    return spool->written + spool->tail.length;
}

bool spool_add(struct spool *spool, const void *bytes, size_t length, struct error *error)
{
    INVARIANT(length <= UINT32_MAX);
    buffer_add(&spool->tail, &(uint32_t){(uint32_t)length}, sizeof(uint32_t));
    buffer_add(&spool->tail, bytes, length);
    buffer_add(&spool->tail, (char[SPOOL_ALIGNMENT]){0}, padding_after(length));
    return spool->tail.length < TAIL_BYTES || write_tail(spool, error);
}

/* A record lies wholly in the file or wholly in the tail. */
static const char *view(struct spool *spool, uint64_t at, size_t length, struct error *error)
{
    if (at >= spool->written)
        return spool->tail.data + (at - spool->written);
    if (at < spool->window_at || at + length > spool->window_at + spool->window.length) {
        buffer_clear(&spool->window);
        spool->window_at = at;
    }
    while (spool->window_at + spool->window.length < at + length) {
        char page[PAGE_BYTES];
        errno = EIO;
        ssize_t count = pread(spool->file - 1, page, sizeof page,
                              (off_t)(spool->window_at + spool->window.length));
        if (count <= 0) {
            fail(error);
            return NULL;
        }
        buffer_add(&spool->window, page, (size_t)count);
    }
    return spool->window.data + (at - spool->window_at);
}

bool spool_read(struct spool *spool, uint64_t *position, struct buffer *record, struct error *error)
{
    INVARIANT(*position < spool_end(spool));
    uint32_t length = 0;
    const char *bytes = view(spool, *position, sizeof length, error);
    if (bytes) {
        memcpy(&length, bytes, sizeof length);
        bytes = view(spool, *position, sizeof length + length, error);
    }
    if (!bytes)
        return false;
    buffer_clear(record);
    buffer_add(record, bytes + sizeof length, length);
    *position += sizeof length + length + padding_after(length);
    return true;
}

void spool_free(struct spool *spool)
{
    if (spool->file)
        close(spool->file - 1);
    buffer_free(&spool->tail);
    buffer_free(&spool->window);
    *spool = (struct spool){0};
}
