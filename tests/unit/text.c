#include "proto/text.h"

#include <string.h>

#include "proto/error.h"
#include "tests/runner/test.h"

static const char *escaped(const char *text, size_t size)
{
	static char buffer[64];

	return text_escape(buffer, size, text);
}

TEST(any_script_is_printable)
{
	const char *text = "a \"b\"/größe-缓存-\U0001F600";

	assert_true(text_is_printable(text));
	assert_string_equal(escaped(text, 64), text);
}

TEST(control_and_direction_characters_are_escaped)
{
	assert_string_equal(escaped("a\n\033[2J\177", 64), "a\\x0a\\x1b[2J\\x7f");
	assert_string_equal(escaped("\302\233", 64), "\\xc2\\x9b");
	assert_string_equal(escaped("\342\200\250", 64), "\\xe2\\x80\\xa8");
	assert_false(text_is_printable("\342\200\256x\342\200\254"));
}

TEST(malformed_utf8_is_not_printable)
{
	const char *stray = "\x80", *cut = "\xe7\xbc", *overlong = "\xc0\xaf";
	const char *surrogate = "\xed\xa0\x80", *too_high = "\xf4\x90\x80\x80";
	const char *texts[] = { stray, cut, overlong, surrogate, too_high, "\xff" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		assert_false(text_is_printable(texts[i]));
		assert_int_equal(strlen(escaped(texts[i], 64)), 4 * strlen(texts[i]));
	}
}

TEST(escaping_cuts_between_characters)
{
	assert_string_equal(escaped("a缓存", 7), "a缓");
	assert_string_equal(escaped("a缓存", 8), "a缓存");
	assert_string_equal(escaped("a\n", 5), "a");
	assert_string_equal(escaped("a", 1), "");
}

TEST(a_list_is_separated_and_stays_in_its_buffer)
{
	char list[8] = "";

	text_append(list, sizeof(list), ", ", "ab");
	assert_string_equal(list, "ab");
	text_append(list, sizeof(list), ", ", "cdefgh");
	text_append(list, sizeof(list), ", ", "i");
	assert_string_equal(list, "ab, cde");
}

TEST(a_name_has_1_to_128_bytes)
{
	char name[RBK_NAME_MAX + 2] = "";
	struct error error;

	assert_int_equal(name_check(name, "name", &error), -EINVAL);
	assert_int_equal(name_check(memset(name, 'n', 128), "name", &error), 0);
	assert_int_equal(name_check(memset(name, 'n', 129), "name", &error), -EINVAL);
	assert_int_equal(error.code, RBK_E_BAD_NAME);
	assert_int_equal(error.value, 129);
	assert_int_equal(error.limit, 128);
}

TEST(a_refused_name_is_quoted_safely)
{
	struct error error;

	assert_int_equal(name_check("a\033b", "domain", &error), -EINVAL);
	assert_string_equal(error.field, "domain");
	assert_non_null(strstr(error.message, "\"a\\x1bb\""));
}
