/* The values that are one thing. Lists are in lists.c. */
#include "daemon/config/values.h"

#include <ctype.h>
#include <string.h>

#include "daemon/config/syntax.h"
#include "proto/qp.h"
#include "proto/text.h"

#define DIGITS "0123456789"

/* In a number or a word, these marks can only begin a comment. */
static char *single_word(const struct value *value)
{
	*syntax_find(value->text, "#;") = '\0';
	return syntax_unquote(value->text);
}

/* Copies the digits of "1000", "1,000", "1 000", "1_000" or "1'000", and returns what follows. */
static const char *take_digits(const char *text, char *digits, size_t size)
{
	size_t length = strspn(text, DIGITS);
	char separator = text[length];

	snprintf(digits, size, "%.*s", (int)length, text);
	if (!length || length > 3 || *text == '0' || !separator || !strchr(", _'", separator))
		return text + length;
	for (text += length; *text == separator && strspn(text + 1, DIGITS) == 3; text += 4)
		snprintf(digits + strlen(digits), size - strlen(digits), "%.3s", text + 1);
	return text;
}

static bool refuse_count(const struct value *value, const char *text, const char *rest)
{
	const char *unit = rest + strspn(rest, DIGITS ". ");

	if (rest != text && *unit && strchr("kKmMgG", *unit) && !unit[1])
		return value_error(value,
				   "the %c in \"%.80s\" could count in 1000s or in 1024s; write "
				   "the number out",
				   *unit, text);
	if (rest != text && (*rest == '.' || *rest == ',') && isdigit((unsigned char)rest[1]))
		return value_error(value,
				   "the \"%c\" in \"%.80s\" could mark decimals or thousands; "
				   "write a whole number in digits alone",
				   *rest, text);
	return value_error(value,
			   "\"%.80s\" is not a count; write a whole number like 1000, or "
			   "unlimited",
			   text);
}

static bool parse_count(const struct value *value, const char *text, uint64_t *count)
{
	char digits[32];
	const char *rest = take_digits(text, digits, sizeof(digits));

	errno = 0;
	if (strncasecmp(text, "0x", 2) == 0)
		*count = strtoull(text, (char **)&rest, 16);
	else
		*count = strtoull(digits, NULL, 10);
	if (errno == ERANGE || strlen(digits) == sizeof(digits) - 1)
		return value_error(value, "\"%.80s\" has too many digits; write unlimited", text);
	if (!*digits || (*rest && strcmp(rest, ".0") != 0))
		return refuse_count(value, text, *digits ? rest : text);
	return true;
}

static bool parse_size(const struct value *value, const char *text, uint64_t *size)
{
	struct error error;

	return size_parse(text, value->key, size, &error) == 0 ||
	       value_error(value, "%s", error.message);
}

static bool read_limit(const struct value *value, typeof(parse_size) *parse)
{
	uint64_t *limit = value->field;
	const char *text = single_word(value);

	if (strcasecmp(text, "unlimited") == 0 || strcasecmp(text, "infinity") == 0) {
		*limit = UNLIMITED;
		return true;
	}
	if (strcasecmp(text, "none") == 0)
		return value_error(value,
				   "\"%s\" could mean no limit or nothing allowed; write "
				   "unlimited or 0",
				   text);
	return parse(value, text + (*text == '+'), limit);
}

bool value_count(const struct value *value)
{
	return read_limit(value, parse_count);
}

bool value_size(const struct value *value)
{
	return read_limit(value, parse_size);
}

bool value_datapath(const struct value *value)
{
	struct advice advice = { .text = "use auto, direct or relay" };
	const char *word = single_word(value);

	for (enum rbk_datapath each = 0; datapath_name(each); each++) {
		if (strcasecmp(word, datapath_name(each)) == 0) {
			value->policy->datapath = each;
			return true;
		}
		advice_consider(&advice, word, datapath_name(each));
	}
	return value_error(value, "\"%.80s\" is not a data path; %s", word, advice.text);
}

/* Drops each "//" and "/./", so that two spellings of a path compare equal. */
static void tidy_path(char *path)
{
	char *to = path;

	for (const char *from = path; *from;)
		if (strncmp(from, "//", 2) == 0)
			from++;
		else if (strncmp(from, "/./", 3) == 0)
			from += 2;
		else
			*to++ = *from++;
	*to = '\0';
}

bool value_socket(const struct value *value)
{
	char mark = *syntax_find(value->text, "#;");
	char *path = syntax_unquote(value->text);

	if (mark)
		return value_error(value,
				   "the \"%c\" could begin a comment or be part of the path; put "
				   "a space before it, or the path in quotes",
				   mark);
	tidy_path(path);
	if (*path != '/')
		return value_error(value, "\"%.80s\" is not an absolute path; begin it with /",
				   path);
	if (strlen(path) >= SOCKET_PATH_SIZE)
		return value_error(value,
				   "the path is %zu bytes long, and the limit is %zu; use a "
				   "shorter one",
				   strlen(path), SOCKET_PATH_SIZE - 1);
	if (!text_is_printable(path))
		return value_error(value, "the path has control characters or is not UTF-8; "
					  "type it again");
	if (path[strlen(path) - 1] == '/')
		return value_error(value, "\"%s\" is a directory; did you mean %sbroker.sock?",
				   path, path);
	copy_string(value->field, SOCKET_PATH_SIZE, path);
	return true;
}

bool value_socket_mode(const struct value *value)
{
	const char *text = single_word(value);
	const char *digits = strncasecmp(text, "0o", 2) == 0 ? text + 2 : text;
	unsigned long mode = strtoul(digits, NULL, 8);

	if (strlen(digits) < 3 || digits[strspn(digits, "01234567")] || mode > 0777)
		return value_error(value, "\"%.80s\" is not a mode; write one in octal, like 0660",
				   text);
	if (!(mode & 0222))
		return value_error(value,
				   "%s lets nobody connect, which takes write permission; use "
				   "one like 0660",
				   text);
	*(mode_t *)value->field = (mode_t)mode;
	return true;
}

bool value_cgroup(const struct value *value)
{
	const char *path = syntax_unquote(value->text);

	if (*path != '/')
		return value_error(value,
				   "\"%.80s\" is not an absolute path; give it as "
				   "/proc/PID/cgroup does after \"0::\"",
				   path);
	if (strlen(path) >= CGROUP_TEXT_SIZE || !text_is_printable(path))
		return value_error(value, "the path is too long, or is not printable UTF-8; "
					  "give another cgroup");
	copy_string(value->field, CGROUP_TEXT_SIZE, path);
	return true;
}
