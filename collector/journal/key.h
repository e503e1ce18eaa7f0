/* The node's signing key: DIR/node.key (root only) and DIR/node.pub. */
#pragma once

#include <stdint.h>

#include "collector/base/error.h"

struct node_key;

/* Reads the key, making it first if there is none. */
int node_key_open(const char *dir, struct node_key **key, struct error *error);

/* A secret that only this node has, different for each `purpose` and the same at every start. */
void node_key_derive(const struct node_key *key, const char *purpose, uint8_t secret[32]);
void node_key_free(struct node_key *key);
