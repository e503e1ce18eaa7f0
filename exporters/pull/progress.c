#include "exporters/pull/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "collector/base/clock.h"

static void draw(const struct progress *progress, const char *ending)
{
    static const char full[] = "##############################";
    const int width = sizeof(full) - 1;
    double share =
        progress->done < progress->total ? (double)progress->done / (double)progress->total : 1;

    if (isatty(STDERR_FILENO) && progress->total)
        (void)fprintf(stderr, "\r[%-*.*s] %3d%%  %" PRIu64 "/%" PRIu64 "%s", width,
                      (int)(share * width), full, (int)(share * 100), progress->done,
                      progress->total, ending);
}

void progress_draw(struct progress *progress)
{
    int64_t now = clock_monotonic();

    if (now - progress->drawn >= 100 * MILLISECOND) {
        progress->drawn = now;
        draw(progress, "");
    }
}

void progress_end(struct progress *progress)
{
    draw(progress, "\n");
}
