#include "tools/atrace/render/screen.h"

#include <assert.h>

#include "tools/atrace/render/words.h"

enum {
    LABEL_WIDTH = 9
};

void screen_begin_section(struct screen *screen, const char *label, unsigned weight)
{
    assert(screen->count < SCREEN_SECTIONS);
    screen->sections[screen->count].label = label;
    screen->sections[screen->count++].weight = weight;
}

struct screen_line *screen_add_line(struct screen *screen)
{
    struct section *section = &screen->sections[screen->count - 1];

    section->count++;
    return section->shown < SECTION_LINES ? &section->lines[section->shown++] : NULL;
}

void screen_add_unseen(struct screen *screen, uint64_t count)
{
    screen->sections[screen->count - 1].count += count;
}

/* Returns how many lines are left over. */
static uint64_t trim(struct screen *screen)
{
    for (;;) {
        struct section *longest = NULL;
        uint64_t total = 0;

        for (struct section *section = screen->sections; section < screen->sections + screen->count;
             section++) {
            total += section->shown;
            if (section->shown > 1 &&
                (!longest || section->shown * longest->weight >= longest->shown * section->weight))
                longest = section;
        }
        if (total <= SCREEN_LINES || !longest)
            return total < SCREEN_LINES ? SCREEN_LINES - total : 0;
        longest->shown--;
    }
}

static bool overflows(const struct screen_line *line, size_t extra)
{
    return terminal_width() && LABEL_WIDTH + extra + terminal_measure(buffer_text(&line->lead)) +
                                       terminal_measure(buffer_text(&line->body)) +
                                       terminal_measure(buffer_text(&line->aside)) >
                                   terminal_width();
}

static void print_section(struct section *section, uint64_t *spare)
{
    struct buffer out = {0};

    for (size_t i = 0; i < section->shown; i++) {
        struct screen_line *line = &section->lines[i];

        terminal_printf(&out, STYLE_BOLD, "%-*s", LABEL_WIDTH, i ? "" : section->label);
        buffer_add_text(&out, buffer_text(&line->lead));
        if (i + 1 == section->shown && section->count > section->shown) {
            terminal_style(&line->aside, STYLE_BOLD);
            buffer_add_string(&line->aside, "  +");
            words_add_number(&line->aside, section->count - section->shown);
            buffer_add_string(&line->aside, " more");
            terminal_style(&line->aside, STYLE_PLAIN);
        }
        if (!overflows(line, terminal_measure(buffer_text(&line->extra))))
            buffer_add_text(&line->body, buffer_text(&line->extra));
        if (*spare && line->aside.length && overflows(line, 0)) {
            --*spare;
            terminal_print_with_aside(&out, &line->body, &(struct buffer){0}, line->elision);
            terminal_add_spaces(&out, LABEL_WIDTH);
        }
        terminal_print_with_aside(&out, &line->body, &line->aside, line->elision);
    }
    buffer_free(&out);
}

void screen_print(struct screen *screen)
{
    uint64_t spare = trim(screen);

    for (struct section *section = screen->sections; section < screen->sections + screen->count;
         section++) {
        print_section(section, &spare);
        for (size_t i = 0; i < SECTION_LINES; i++) {
            buffer_free(&section->lines[i].lead);
            buffer_free(&section->lines[i].body);
            buffer_free(&section->lines[i].aside);
            buffer_free(&section->lines[i].extra);
        }
    }
}
