/* A column shows one field of a wire message, as text for people or as JSON. */
#pragma once

#include <json.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

enum column_type {
	COLUMN_TEXT,
	COLUMN_NUMBER,
	COLUMN_SIZE,	/* "1.5 GiB"; bytes in JSON */
	COLUMN_SECONDS, /* "2d 03:04:05"; seconds in JSON */
	COLUMN_KEY,	/* hexadecimal; a number in JSON */
	COLUMN_HEX64,	/* hexadecimal; a string in JSON, whose readers round past 2^53 */
	COLUMN_BOOLEAN,
	COLUMN_ACCESS, /* a list of flag names in JSON */
	COLUMN_QP_STATE,
	COLUMN_QP_TYPE,
	COLUMN_DATAPATH,
	COLUMN_TIME,  /* ISO 8601, from microseconds */
	COLUMN_GIDS,  /* of a device; a list of objects in JSON */
	COLUMN_USAGE, /* "3/10", for the quota that `field` names; "used" and "limit" in JSON */
};

/* An array of columns ends with a zero entry. */
struct column {
	const char *name;  /* the JSON key; in capitals, the heading */
	const char *field; /* as the .proto file has it, such as "keys.rkey"; default: the name */
	enum column_type type;
	bool detail; /* left out of a table, to keep it narrow */
	/* The cell is empty, and null in JSON, if the field `when` is unset or `unless` is set. */
	const char *when;
	const char *unless;
};

struct cell {
	char text[1024];
};

/* Escaped, and "" if the field is empty. Use the result in the same statement. */
struct cell column_text(const struct column *column, const ProtobufCMessage *row);
uint64_t column_number(const struct column *column, const ProtobufCMessage *row);
bool column_applies(const struct column *column, const ProtobufCMessage *row);
/* There must be one. */
const struct column *column_named(const struct column *columns, const char *name);
bool column_is_numeric(const struct column *column);

/* An object with every column, or NULL when out of memory. */
json_object *columns_to_json(const struct column *columns, const ProtobufCMessage *row);
