/* The packed and the text form of a QP's endpoint. */
#include <errno.h>
#include <string.h>

#include "rdmabroker.h"
#include "tests/runner/test.h"

#define GID "gid=::ffff:192.0.2.1"
#define TEXT GID ",lid=0,qpn=17,psn=5,mtu=1024,initiator=16,responder=16"

static const struct rbk_endpoint plain = {
	.gid.raw = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
	.qpn = 17,
	.psn = 5,
	.mtu = 1024,
	.initiator_depth = 16,
	.responder_depth = 16,
};

static const struct rbk_endpoint wide = {
	.gid.raw = { 0x20, 0x01, 0x0d, 0xb8, 0x85, 0x86, 0x87, 0x88, 0x89, 0x8a, 0x8b, 0x8c, 0x8d,
		     0x8e, 0x8f, 0x90 },
	.qpn = 0xf1f2f3,
	.psn = 0xe1e2e3,
	.mtu = 4096,
	.lid = 0xb1b2,
	.initiator_depth = 128,
	.responder_depth = 127,
};

static const char bytes[] = "RBE1"
			    "\x00\xf1\xf2\xf3"
			    "\x00\xe1\xe2\xe3"
			    "\x00\x00\x10\x00"
			    "\xb1\xb2\x80\x7f"
			    "\x00\x00\x00\x00"
			    "\x20\x01\x0d\xb8\x85\x86\x87\x88\x89\x8a\x8b\x8c\x8d\x8e\x8f\x90";

static void assert_parses(const char *text, const struct rbk_endpoint *expected)
{
	struct rbk_endpoint endpoint;

	if (rbk_endpoint_parse(text, &endpoint) < 0)
		fail_msg("\"%s\": %s", text, rbk_last_error()->message);
	assert_memory_equal(&endpoint, expected, sizeof(endpoint));
}

static void assert_does_not_parse(const char *text, const char *word)
{
	struct rbk_endpoint endpoint = wide;

	if (rbk_endpoint_parse(text, &endpoint) != -EBADMSG)
		fail_msg("\"%s\" did not give EBADMSG", text);
	assert_int_equal(errno, EBADMSG);
	assert_int_equal(rbk_last_error()->code, RBK_E_BAD_ENDPOINT);
	if (!strstr(rbk_last_error()->message, word))
		fail_msg("\"%s\" is not in: %s", word, rbk_last_error()->message);
	assert_memory_equal(&endpoint, &wide, sizeof(endpoint));
}

TEST(packs_into_40_big_endian_bytes)
{
	uint8_t packed[RBK_ENDPOINT_SIZE];

	memset(packed, 0xff, sizeof(packed));
	assert_int_equal(rbk_endpoint_pack(&wide, packed), 0);
	assert_memory_equal(packed, bytes, 40);
}

TEST(unpacks_with_or_without_padding)
{
	char padded[RBK_CONNECT_DATA_MAX] = { 0 };

	memcpy(padded, bytes, sizeof(bytes));
	for (size_t length = RBK_ENDPOINT_SIZE; length <= sizeof(padded); length++) {
		struct rbk_endpoint endpoint = plain;

		assert_int_equal(rbk_endpoint_unpack(padded, length, &endpoint), 0);
		assert_memory_equal(&endpoint, &wide, sizeof(endpoint));
	}
}

TEST(too_few_bytes_are_refused)
{
	struct rbk_endpoint endpoint = plain;

	for (size_t length = 0; length < RBK_ENDPOINT_SIZE; length++) {
		assert_int_equal(rbk_endpoint_unpack(bytes, length, &endpoint), -EBADMSG);
		assert_int_equal(rbk_last_error()->code, RBK_E_BAD_ENDPOINT);
	}
	assert_memory_equal(&endpoint, &plain, sizeof(endpoint));
}

TEST(a_region_descriptor_is_not_taken_for_one)
{
	uint8_t packed[RBK_DESCRIPTOR_SIZE];
	struct rbk_endpoint endpoint;

	assert_int_equal(rbk_descriptor_pack(&(struct rbk_descriptor){ .length = 1 }, packed), 0);
	assert_int_equal(rbk_endpoint_unpack(packed, sizeof(packed), &endpoint), -EBADMSG);
}

TEST(its_text_is_one_word)
{
	char text[RBK_ENDPOINT_STRING_SIZE];

	assert_int_equal(rbk_endpoint_format(&plain, text), 0);
	assert_string_equal(text, TEXT);
	assert_parses(TEXT, &plain);
}

TEST(the_widest_values_survive_the_text_form)
{
	char text[RBK_ENDPOINT_STRING_SIZE];

	assert_int_equal(rbk_endpoint_format(&wide, text), 0);
	assert_parses(text, &wide);
}

TEST(text_reads_as_people_save_it)
{
	assert_parses(TEXT "\n", &plain);
	assert_parses("  " TEXT " \r\n", &plain);
	assert_parses("\xef\xbb\xbf" TEXT "\r\n", &plain);
	assert_parses("GID=::FFFF:192.0.2.1,LID=0,QPN=17,PSN=5,MTU=1024,Initiator=16,Responder=16",
		      &plain);
}

TEST(a_field_of_a_later_release_is_passed_over)
{
	assert_parses(TEXT ",flow=7", &plain);
	assert_does_not_parse(GID ",lid=0,qnp=17,psn=5,mtu=1024,initiator=1,responder=1", "qpn");
}

TEST(reserved_space_must_be_zero)
{
	struct rbk_endpoint endpoint = plain;
	char text[RBK_ENDPOINT_STRING_SIZE];

	endpoint.reserved[0] = 1;
	assert_int_equal(rbk_endpoint_format(&endpoint, text), -EINVAL);
	assert_int_equal(rbk_endpoint_pack(&endpoint, (uint8_t *)text), -EINVAL);
}

TEST(wrong_text_is_refused_and_the_field_named)
{
	assert_does_not_parse("", "gid");
	assert_does_not_parse(GID ",lid=0", "qpn");
	assert_does_not_parse(TEXT ",qpn=18", "qpn");
	assert_does_not_parse("gid=nowhere,lid=0,qpn=17,psn=5,mtu=1024,initiator=1,responder=1",
			      "gid");
	assert_does_not_parse(GID ",lid=0,qpn=17x,psn=5,mtu=1024,initiator=1,responder=1", "qpn");
	assert_does_not_parse(GID ",lid=0,qpn=17,psn=-5,mtu=1024,initiator=1,responder=1", "psn");
	assert_does_not_parse(GID ",lid=0,qpn=17,psn=,mtu=1024,initiator=1,responder=1", "psn");
}

TEST(a_number_too_wide_for_its_field_is_not_cut_short)
{
	assert_does_not_parse(GID ",lid=65536,qpn=17,psn=5,mtu=1024,initiator=1,responder=1",
			      "lid");
	assert_does_not_parse(GID ",lid=0,qpn=4294967313,psn=5,mtu=1024,initiator=1,responder=1",
			      "qpn");
	assert_does_not_parse(GID ",lid=0,qpn=17,psn=5,mtu=1024,initiator=256,responder=1",
			      "initiator");
}

TEST(null_arguments_are_refused)
{
	struct rbk_endpoint endpoint;

	assert_int_equal(rbk_endpoint_pack(&plain, NULL), -EINVAL);
	assert_int_equal(rbk_endpoint_unpack(bytes, RBK_ENDPOINT_SIZE, NULL), -EINVAL);
	assert_int_equal(rbk_endpoint_format(&plain, NULL), -EINVAL);
	assert_int_equal(rbk_endpoint_parse(NULL, &endpoint), -EINVAL);
}
