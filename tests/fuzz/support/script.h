/*
 * Inputs that are scripts. Each line is a step: one field of the target's message in steps.proto,
 * in a subset of protobuf's text format, such as
 *
 *   request { create_region { length: 4096 name: "a" } }
 *
 * So seeds and findings can be read, and mutations keep to the messages' shapes.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "tests/fuzz/support/fuzz.h"

#define SCRIPT_ITEMS_MAX 1024
#define ITEM_BYTES_MAX 320
#define PACKED_MAX (SCRIPT_ITEMS_MAX * (ITEM_BYTES_MAX + 8))

/* A field with its value. The fields of a message follow it, one level deeper. */
struct item {
	const ProtobufCFieldDescriptor *field;
	unsigned int depth;
	uint64_t number;
	size_t length;
	uint8_t bytes[ITEM_BYTES_MAX];
};

struct script {
	size_t count;
	struct item items[SCRIPT_ITEMS_MAX + 1]; /* the one after the last has no field */
};

/* Each target defines this. */
extern const struct script_language {
	const ProtobufCMessageDescriptor *step;
	const char *const *words; /* strings that mean something to it, and then NULL */
	/* Optional: what a number stands for, in the field `name` of the field `parent`. */
	uint64_t (*translate)(const char *parent, const char *name, uint64_t number);
} script_language;

/* Text that is not a script is a failure, so that no seed can go out of date unnoticed. */
void script_parse(struct script *script, const ProtobufCMessageDescriptor *type, const void *text,
		  size_t size);
/* Prints the first steps, as many as fit, and returns their length. */
size_t script_print(const struct script *script, char *text, size_t size);

/* The item after this one and all that it holds. */
const struct item *item_next(const struct item *item);
/* Encodes what a message holds, and returns the length. */
size_t item_pack_content(const struct item *item, uint8_t *packed);
/* Encodes a field that holds these bytes, which may lie at `packed`, and returns the length. */
size_t pack_field(uint32_t id, const uint8_t *bytes, size_t length, uint8_t *packed);

/* NULL if protobuf-c refuses it. */
ProtobufCMessage *script_unpack_step(const struct item *item);
/* Calls back with each step of an input, both as an item and as the target's message. */
void script_run(const uint8_t *data, size_t size,
		void (*run)(const struct item *item, const void *step));
