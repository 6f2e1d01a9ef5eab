/* The daemon's paged listings. A new one needs only its columns and a struct listing. */
#pragma once

#include "client/column.h"
#include "client/command.h"
#include "proto/wire.h"

struct listing {
	const char *name; /* its field in the Listing message, and its JSON key */
	Rbk__List__Kind kind;
	const struct column *columns;
};

extern const struct listing region_listing;

int listing_print(const struct invocation *call, const struct listing *listing);
/* Prints the row with this id as a JSON object. */
int listing_print_object(const struct invocation *call, const struct listing *listing, uint64_t id);
