#include "collector/redact/shapes.h"

#include <stdint.h>

#include "collector/base/ascii.h"

enum {
    LOOK_AHEAD = 64, /* a shape is accepted or refused on this many bytes, to keep time linear */
    PEM_SHORTEST_LINE = 40,
};

enum shape_flags {
    ANYWHERE = 1,       /* the prefix is so distinctive that it need not begin a word */
    RANDOM = 2,         /* the prefix is so common that the body must not read like words */
    EXACT = 4,          /* the body is no longer than `shortest` */
    UPPER = 8,          /* the body has no lower-case letters */
    PUBLIC_PREFIX = 16, /* only the body is secret */
    JWT = 32,           /* these two have a grammar of their own */
    PEM = 64,
};

struct shape {
    struct text prefix;
    size_t shortest;         /* of the body */
    const char *punctuation; /* what the body may hold beside letters and digits */
    unsigned flags;
};

#define SHAPE(prefix, ...)                        \
    {                                             \
        {prefix, sizeof(prefix) - 1}, __VA_ARGS__ \
    }

/* clang-format off */
static const struct shape shapes[] = {
    SHAPE("ghp_", 16, "", ANYWHERE),                /* GitHub */
    SHAPE("gho_", 20, "", ANYWHERE),
    SHAPE("ghu_", 20, "", ANYWHERE),
    SHAPE("ghs_", 20, "", ANYWHERE),
    SHAPE("ghr_", 20, "", ANYWHERE),
    SHAPE("github_pat_", 20, "_", ANYWHERE),
    SHAPE("glpat-", 16, "_-", ANYWHERE),            /* GitLab */
    SHAPE("glptt-", 20, "_-", ANYWHERE),
    SHAPE("glrt-", 20, "_-", RANDOM),
    SHAPE("gldt-", 20, "_-", RANDOM),
    SHAPE("AKIA", 16, "", EXACT | UPPER),           /* AWS */
    SHAPE("ASIA", 16, "", EXACT | UPPER | RANDOM),
    SHAPE("AIza", 30, "_-", 0),                     /* Google */
    SHAPE("ya29.", 20, "_-.", 0),
    SHAPE("GOCSPX-", 20, "_-", ANYWHERE),
    SHAPE("xoxb-", 15, "-", ANYWHERE),              /* Slack */
    SHAPE("xoxp-", 15, "-", ANYWHERE),
    SHAPE("xoxa-", 15, "-", ANYWHERE),
    SHAPE("xoxr-", 15, "-", ANYWHERE),
    SHAPE("xoxs-", 15, "-", ANYWHERE),
    SHAPE("xapp-1-", 15, "-", 0),
    SHAPE("sk-ant-", 16, "_-", 0),                  /* Anthropic */
    SHAPE("sk-proj-", 16, "_-", 0),                 /* OpenAI */
    SHAPE("sk-", 20, "_-", RANDOM),
    SHAPE("gsk_", 40, "", 0),                       /* Groq */
    SHAPE("xai-", 40, "", 0),                       /* xAI */
    SHAPE("hf_", 30, "", 0),                        /* Hugging Face */
    SHAPE("sk_live_", 16, "", ANYWHERE),            /* Stripe */
    SHAPE("sk_test_", 16, "", 0),
    SHAPE("rk_live_", 16, "", 0),
    SHAPE("rk_test_", 16, "", 0),
    SHAPE("whsec_", 24, "", ANYWHERE),
    SHAPE("npm_", 30, "", 0),                       /* npm */
    SHAPE("pypi-AgE", 16, "_-", ANYWHERE),          /* PyPI */
    SHAPE("rubygems_", 48, "", 0),                  /* RubyGems */
    SHAPE("dckr_pat_", 20, "_-", ANYWHERE),         /* Docker */
    SHAPE("dop_v1_", 40, "", ANYWHERE),             /* DigitalOcean */
    SHAPE("hvs.", 24, "_-", RANDOM),                /* Vault */
    SHAPE("SG.", 60, "_-.", RANDOM),                /* SendGrid */
    SHAPE("shpat_", 32, "", 0),                     /* Shopify */
    SHAPE("tskey-", 20, "-", RANDOM),               /* Tailscale */
    SHAPE("AGE-SECRET-KEY-", 40, "", ANYWHERE),     /* age */
    SHAPE("hooks.slack.com/services/", 8, "/", PUBLIC_PREFIX),
    SHAPE("discord.com/api/webhooks/", 8, "/_-", PUBLIC_PREFIX),
    SHAPE("eyJ", 0, "", JWT),
    SHAPE("PRIVATE KEY-----", 0, "", PEM),
    SHAPE("PRIVATE KEY BLOCK-----", 0, "", PEM),
};
/* clang-format on */

static size_t run_length(struct text text, const char *punctuation)
{
    size_t length = 0;

    while (length < text.length && (ascii_is_alphanumeric(text.data[length]) ||
                                    ascii_is_any(text.data[length], punctuation)))
        length++;
    return length;
}

