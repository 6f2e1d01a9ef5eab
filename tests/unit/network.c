#include "proto/network.h"

#include "proto/util.h"
#include "tests/runner/test.h"

static struct network parsed(const char *text)
{
	struct network network;

	if (!network_parse(text, &network))
		fail_msg("\"%s\" was refused", text);
	return network;
}

static bool admits(const char *network, const char *peer, bool by_loopback)
{
	struct network address = parsed(peer);

	return network_list_admits(&(struct network_list){ 1, { parsed(network) } }, &address.base,
				   by_loopback);
}

TEST(each_form_is_printed_plainly)
{
	static const char *const forms[][2] = {
		{ "192.0.2.7", "192.0.2.7" },
		{ "192.0.2.7/32", "192.0.2.7" },
		{ "192.0.2.130/25", "192.0.2.128/25" },
		{ "0.0.0.0/0", "0.0.0.0/0" },
		{ "::ffff:192.0.2.7/120", "192.0.2.0/24" },
		{ "::FFFF:c000:207", "192.0.2.7" },
		{ "2001:0DB8::1/32", "2001:db8::/32" },
		{ "::/0", "::/0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		struct network network = parsed(forms[i][0]);

		assert_string_equal(network_format(&network).text, forms[i][1]);
	}
}

TEST(other_text_is_refused)
{
	static const char *const texts[] = {
		"",
		"/24",
		"10/8",
		"192.0.2.0/",
		"192.0.2.0/33",
		"192.0.2.0/-1",
		"192.0.2.0/24x",
		"192.0.2.0/255.255.255.0",
		"192.0.2.0/4294967296",
		"192.0.2.010",
		"192.0.2.1:7471",
		"::/129",
		"[::1]",
		"fe80::1%net0",
		"localhost",
		"0000:0000:0000:0000:0000:0000:0000:0000:0000:0000:0000:0001",
	};
	struct network network;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (network_parse(texts[i], &network))
			fail_msg("\"%s\" was taken", texts[i]);
}

TEST(a_network_ends_at_its_prefix)
{
	assert_true(admits("192.0.2.64/26", "192.0.2.64", false));
	assert_true(admits("192.0.2.64/26", "192.0.2.127", false));
	assert_false(admits("192.0.2.64/26", "192.0.2.63", false));
	assert_false(admits("192.0.2.64/26", "192.0.2.128", false));
	assert_true(admits("2001:db8::/33", "2001:db8:7fff::1", false));
	assert_false(admits("2001:db8::/33", "2001:db8:8000::1", false));
}

TEST(a_mapped_address_is_ipv4_and_the_families_stay_apart)
{
	assert_true(admits("192.0.2.0/24", "::ffff:192.0.2.1", false));
	assert_true(admits("::ffff:192.0.2.0/120", "192.0.2.1", false));
	assert_false(admits("::/0", "192.0.2.1", false));
	assert_false(admits("0.0.0.0/0", "2001:db8::1", false));
}

TEST(a_loopback_peer_has_two_addresses)
{
	assert_true(admits("127.0.0.0/8", "192.0.2.1", true));
	assert_true(admits("192.0.2.1", "192.0.2.1", true));
	assert_true(admits("::1", "2001:db8::1", true));
	assert_false(admits("::1", "192.0.2.1", true));
	assert_false(admits("127.0.0.0/8", "192.0.2.1", false));
}
