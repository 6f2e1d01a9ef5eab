#include <errno.h>
#include <string.h>

#include "rdmabroker.h"
#include "tests/runner/test.h"

static const struct rbk_descriptor fields = {
	.access = 0x0d,
	.address = 0x1112131415161718,
	.length = 0x2122232425262728,
	.rkey = 0x31323334,
	.generation = 0xf1f2f3f4f5f6f7f8,
};

static const char bytes[] = "RBK1"
			    "\x00\x00\x00\x0d"
			    "\x11\x12\x13\x14\x15\x16\x17\x18"
			    "\x21\x22\x23\x24\x25\x26\x27\x28"
			    "\x31\x32\x33\x34"
			    "\x00\x00\x00\x00"
			    "\xf1\xf2\xf3\xf4\xf5\xf6\xf7\xf8";

TEST(packs_into_40_big_endian_bytes)
{
	uint8_t packed[RBK_DESCRIPTOR_SIZE];

	memset(packed, 0xff, sizeof(packed));
	assert_int_equal(sizeof(packed), 40);
	assert_int_equal(rbk_descriptor_pack(&fields, packed), 0);
	assert_memory_equal(packed, bytes, 40);
}

TEST(unpacks_from_padded_and_unaligned_bytes)
{
	uint8_t padded[1 + RBK_ACCEPT_DATA_MAX] = { 0 };
	struct rbk_descriptor descriptor;

	memcpy(padded + 1, bytes, sizeof(bytes));
	assert_int_equal(rbk_descriptor_unpack(padded + 1, RBK_ACCEPT_DATA_MAX, &descriptor), 0);
	assert_memory_equal(&descriptor, &fields, sizeof(fields));
}

static void assert_no_descriptor(const void *packed, size_t length)
{
	struct rbk_descriptor descriptor = { .rkey = 7 };

	assert_int_equal(rbk_descriptor_unpack(packed, length, &descriptor), -EBADMSG);
	assert_int_equal(errno, EBADMSG);
	assert_int_equal(rbk_last_error()->code, RBK_E_BAD_DESCRIPTOR);
	assert_int_equal(descriptor.rkey, 7);
}

TEST(too_few_bytes_are_refused)
{
	for (size_t length = 0; length < 40; length++)
		assert_no_descriptor(bytes, length);
}

TEST(another_magic_is_refused)
{
	char other[40];

	memcpy(other, bytes, sizeof(other));
	other[3] = '2';
	assert_no_descriptor(other, sizeof(other));
}
