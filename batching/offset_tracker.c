#include "batching/offset_tracker.h"

void offset_tracker_init(struct offset_tracker *tracker)
{
    TAILQ_INIT(&tracker->unfinished);
    tracker->first = OFFSET_NONE;
    tracker->next = OFFSET_NONE;
}

void offset_tracker_add(struct offset_tracker *tracker, struct tracked_offset *entry,
                        int64_t offset)
{
    entry->offset = offset;
    struct tracked_offset *later = NULL;
    if (offset < tracker->next) {
        TAILQ_FOREACH (later, &tracker->unfinished, link) {
            if (later->offset > offset)
                break;
        }
    }
    if (later)
        TAILQ_INSERT_BEFORE(later, entry, link);
    else
        TAILQ_INSERT_TAIL(&tracker->unfinished, entry, link);
    if (tracker->next == OFFSET_NONE)
        tracker->first = offset;
    offset_tracker_reach(tracker, offset + 1);
}

void offset_tracker_finish(struct offset_tracker *tracker, struct tracked_offset *entry)
{
    TAILQ_REMOVE(&tracker->unfinished, entry, link);
}

void offset_tracker_reach(struct offset_tracker *tracker, int64_t offset)
{
    tracker->next = max_i64(tracker->next, offset);
}

int64_t offset_tracker_position(const struct offset_tracker *tracker)
{
    const struct tracked_offset *oldest = TAILQ_FIRST(&tracker->unfinished);
    if (!oldest)
        return tracker->next;
    return oldest->offset <= tracker->first ? OFFSET_NONE : oldest->offset;
}
