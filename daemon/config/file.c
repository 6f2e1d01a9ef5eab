/* Undoes the ways in which editors save text. */
#include <fcntl.h>
#include <iconv.h>
#include <string.h>

#include "daemon/config/sections.h"
#include "proto/text.h"

/* Stored files may have any of these. No replacement is longer than what it replaces. */
static const struct spelling {
	const char *saved;
	const char *plain;
} spellings[] = {
	{ "\r\r\n", "\n" }, { "\r\n", "\n" },
	{ "\r", "\n" },	    { "\t", " " },
	{ "\f", " " },	    { "\x1a", "" },
	{ "\ufeff", "" },   { "\u200b", "" },
	{ "\u00a0", " " },  { "\u2007", " " },
	{ "\u2009", " " },  { "\u202f", " " },
	{ "\u3000", " " },  { "\u201c", "\"" },
	{ "\u201d", "\"" }, { "\u201e", "\"" },
	{ "\u2018", "'" },  { "\u2019", "'" },
	{ "\u2011", "-" },  { "\u2013", "-" },
	{ "\v", " " },	    { 0 },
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

static void make_plain(char *text)
{
	char *to = text;

	for (const char *from = text; *from;) {
		const struct spelling *each = spellings;

		while (each->saved && (*from != *each->saved ||
				       strncmp(from, each->saved, strlen(each->saved)) != 0))
			each++;
		if (each->saved) {
			from += strlen(each->saved);
			to = mempcpy(to, each->plain, strlen(each->plain));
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

/* `text` has room for twice the length. Gives the text's length, or -1 and errno. */
static ssize_t to_utf8(char *text, char *bytes, size_t length)
{
	size_t room = 2 * length;
	char *end = text;

	if (length < 2 || (memcmp(bytes, "\xff\xfe", 2) != 0 && memcmp(bytes, "\xfe\xff", 2) != 0))
		return (char *)mempcpy(text, bytes, length) - text;

	iconv_t utf16 = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)utf16 == -1)
		return -1;

	size_t result = iconv(utf16, &bytes, &length, &end, &room);
	iconv_close(utf16);
	return result == SIZE_MAX ? -1 : end - text;
}

static bool decode(char *text, char *bytes, size_t size, unsigned int line,
		   struct config_errors *errors)
{
	ssize_t length = to_utf8(text, bytes, size);
	bool has_zero = (ssize_t)strlen(text) < length;

	if (length < 0)
		return config_error(errors, 0,
				    "cannot read it as UTF-16: %s; save the file as UTF-8",
				    strerror(errno));
	make_plain(text);
	if (!has_zero)
		return true;
	for (const char *at = text; *at; at++)
		line += *at == '\n';
	return config_error(
		errors, line,
		"there is a zero byte, so this is not text, or is UTF-16 with no byte order mark; "
		"save the file as UTF-8");
}

char *config_file_read(const char *path, bool optional, unsigned int first_line,
		       struct config_errors *errors)
{
	CLEANUP(free_pointer) char *bytes = malloc(CONFIG_SIZE_MAX + 1);
	ssize_t length = bytes ? read_bytes(path, bytes) : -1;
	char *text = NULL;

	if (bytes && length < 0 && errno == ENOENT && optional)
		length = 0;
	if (length < 0 || !(text = calloc(2 * (size_t)length + 1, 1)))
		config_error(errors, 0, "cannot read it: %s; check the path and its permissions",
			     strerror(errno));
	else if ((size_t)length > CONFIG_SIZE_MAX)
		config_error(errors, 0,
			     "it is larger than the limit of %s; is this the right file?",
			     size_format(CONFIG_SIZE_MAX).text);
	else if (decode(text, bytes, (size_t)length, first_line, errors))
		return text;
	free(text);
	return NULL;
}
