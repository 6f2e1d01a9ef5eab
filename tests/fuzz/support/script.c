#include "tests/fuzz/support/script.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define VARINT_MAX 10

static char line[4 * PACKED_MAX];

static bool is_message(const struct item *item)
{
	return item->field->type == PROTOBUF_C_TYPE_MESSAGE;
}

static bool is_text(const struct item *item)
{
	return item->field->type == PROTOBUF_C_TYPE_STRING ||
	       item->field->type == PROTOBUF_C_TYPE_BYTES;
}

const struct item *item_next(const struct item *item)
{
	const struct item *next = item + 1;

	while (next->field && next->depth > item->depth)
		next++;
	return next;
}

/* Passes over spaces and comments, and then over `mark` if that comes next. */
static bool take(char **at, char mark)
{
	while (*(*at += strspn(*at, " \t\n")) == '#')
		*at += strcspn(*at, "\n");
	if (**at != mark)
		return false;
	*at += mark != '\0';
	return true;
}

static void parse_text(char **at, struct item *item)
{
	require(take(at, '"'));
	for (; **at != '"'; ++*at) {
		char byte = **at;

		require(byte && item->length < ITEM_BYTES_MAX);
		if (byte == '\\') {
			require((*at)[1] == 'x' && isxdigit((*at)[2]) && isxdigit((*at)[3]));
			byte = (char)strtoul((char[]){ (*at)[2], (*at)[3], 0 }, NULL, 16);
			*at += 3;
		}
		item->bytes[item->length++] = (uint8_t)byte;
	}
	++*at;
}

static void parse_fields(char **at, struct script *script, const ProtobufCMessageDescriptor *type,
			 unsigned int depth)
{
	while (!take(at, depth ? '}' : '\0')) {
		struct item *item = &script->items[script->count++];
		size_t length = strcspn(*at, " :{");
		char name[64] = "";

		require(script->count <= SCRIPT_ITEMS_MAX && length < sizeof(name));
		memcpy(name, *at, length);
		*at += length;
		item->field = protobuf_c_message_descriptor_get_field_by_name(type, name);
		if (!item->field)
			fail("the input is not a script: %s has no field \"%s\"", type->name, name);
		item->depth = depth;
		item->number = item->length = 0;
		require(take(at, is_message(item) ? '{' : ':'));
		if (is_message(item))
			parse_fields(at, script, item->field->descriptor, depth + 1);
		else if (is_text(item))
			parse_text(at, item);
		else
			item->number = strtoull(*at, at, 0);
	}
}

void script_parse(struct script *script, const ProtobufCMessageDescriptor *type, const void *text,
		  size_t size)
{
	CLEANUP(free_pointer) char *copy = strndup(text, size);

	script->count = 0;
	parse_fields(&(char *){ copy }, script, type, 0);
	script->items[script->count].field = NULL;
}

static char *print_item(const struct item *item, char *to)
{
	to = stpcpy(to, item->field->name);
	if (is_message(item)) {
		to = stpcpy(to, " { ");
		for (const struct item *inner = item + 1, *end = item_next(item); inner < end;
		     inner = item_next(inner))
			to = stpcpy(print_item(inner, to), " ");
		return stpcpy(to, "}");
	}
	if (!is_text(item))
		return to + sprintf(to, ": %" PRId64, (int64_t)item->number);
	to = stpcpy(to, ": \"");
	for (const uint8_t *byte = item->bytes; byte < item->bytes + item->length; byte++)
		if (*byte >= ' ' && *byte <= '~' && *byte != '"' && *byte != '\\')
			*to++ = (char)*byte;
		else
			to += sprintf(to, "\\x%02x", *byte);
	return stpcpy(to, "\"");
}

size_t script_print(const struct script *script, char *text, size_t size)
{
	size_t used = 0;

	for (const struct item *step = script->items; step->field; step = item_next(step)) {
		size_t length = (size_t)(stpcpy(print_item(step, line), "\n") - line);

		if (length > size - used)
			break;
		memcpy(text + used, line, length);
		used += length;
	}
	return used;
}

static size_t pack_varint(uint64_t number, uint8_t *packed)
{
	size_t length = 0;

	for (; number >= 0x80; number >>= 7)
		packed[length++] = (uint8_t)(number | 0x80);
	packed[length++] = (uint8_t)number;
	return length;
}

size_t pack_field(uint32_t id, const uint8_t *bytes, size_t length, uint8_t *packed)
{
	uint8_t head[2 * VARINT_MAX];
	size_t used = pack_varint(id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, head);

	used += pack_varint(length, head + used);
	memmove(packed + used, bytes, length);
	memcpy(packed, head, used);
	return used + length;
}

static size_t pack_item(const char *parent, const struct item *item, uint8_t *packed)
{
	uint64_t number = item->number;

	if (is_message(item))
		return pack_field(item->field->id, packed, item_pack_content(item, packed), packed);
	if (is_text(item))
		return pack_field(item->field->id, item->bytes, item->length, packed);
	if (script_language.translate)
		number = script_language.translate(parent, item->field->name, number);
	if (item->field->type == PROTOBUF_C_TYPE_SINT32)
		number = (uint32_t)number << 1 ^ (uint32_t)((int32_t)number >> 31);

	size_t used = pack_varint(item->field->id << 3 | PROTOBUF_C_WIRE_TYPE_VARINT, packed);
	return used + pack_varint(number, packed + used);
}

size_t item_pack_content(const struct item *item, uint8_t *packed)
{
	size_t used = 0;

	for (const struct item *inner = item + 1, *end = item_next(item); inner < end;
	     inner = item_next(inner))
		used += pack_item(item->field->name, inner, packed + used);
	return used;
}

ProtobufCMessage *script_unpack_step(const struct item *item)
{
	static uint8_t packed[PACKED_MAX];

	return protobuf_c_message_unpack(script_language.step, NULL, pack_item("", item, packed),
					 packed);
}

void script_run(const uint8_t *data, size_t size,
		void (*run)(const struct item *item, const void *step))
{
	static struct script script;

	script_parse(&script, script_language.step, data, size);
	for (const struct item *item = script.items; item->field; item = item_next(item)) {
		ProtobufCMessage *step = script_unpack_step(item);

		if (fuzz_tracing) {
			print_item(item, line);
			dprintf(STDERR_FILENO, "%s\n", line);
		}
		if (step)
			run(item, step);
		protobuf_c_message_free_unpacked(step, NULL);
	}
}
