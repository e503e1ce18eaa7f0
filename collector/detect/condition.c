/*
 * Compiles a condition:
 *
 *   any   = all {"or" all}
 *   all   = term {"and" term}
 *   term  = "not" term | "(" any ")" | ("1" | "any" | "all") "of" (PATTERN | "them") | NAME
 */
#include "collector/detect/rule.h"

#include "collector/base/ascii.h"

enum {
    LONGEST_CONDITION = 4096,
    DEEPEST_CONDITION = 32
};

struct parser {
    struct compilation *compilation;
    const struct yaml_node *node;
    const struct named_selection *selections;
    size_t count;
    struct arena *arena;
    struct text word; /* the next one; empty at the end */
    struct text rest;
    unsigned depth;
};

static void advance(struct parser *parser)
{
    struct text rest = parser->rest;
    size_t length = 0;

    while (rest.length && ascii_is_space(rest.data[0]))
        rest = text_skip(rest, 1);
    while (length < rest.length && !ascii_is_space(rest.data[length]) &&
           !ascii_is_any(rest.data[length], "()"))
        length++;
    parser->word = text_head(rest, length ? length : 1);
    parser->rest = text_skip(rest, parser->word.length);
}

static bool take(struct parser *parser, const char *word)
{
    if (!ascii_equal(parser->word, text_of(word)))
        return false;
    advance(parser);
    return true;
}

static void *unexpected(struct parser *parser, const char *wanted)
{
    if (parser->word.length == 0)
        return compilation_fail(parser->compilation, parser->node,
                                "the condition ends where %s should be", wanted);
    return compilation_fail(parser->compilation, parser->node,
                            "the condition has '%.*s' where %s should be", (int)parser->word.length,
                            parser->word.data, wanted);
}

static const struct expression *parse_group(struct parser *parser, struct text quantity)
{
    bool is_all = ascii_equal(quantity, TEXT("all"));
    bool is_them = ascii_equal(parser->word, TEXT("them"));
    struct wildcard names = wildcard_compile(parser->word, WILDCARD_CASED, parser->arena);
    struct expression *group =
        expression_group(is_all ? EXPRESSION_ALL : EXPRESSION_ANY, parser->count, parser->arena);

    if (!is_all && !ascii_is_listed(quantity, "1 any"))
        return compilation_fail(parser->compilation, parser->node,
                                "'%.*s of' is not supported, only '1 of' and 'all of'",
                                (int)quantity.length, quantity.data);
    for (size_t i = 0; i < parser->count; i++) {
        const char *name = parser->selections[i].name;

        if (is_them ? name[0] != '_' : wildcard_matches(&names, text_of(name)))
            expression_add(group, parser->selections[i].expression);
    }
    if (group->count == 0)
        return unexpected(parser, "a pattern that fits some selection");
    advance(parser);
    return group;
}

static const struct expression *parse_selection(struct parser *parser)
{
    struct parser before = *parser;

    advance(parser);
    if (take(parser, "of"))
        return parse_group(parser, before.word);
    for (size_t i = 0; i < parser->count; i++) {
        if (text_is(before.word, parser->selections[i].name))
            return parser->selections[i].expression;
    }
    return unexpected(&before, "the name of a selection");
}

static const struct expression *parse_chain(struct parser *parser, enum expression_kind kind);

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_CONDITION bounds it
static const struct expression *parse_term(struct parser *parser)
{
    const struct expression *term;

    if (++parser->depth > DEEPEST_CONDITION)
        return compilation_fail(parser->compilation, parser->node,
                                "the condition is nested more than %d deep", DEEPEST_CONDITION);
    if (take(parser, "not")) {
        term = parse_term(parser);
        term = term ? expression_not(term, parser->arena) : NULL;
    } else if (take(parser, "(")) {
        term = parse_chain(parser, EXPRESSION_ANY);
        term = !term || take(parser, ")") ? term : unexpected(parser, "')'");
    } else {
        term = parse_selection(parser);
    }
    parser->depth--;
    return term;
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_CONDITION bounds it
static const struct expression *parse_chain(struct parser *parser, enum expression_kind kind)
{
    bool is_any = kind == EXPRESSION_ANY;
    struct expression *chain = NULL;

    for (;;) {
        const struct expression *link =
            is_any ? parse_chain(parser, EXPRESSION_ALL) : parse_term(parser);
        bool goes_on = link && take(parser, is_any ? "or" : "and");

        if (!link || (!chain && !goes_on))
            return link;
        /* Each further link takes up at least three bytes. */
        if (!chain)
            chain = expression_group(kind, 2 + parser->rest.length / 3, parser->arena);
        expression_add(chain, link);
        if (!goes_on)
            return chain;
    }
}

const struct expression *condition_compile(struct compilation *compilation,
                                           const struct yaml_node *condition,
                                           const struct named_selection *selections, size_t count)
{
    struct parser parser = {
        .compilation = compilation,
        .node = condition,
        .selections = selections,
        .count = count,
        .arena = &compilation->storage->arena,
        .rest = text_of(condition->text),
    };

    if (parser.rest.length > LONGEST_CONDITION)
        return compilation_fail(compilation, condition, "the condition is longer than %d bytes",
                                LONGEST_CONDITION);
    if (text_contains(parser.rest, "|"))
        return compilation_fail(compilation, condition,
                                "aggregations, such as '| count()', are not supported");
    advance(&parser);
    const struct expression *whole = parse_chain(&parser, EXPRESSION_ANY);

    return whole && parser.word.length ? unexpected(&parser, "'and' or 'or'") : whole;
}
