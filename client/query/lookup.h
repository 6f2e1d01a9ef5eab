/* Finding the object that an operator means by an id or a region's name. */
#pragma once

#include "client/query/listing.h"

struct object {
	uint64_t id;
	const char *kind; /* "region", "client" */
	const struct listing *listing;
	ProtobufCMessage *row; /* of a region, that of its first device */
};

/* An id comes before a name made of digits. Close the object whatever the result. */
int object_look_up(struct control *control, const char *word, struct object *object);
/* The same, and a name that no region has may be a domain's. */
int object_or_domain_look_up(struct control *control, const char *word, struct object *object);
/* Gets the row of an object whose id and listing are known. It stays NULL if there is none. */
int object_fetch(struct control *control, struct object *object);
void object_close(struct object *object);

/* A copy that outlasts its page, or NULL. Free it with protobuf_c_message_free_unpacked(). */
ProtobufCMessage *row_copy(const ProtobufCMessage *row);
/* 0 unless the word is a decimal number. */
uint64_t id_parse(const char *word);
