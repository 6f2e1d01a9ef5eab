#include "daemon/config/file.h"

#include <fcntl.h>
#include <string.h>

#include "proto/text.h"

/* No replacement is longer than what it replaces. */
static const struct {
	const char *saved;
	const char *plain;
} spellings[] = {
	{ "\r\r\n", "\n" }, { "\r\n", "\n" },	{ "\r", "\n" },	    { "\t", " " },
	{ "\f", " " },	    { "\x1a", "" },	{ "\ufeff", "" },   { "\u200b", "" },
	{ "\u00a0", " " },  { "\u2007", " " },	{ "\u2009", " " },  { "\u202f", " " },
	{ "\u3000", " " },  { "\u201c", "\"" }, { "\u201d", "\"" }, { "\u201e", "\"" },
	{ "\u2018", "'" },  { "\u2019", "'" },	{ "\u2011", "-" },  { "\u2013", "-" },
};

/* Reads one byte more than the limit, if there is one. */
static ssize_t read_bytes(const char *path, char *bytes)
{
	/* Opening a FIFO must not wait for a writer. */
	CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	size_t length = 0;

	if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
		return -1;
	while (length <= CONFIG_SIZE_MAX) {
		ssize_t count =
			TEMP_FAILURE_RETRY(read(fd, bytes + length, CONFIG_SIZE_MAX + 1 - length));

		if (count < 0)
			return -1;
		if (!count)
			break;
		length += (size_t)count;
	}
	return (ssize_t)length;
}

static char *put_utf8(char *to, uint32_t point)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	*to++ = (char)(leads[more] | point >> (6 * more));
	while (more--)
		*to++ = (char)(0x80 | (point >> (6 * more) & 0x3f));
	return to;
}

static uint32_t utf16_unit(const uint8_t *bytes, bool big_endian)
{
	return (uint32_t)bytes[!big_endian] << 8 | bytes[big_endian];
}

/* iconv() would need modules that small images leave out. */
static size_t from_utf16(char *text, const uint8_t *bytes, size_t length)
{
	bool big_endian = bytes[0] == 0xfe;
	char *to = text;

	for (size_t i = 2; i + 1 < length; i += 2) {
		uint32_t point = utf16_unit(bytes + i, big_endian);
		uint32_t next = i + 3 < length ? utf16_unit(bytes + i + 2, big_endian) : 0;

		if ((point & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
			point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
			i += 2;
		}
		to = put_utf8(to, point);
	}
	return (size_t)(to - text);
}

static size_t find_spelling(const char *text)
{
	size_t i = 0;

	if (*text >= ' ' && *text <= '~')
		return ARRAY_SIZE(spellings);
	while (i < ARRAY_SIZE(spellings) &&
	       strncmp(text, spellings[i].saved, strlen(spellings[i].saved)) != 0)
		i++;
	return i;
}

static void make_plain(char *text)
{
	char *to = text;

	for (const char *from = text; *from;) {
		size_t i = find_spelling(from);

		if (i < ARRAY_SIZE(spellings)) {
			from += strlen(spellings[i].saved);
			to = mempcpy(to, spellings[i].plain, strlen(spellings[i].plain));
		} else if (*from == '\xa0' && (to == text || !(to[-1] & 0x80))) {
			/* Latin-1's non-breaking space: in UTF-8 this byte never follows ASCII. */
			from++;
			*to++ = ' ';
		} else {
			*to++ = *from++;
		}
	}
	*to = '\0';
}

static char *decode(struct mistakes *mistakes, const char *bytes, size_t length)
{
	bool is_utf16 = length >= 2 && length % 2 == 0 &&
			(memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
	char *text = calloc(2 * length + 1, 1);
	unsigned int line = 1;

	if (!text) {
		mistake(mistakes, 0, "out of memory");
		return NULL;
	}
	if (is_utf16)
		length = from_utf16(text, (const uint8_t *)bytes, length);
	else
		memcpy(text, bytes, length);

	bool has_zero = strlen(text) < length;
	make_plain(text);
	if (!has_zero)
		return text;
	for (const char *at = text; *at; at++)
		line += *at == '\n';
	mistake(mistakes, line,
		"there is a zero byte, so this is not text, or is UTF-16 with no byte order mark; "
		"save the file as UTF-8");
	free(text);
	return NULL;
}

char *config_file_read(struct mistakes *mistakes)
{
	CLEANUP(free_pointer) char *bytes = malloc(CONFIG_SIZE_MAX + 1);
	ssize_t length = bytes ? read_bytes(mistakes->source->path, bytes) : -1;

	if (length < 0 && errno == ENOENT && mistakes->source->optional)
		return decode(mistakes, "", 0);
	if (length < 0)
		mistake(mistakes, 0, "cannot read it: %s; check the path and its permissions",
			strerror(errno));
	else if ((size_t)length > CONFIG_SIZE_MAX)
		mistake(mistakes, 0, "it is larger than the limit of %s; is this the right file?",
			size_format(CONFIG_SIZE_MAX).text);
	else
		return decode(mistakes, bytes, (size_t)length);
	return NULL;
}
