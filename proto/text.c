#include "proto/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "proto/error.h"

#define UNIT_LETTERS "KMGTPE"

static bool code_point_is_printable(uint32_t point)
{
	static const uint32_t hidden[][2] = {
		{ 0, 0x1f },	    { 0x7f, 0x9f },	{ 0x2028, 0x202e },
		{ 0x2066, 0x2069 }, { 0xd800, 0xdfff }, { 0x110000, UINT32_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
		if (point >= hidden[i][0] && point <= hidden[i][1])
			return false;
	return true;
}

/* The bytes in the printable character at `text`, or 0 if there is none. */
static size_t printable_length(const char *text)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	uint32_t point = bytes[0];
	size_t length = 1;

	if (point >= 0x80) {
		if (point < 0xc0 || point >= 0xf8)
			return 0;
		length = point >= 0xf0 ? 4 : point >= 0xe0 ? 3 : 2;
		point &= 0x7fU >> length;
	}
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3fU);
	}
	return point >= smallest[length] && code_point_is_printable(point) ? length : 0;
}

bool text_is_printable(const char *text)
{
	size_t length;

	while ((length = printable_length(text)))
		text += length;
	return !*text;
}

const char *text_escape(char *escaped, size_t size, const char *text)
{
	size_t used = 0;

	while (*text) {
		size_t length = printable_length(text);
		size_t needed = length ? length : strlen("\\xNN");

		if (used + needed >= size)
			break;
		if (length)
			memcpy(escaped + used, text, length);
		else
			snprintf(escaped + used, size - used, "\\x%02x", (unsigned char)*text);
		used += needed;
		text += length ? length : 1;
	}
	escaped[used] = '\0';
	return escaped;
}

void text_append(char *list, size_t size, const char *separator, const char *item)
{
	size_t used = strlen(list);

	snprintf(list + used, size - used, "%s%s", used ? separator : "", item);
}

int name_check(const char *name, const char *field, struct error *error)
{
	size_t length = strlen(name);

	if (!length)
		return error_set(error, RBK_E_BAD_NAME, field, "the %s is empty", field);
	if (length > RBK_NAME_MAX)
		return error_limit(error, RBK_E_BAD_NAME, field, length, RBK_NAME_MAX,
				   "the %s is %zu bytes long, and the limit is %d", field, length,
				   RBK_NAME_MAX);
	if (!text_is_printable(name))
		return error_set(error, RBK_E_BAD_NAME, field,
				 "the %s \"%s\" has control characters or is not UTF-8", field,
				 name);
	return 0;
}

static const char *skip_spaces(const char *text)
{
	static const char *const spaces[] = { " ", "\t", "\r", "\n", "\u00a0", "\u202f" };

	for (size_t i = 0; i < ARRAY_SIZE(spaces);) {
		if (strncmp(text, spaces[i], strlen(spaces[i])) == 0) {
			text += strlen(spaces[i]);
			i = 0;
		} else {
			i++;
		}
	}
	return text;
}

/* The power of two that a unit stands for, or -1. */
static int unit_shift(const char *text)
{
	static const char *const plain[] = { "", "b", "byte", "bytes" };
	static const char *const scaled[] = { "", "b", "i", "ib" };
	const char *letter = *text ? strchr(UNIT_LETTERS, toupper((unsigned char)*text)) : NULL;
	const char *const *endings = letter ? scaled : plain;

	text += letter != NULL;
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++) {
		size_t length = strlen(endings[i]);

		if (strncasecmp(text, endings[i], length) == 0 && !*skip_spaces(text + length))
			return letter ? 10 * (int)(letter - UNIT_LETTERS + 1) : 0;
	}
	return -1;
}

int size_parse(const char *text, const char *field, uint64_t *size, struct error *error)
{
	const char *at = skip_spaces(text);
	bool hex = strncasecmp(at, "0x", 2) == 0;
	bool has_digits = isdigit((unsigned char)at[*at == '.']);
	long double fraction = 0;
	long double place = 1;
	uint64_t whole = 0;

	errno = 0;
	if (isdigit((unsigned char)*at))
		whole = strtoull(at, (char **)&at, hex ? 16 : 10);
	bool too_large = errno == ERANGE;

	if (*at == ',')
		return error_set(error, RBK_E_INVALID_ARGUMENT, field,
				 "the comma in \"%s\" could mark decimals or thousands; "
				 "write a size like 1.5G or 1500K",
				 text);
	if (*at == '.' && !hex)
		for (at++; isdigit((unsigned char)*at); at++) {
			place /= 10;
			fraction += place * (*at - '0');
		}

	int shift = unit_shift(skip_spaces(at));
	if (!has_digits || shift < 0)
		return error_set(error, RBK_E_INVALID_ARGUMENT, field,
				 "\"%s\" is not a size; write one like 4096, 64K or 1.5 GiB", text);
	if (!shift && place < 1)
		return error_set(error, RBK_E_INVALID_ARGUMENT, field,
				 "\"%s\" has decimals but no unit; write a size like 1500 or 1.5K",
				 text);

	uint64_t part = (uint64_t)(fraction * (long double)(1ULL << shift) + 0.5L);
	if (too_large || whole > UINT64_MAX >> shift || (whole << shift) > UINT64_MAX - part)
		return error_set(error, RBK_E_INVALID_ARGUMENT, field,
				 "the size \"%s\" does not fit in 64 bits; use a smaller one",
				 text);
	*size = (whole << shift) + part;
	return 0;
}

struct size_text size_format(uint64_t size)
{
	struct size_text result;
	unsigned int unit = 0;

	if (size < KIB) {
		snprintf(result.text, sizeof(result.text), "%" PRIu64 " B", size);
		return result;
	}
	while (size >> (10 * unit) >= MIB)
		unit++;

	/* Integers only, so that the caller's locale cannot change the decimal point. */
	uint64_t tenths = ((size >> (10 * unit)) * 10 + KIB / 2) / KIB;
	if (size % (KIB << (10 * unit)))
		snprintf(result.text, sizeof(result.text), "%u.%u %ciB",
			 (unsigned int)(tenths / 10), (unsigned int)(tenths % 10),
			 UNIT_LETTERS[unit]);
	else
		snprintf(result.text, sizeof(result.text), "%u %ciB", (unsigned int)(tenths / 10),
			 UNIT_LETTERS[unit]);
	return result;
}
