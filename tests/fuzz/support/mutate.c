/* Changes to a script that leave it a script. libFuzzer uses these in place of its own. */
#include <string.h>

#include "tests/fuzz/support/script.h"

#define CHANGES_MAX 3
#define CROSSED_MAX 4

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *one, size_t one_size, const uint8_t *other,
				 size_t other_size, uint8_t *out, size_t max_size,
				 unsigned int seed);

static struct script script;
static struct script donor;
static unsigned int random_state;

static size_t below(size_t limit)
{
	return (size_t)rand_r(&random_state) % limit;
}

/* Mostly small, as those are what name objects and kinds. */
static uint64_t some_number(uint64_t old)
{
	switch (below(12)) {
	case 0:
		return (1ULL << below(64)) + below(3) - 1;
	case 1:
		return (1ULL << below(17)) + below(3) - 1;
	case 2:
		return -(uint64_t)below(3);
	case 3:
		return old ^ 1ULL << below(21);
	case 4:
		return old + below(17) - 8;
	case 5:
		LLVMFuzzerMutate((uint8_t *)&old, sizeof(old), sizeof(old));
		return old;
	case 6:
	case 7:
		return below(32);
	default:
		return below(4);
	}
}

static void change_text(struct item *item)
{
	static const size_t lengths[] = { 0, 4, 16, 56, 57, 71, 72, 128, 129, 149, 197, 257, 320 };
	const char *const *words = script_language.words;
	size_t count = 0;

	while (words[count])
		count++;
	switch (below(6)) {
	case 0:
		item->length = lengths[below(ARRAY_SIZE(lengths))];
		memset(item->bytes, below(2) ? 'a' : (int)below(256), item->length);
		break;
	case 1:
	case 2:
		item->length = LLVMFuzzerMutate(item->bytes, item->length, ITEM_BYTES_MAX);
		break;
	default:
		item->length = strlen(strcpy((char *)item->bytes, words[below(count)]));
	}
}

static void change_value(struct item *item)
{
	switch (item->field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		break;
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_BYTES:
		change_text(item);
		break;
	case PROTOBUF_C_TYPE_BOOL:
		item->number = !item->number;
		break;
	default:
		item->number = some_number(item->number);
	}
}

static const ProtobufCFieldDescriptor *some_field(const ProtobufCMessageDescriptor *type)
{
	return &type->fields[below(type->n_fields)];
}

static bool is_choice(const ProtobufCFieldDescriptor *field)
{
	return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

/* Appends the field to the donor. A message gets some of its fields, and one of its choices. */
static void invent(const ProtobufCFieldDescriptor *field, unsigned int depth)
{
	const ProtobufCMessageDescriptor *type = field->descriptor;
	struct item *item = &donor.items[donor.count];
	const ProtobufCFieldDescriptor *choice = NULL;
	size_t sparseness = 2 + below(4);

	if (donor.count == SCRIPT_ITEMS_MAX)
		return;
	donor.count++;
	*item = (struct item){ .field = field, .depth = depth };
	change_value(item);
	if (field->type != PROTOBUF_C_TYPE_MESSAGE)
		return;
	for (size_t i = 0, choices = 0; i < type->n_fields; i++)
		if (is_choice(&type->fields[i]) && !below(++choices))
			choice = &type->fields[i];
	for (size_t i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *inner = &type->fields[i];

		if (choice ? inner == choice || (!is_choice(inner) && !below(8))
			   : !below(sparseness))
			invent(inner, depth + 1);
	}
}

static size_t size_of(const struct item *item)
{
	return (size_t)(item_next(item) - item);
}

/* Puts `count` of the donor's items, from `from` on, in place of `removed` items. */
static void splice(size_t at, size_t removed, size_t from, size_t count)
{
	struct item *place = &script.items[at];

	if (script.count - removed + count > SCRIPT_ITEMS_MAX)
		return;
	memmove(place + count, place + removed, (script.count + 1 - at - removed) * sizeof(*place));
	memcpy(place, &donor.items[from], count * sizeof(*place));
	script.count += count - removed;
}

/* The start of a step, or the end of the last. */
static size_t some_boundary(const struct script *within)
{
	size_t at = below(within->count + 1);

	while (at < within->count && within->items[at].depth)
		at++;
	return at;
}

static void add_step(void)
{
	const ProtobufCFieldDescriptor *field = some_field(script_language.step);

	/* Half are of a kind that the script has, since some kinds have far more to them. */
	if (below(2) && script.count)
		field = script.items[some_boundary(&script) % script.count].field;
	donor.count = 0;
	invent(field, 0);
	splice(some_boundary(&script), 0, 0, donor.count);
}

/* It goes last, where it overrides an earlier value. A second choice is rare. */
static void add_field(size_t at)
{
	const struct item *item = &script.items[at];
	const ProtobufCMessageDescriptor *type = item->field->descriptor;
	const ProtobufCFieldDescriptor *field = type->n_fields ? some_field(type) : NULL;

	if (!field || (is_choice(field) && size_of(item) > 1 && below(16)))
		return;
	donor.count = 0;
	invent(field, item->depth + 1);
	splice(at + size_of(item), 0, 0, donor.count);
}

static void copy_step(bool move)
{
	size_t at = some_boundary(&script) % script.count;
	size_t count = size_of(&script.items[at]);

	memcpy(donor.items, &script.items[at], count * sizeof(*donor.items));
	if (move)
		splice(at, count, 0, 0);
	splice(some_boundary(&script), 0, 0, count);
}

static void change_script(void)
{
	size_t kind = script.count ? below(12) : 0;
	size_t at = script.count ? below(script.count) : 0;
	struct item *item = &script.items[at];

	if (kind < 3)
		add_step();
	else if (kind < 5)
		copy_step(kind == 3);
	else if (kind < 7)
		splice(at, size_of(item), 0, 0);
	else if (item->field->type == PROTOBUF_C_TYPE_MESSAGE)
		add_field(at);
	else
		change_value(item);
}

/* libFuzzer takes an empty result for a failure, and would try the old bytes again, cut short. */
static size_t print(uint8_t *data, size_t max_size)
{
	size_t size = script_print(&script, (char *)data, max_size);

	if (!size)
		data[size++] = '\n';
	return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	random_state = seed;
	script_parse(&script, script_language.step, data, size);
	for (size_t left = 1 + below(CHANGES_MAX); left; left--)
		change_script();
	return print(data, max_size);
}

/* Puts a run of the other's steps among those of the one. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *one, size_t one_size, const uint8_t *other,
				 size_t other_size, uint8_t *out, size_t max_size,
				 unsigned int seed)
{
	random_state = seed;
	script_parse(&script, script_language.step, one, one_size);
	script_parse(&donor, script_language.step, other, other_size);

	size_t first = some_boundary(&donor);
	size_t end = first;
	for (size_t left = 1 + below(CROSSED_MAX); left && end < donor.count; left--)
		end += size_of(&donor.items[end]);
	splice(some_boundary(&script), 0, first, end - first);
	return print(out, max_size);
}