/* Names, such as sk-ecdsa-sha2-nistp256, are short words; a token has a long one. */
static bool is_random(struct text body, bool needs_digit)
{
    size_t word = 0, longest = 0;
    bool digit = false;

    for (size_t i = 0; i < body.length; i++) {
        word = ascii_is_alphanumeric(body.data[i]) ? word + 1 : 0;
        longest = word > longest ? word : longest;
        digit |= ascii_is_digit(body.data[i]);
    }
    return longest >= 14 && (digit || !needs_digit);
}

static bool has_lower_case(struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (ascii_is_lower(text.data[i]))
            return true;
    }
    return false;
}

static bool is_body(const struct shape *shape, struct text after, bool caseless)
{
    struct text body =
        text_head(after, run_length(text_head(after, LOOK_AHEAD), shape->punctuation));

    return body.length >= shape->shortest &&
           (!(shape->flags & EXACT) || body.length == shape->shortest) &&
           (!(shape->flags & UPPER) || caseless || !has_lower_case(body)) &&
           (!(shape->flags & RANDOM) || is_random(body, caseless));
}

/* `header` is the length of the first part. A signed token has three, an encrypted one five. */
static size_t jwt_length(struct text rest, size_t header)
{
    size_t length = header;

    if (header < SHAPE_SHORTEST)
        return 0;
    for (size_t parts = 1; parts < 5 && text_starts_with(text_skip(rest, length), "."); parts++) {
        size_t part = run_length(text_skip(rest, length + 1), "_-");

        if (part == 0 || (parts >= 3 && part < 16))
            break;
        length += 1 + part;
    }
    return length >= header + 8 ? length : 0;
}

/* A line break as it stands in a file, in a quoted string, or after word splitting. */
static size_t break_length(struct text text)
{
    size_t length = 0;

    while (length < text.length) {
        struct text rest = text_skip(text, length);

        if (text_starts_with(rest, "\\n") || text_starts_with(rest, "\\r"))
            length += 2;
        else if (ascii_is_space(rest.data[0]))
            length++;
        else
            break;
    }
    return length;
}

/* Only lines of base64 are taken, so a command between the two armour lines stays. */
static struct text pem_body(struct text rest)
{
    struct text body = text_skip(rest, break_length(rest));
    size_t length = 0;

    for (size_t next = 0; next < body.length;) {
        size_t line = run_length(text_skip(body, next), "+/=");
        size_t gap = break_length(text_skip(body, next + line));
        bool is_last = text_starts_with(text_skip(body, next + line + gap), "-----END");

        if (line == 0 || (line < PEM_SHORTEST_LINE && !is_last))
            break;
        length = next + line;
        next = length + gap;
    }
    return text_head(body, length);
}

/* What follows an escape, such as %3D or \n, begins a word too. */
static bool begins_word(struct text text, size_t at)
{
    return at == 0 || !ascii_is_alphanumeric(text.data[at - 1]) ||
           (at >= 2 && text.data[at - 2] == '\\') || (at >= 3 && text.data[at - 3] == '%');
}

/* For each of the first three bytes, in either case, the shapes that have it there. */
static uint64_t openings[3][256];

_Static_assert(ARRAY_LENGTH(shapes) <= 64, "a shape is one bit of `openings`");

__attribute__((constructor)) static void list_openings(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(shapes); i++) {
        for (size_t place = 0; place < ARRAY_LENGTH(openings); place++) {
            char byte = shapes[i].prefix.data[place];

            openings[place][(uint8_t)byte] |= UINT64_C(1) << i;
            openings[place][(uint8_t)ascii_lower(byte)] |= UINT64_C(1) << i;
        }
    }
}

/* The secret at `at`, if `shape` is there; the search goes on after it. */
static struct text secret_at(const struct shape *shape, struct text text, size_t at, bool caseless,
                             size_t *no_jwt_before)
{
    struct text rest = text_skip(text, at), prefix = text_head(rest, shape->prefix.length);
    struct text after = text_skip(rest, prefix.length);

    if (!(caseless ? ascii_equal(prefix, shape->prefix) : text_equal(prefix, shape->prefix)) ||
        !(shape->flags & ANYWHERE || begins_word(text, at)))
        return TEXT("");
    if (shape->flags & PEM)
        return pem_body(after);
    if (shape->flags & JWT) {
        if (at < *no_jwt_before)
            return TEXT("");
        *no_jwt_before = at + run_length(rest, "_-");
        return text_head(rest, jwt_length(rest, *no_jwt_before - at));
    }
    if (!is_body(shape, after, caseless))
        return TEXT("");
    size_t body = run_length(after, shape->punctuation);

    return shape->flags & PUBLIC_PREFIX ? text_head(after, body)
                                        : text_head(rest, prefix.length + body);
}

void shapes_find(struct text text, bool caseless, struct spans *found)
{
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t no_jwt_before = 0;

    for (size_t at = 0; at + SHAPE_SHORTEST <= text.length; at++) {
        uint64_t possible =
            openings[0][bytes[at]] & openings[1][bytes[at + 1]] & openings[2][bytes[at + 2]];

        for (; possible; possible &= possible - 1) {
            struct text secret =
                secret_at(&shapes[__builtin_ctzll(possible)], text, at, caseless, &no_jwt_before);

            if (secret.length) {
                spans_add(found, secret, false);
                at = (size_t)(secret.data - text.data) + secret.length - 1;
                break;
            }
        }
    }
}
