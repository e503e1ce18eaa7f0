#include "exporters/pull/pull.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "collector/base/escape.h"
#include "exporters/pull/sources.h"

static int read_sources(const struct config *config, char *const *files, struct rebuild *rebuild,
                        struct error *error)
{
    int result = 0;

    for (; *files && result == 0; files++)
        result = source_read_file(*files, rebuild, error);
    for (size_t i = 0; i < config->sink_count && result == 0; i++) {
        if (config->sinks[i].type == SINK_KAFKA && config->sinks[i].format == FORMAT_JOURNAL)
            result = source_read_topic(&config->sinks[i], rebuild, error);
    }
    return result;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_summary(const struct rebuild_totals *totals, const char *dir)
{
    struct buffer line = {0};

    buffer_printf(&line,
                  "%" PRIu64 " session%s of %" PRIu64 " node%s, with %" PRIu64 " event%s, in ",
                  totals->sessions, plural(totals->sessions), totals->nodes, plural(totals->nodes),
                  totals->events, plural(totals->events));
    escape_terminal(&line, text_of(dir));
    if (totals->unchanged)
        buffer_printf(&line, " (%" PRIu64 " already there)", totals->unchanged);
    puts(buffer_string(&line));
    buffer_free(&line);
}

static int conclude(const struct rebuild_totals *totals, const char *dir, struct error *error)
{
    if (totals->foreign && totals->foreign == totals->messages)
        return error_set(error, EBADMSG,
                         "none of the %" PRIu64 " messages is in format journal: pull from a sink "
                         "that has 'format: journal'",
                         totals->messages);
    if (totals->foreign)
        log_line("warning: skipped %" PRIu64 " message%s not in format journal", totals->foreign,
                 plural(totals->foreign));
    print_summary(totals, dir);
    if (totals->doubtful)
        return error_set(error, EBADMSG, "%" PRIu64 " session%s in doubt", totals->doubtful,
                         totals->doubtful == 1 ? " is" : "s are");
    return 0;
}

int pull_run(const struct config *config, char *const *files, const char *dir, struct error *error)
{
    struct rebuild *rebuild = NULL;
    struct rebuild_totals totals;
    int result = rebuild_new(dir, &rebuild, error);

    if (result < 0)
        return result;
    /* What arrived before a failure is written all the same: a later pull adds the rest. */
    int reading = read_sources(config, files, rebuild, error);

    result = rebuild_finish(rebuild, &totals, reading < 0 ? NULL : error);
    rebuild_free(rebuild);
    if (reading < 0 || result < 0)
        return reading < 0 ? reading : result;
    return conclude(&totals, dir, error);
}
