/* The node's signing key: DIR/node.key (root only) and DIR/node.pub. */
#pragma once

#include <stdint.h>

#include "collector/base/error.h"
#include "collector/journal/format.h"

struct node_key;

/* Reads the key, making it first if there is none. */
int node_key_open(const char *dir, struct node_key **key, struct error *error);

/* A secret that only this node has, different for each `purpose` and the same at every start. */
void node_key_derive(const struct node_key *key, const char *purpose, uint8_t secret[32]);
void node_key_free(struct node_key *key);

struct public_key {
    uint8_t bytes[32];
    uint8_t id[JOURNAL_KEY_ID_SIZE];
};

const struct public_key *node_key_public(const struct node_key *key);

/* Fills in the header's key id and signature. */
void node_key_sign(const struct node_key *key, struct block_header *header);

/* Reads a file such as DIR/node.pub. */
int public_key_load(const char *path, struct public_key *key, struct error *error);

/* Whether the block header, as stored, bears this key's signature. */
bool public_key_signed(const struct public_key *key, const char header[BLOCK_HEADER_SIZE]);
