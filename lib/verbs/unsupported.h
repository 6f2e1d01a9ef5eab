#pragma once

struct verbs_context;

/* Fills the empty operations of a context with ones that say why they fail. */
void unsupported_fill(struct verbs_context *operations);
