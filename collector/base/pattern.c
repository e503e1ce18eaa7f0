#include "collector/base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <errno.h>
#include <pcre2.h>
#include <stdlib.h>

#include "collector/base/memory.h"

enum {
    BACKTRACKING_KIB = 1024
};

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack; /* made when PCRE2's small default first proves too small */
    uint32_t match_options;
    bool refers_back;
    int64_t steps;
    size_t position;
};

/* PCRE2 calls this before each item of the expression. A step is an item, or a byte passed over. */
static int charge(pcre2_callout_block *block, void *context)
{
    struct pattern *pattern = context;
    size_t position = block->current_position;

    pattern->steps -=
        1 + (int64_t)(position > pattern->position ? position - pattern->position : 0);
    /* A back reference that fails has compared bytes without moving. */
    if (pattern->refers_back && position > block->start_match)
        pattern->steps -= (int64_t)(position - block->start_match) / 16;
    pattern->position = position;
    return pattern->steps < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

int pattern_new(const char *expression, unsigned flags, struct pattern **pattern,
                struct error *error)
{
    /* In UTF mode a subject that is not UTF-8 would be an error. */
    uint32_t options = PCRE2_AUTO_CALLOUT | PCRE2_USE_OFFSET_LIMIT | PCRE2_NEVER_UTF |
                       (flags & PATTERN_IGNORE_CASE ? PCRE2_CASELESS : 0) |
                       (flags & PATTERN_MULTILINE ? PCRE2_MULTILINE : 0) |
                       (flags & PATTERN_DOT_ALL ? PCRE2_DOTALL : 0);
    int failure;
    size_t offset;
    uint32_t references;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, options,
                                     &failure, &offset, NULL);

    *pattern = NULL;
    if (!code) {
        PCRE2_UCHAR cause[160];

        pcre2_get_error_message(failure, cause, sizeof(cause));
        return error_set(error, EINVAL, "%s, at character %zu", (const char *)cause, offset);
    }
    struct pattern *made = memory_zeroed(1, sizeof(*made));

    made->code = code;
    made->match = pcre2_match_data_create_from_pattern(code, NULL);
    made->context = pcre2_match_context_create(NULL);
    if (!made->match || !made->context) {
        pattern_free(made);
        return error_set(error, ENOMEM, "out of memory");
    }
    /* Where executable memory is forbidden this fails, and PCRE2 interprets instead. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &references);
    pcre2_set_callout(made->context, charge, made);
    pcre2_set_heap_limit(made->context, BACKTRACKING_KIB);
    made->refers_back = references > 0;
    made->match_options = flags & PATTERN_NOT_EMPTY ? PCRE2_NOTEMPTY : 0;
    *pattern = made;
    return 0;
}

void pattern_free(struct pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_jit_stack_free(pattern->stack);
    pcre2_match_context_free(pattern->context);
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}

static int run(struct pattern *pattern, const struct pattern_search *search)
{
    const char *bytes = search->subject.length ? search->subject.data : "";

    pattern->position = search->from;
    return pcre2_match(pattern->code, (PCRE2_SPTR)bytes, search->subject.length, search->from,
                       pattern->match_options, pattern->match, pattern->context);
}

enum pattern_result pattern_find(struct pattern *pattern, struct pattern_search *search)
{
    pattern->steps = search->steps;
    pcre2_set_offset_limit(pattern->context, search->last_start);
    int result = run(pattern, search);

    if (result == PCRE2_ERROR_JIT_STACKLIMIT && !pattern->stack) {
        pattern->stack = pcre2_jit_stack_create(32 << 10, BACKTRACKING_KIB << 10, NULL);
        pcre2_jit_stack_assign(pattern->context, NULL, pattern->stack);
        result = run(pattern, search);
    }
    search->steps = pattern->steps > 0 ? pattern->steps : 0;
    if (result >= 0)
        return PATTERN_FOUND;
    return result == PCRE2_ERROR_NOMATCH ? PATTERN_ABSENT : PATTERN_UNDECIDED;
}

struct text pattern_match(const struct pattern *pattern, struct text subject, const char *group)
{
    const size_t *bounds = pcre2_get_ovector_pointer(pattern->match);
    int number = group ? pcre2_substring_number_from_name(pattern->code, (PCRE2_SPTR)group) : 0;

    if (number > 0 && bounds[2 * (size_t)number] != PCRE2_UNSET)
        bounds += 2 * (size_t)number;
    return (struct text){subject.data + bounds[0],
                         bounds[1] > bounds[0] ? bounds[1] - bounds[0] : 0};
}
