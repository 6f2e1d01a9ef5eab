#include <string.h>

#include "proto/error.h"
#include "proto/text.h"
#include "tests/runner/test.h"

static uint64_t parsed(const char *text)
{
	struct error error;
	uint64_t size;

	if (size_parse(text, "size", &size, &error))
		fail_msg("%s", error.message);
	return size;
}

static void assert_no_size(const char *text, const char *cause)
{
	struct error error;
	uint64_t size = 7;

	if (size_parse(text, "--size", &size, &error) != -EINVAL)
		fail_msg("\"%s\" was read as %llu", text, (unsigned long long)size);
	if (!strstr(error.message, cause))
		fail_msg("\"%s\" is missing from: %s", cause, error.message);
	assert_string_equal(error.field, "--size");
	assert_int_equal(size, 7);
}

TEST(plain_numbers_are_bytes)
{
	assert_int_equal(parsed("0"), 0);
	assert_int_equal(parsed("4096"), 4096);
	assert_int_equal(parsed("010"), 10);
	assert_int_equal(parsed("0x1000"), 4096);
	assert_int_equal(parsed("12 bytes"), 12);
	assert_int_equal(parsed("18446744073709551615"), UINT64_MAX);
}

TEST(every_spelling_of_a_unit_is_binary)
{
	const char *spellings[] = { "64K", "64k", "64KB", "64kb", "64Ki", "64KiB", "64 kib" };

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		assert_int_equal(parsed(spellings[i]), 65536);
	assert_int_equal(parsed("3M"), 3ULL << 20);
	assert_int_equal(parsed("5G"), 5ULL << 30);
	assert_int_equal(parsed("2T"), 2ULL << 40);
	assert_int_equal(parsed("15E"), 15ULL << 60);
}

TEST(decimals_round_to_the_nearest_byte)
{
	assert_int_equal(parsed("1.5 GiB"), 1610612736);
	assert_int_equal(parsed(".5K"), 512);
	assert_int_equal(parsed("0.1K"), 102);
	assert_int_equal(parsed("0.7K"), 717);
}

TEST(spaces_as_people_paste_them_are_ignored)
{
	assert_int_equal(parsed(" \t2 M\r\n"), 2 * MIB);
	assert_int_equal(parsed("2\u00a0MiB"), 2 * MIB);
}

TEST(other_text_is_refused)
{
	const char *texts[] = { "", " ", "K", ".", "-1", "+1", "1 2", "1KK", "1X", "1.2.3M", "0x" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_no_size(texts[i], "not a size");
}

TEST(ambiguous_sizes_are_refused_with_the_cause)
{
	assert_no_size("1,5G", "comma");
	assert_no_size("1.500", "no unit");
}

TEST(overflow_is_refused)
{
	assert_no_size("18446744073709551616", "64 bits");
	assert_no_size("16E", "64 bits");
	assert_no_size("17179869184G", "64 bits");
}

TEST(formats_in_the_largest_unit)
{
	assert_string_equal(size_format(0).text, "0 B");
	assert_string_equal(size_format(1023).text, "1023 B");
	assert_string_equal(size_format(1024).text, "1 KiB");
	assert_string_equal(size_format(1025).text, "1.0 KiB");
	assert_string_equal(size_format(MIB).text, "1 MiB");
	assert_string_equal(size_format(1536 * MIB).text, "1.5 GiB");
	assert_string_equal(size_format(UINT64_MAX).text, "16.0 EiB");
}

TEST(a_formatted_power_of_two_reads_back)
{
	for (int shift = 0; shift < 64; shift++)
		assert_int_equal(parsed(size_format(1ULL << shift).text), 1ULL << shift);
}
