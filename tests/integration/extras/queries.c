/* A region's string form, and a device's GID and P_Key tables. */
#include "tests/support/faulty.h"
#include "tests/support/support.h"

TEST(a_regions_string_form_is_one_line_with_every_field, NEEDS_ONCE)
{
	struct ibv_mr *mr =
		make_region(open_session(), 12345, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ,
			    .name = "größe");
	char text[RBK_REGION_STRING_SIZE];

	assert_ok(rbk_region_format(mr, text));
	assert_contains(text, "größe", test_device(), format("%p", mr->addr), "12345",
			"local-write,remote-read", "handle", "lkey", "rkey", format("%x", mr->lkey),
			format("%x", mr->rkey));
	assert_lacks(text, "\n");
}

TEST(the_longest_name_cuts_nothing_from_the_string_form, NEEDS_ONCE)
{
	char name[RBK_NAME_MAX + 1] = "", text[RBK_REGION_STRING_SIZE];

	memset(name, 'n', RBK_NAME_MAX);

	struct ibv_mr *mr =
		make_region(open_session(), 64, ACCESS_ALL | IBV_ACCESS_MW_BIND, .name = name);
	assert_ok(rbk_region_format(mr, text));
	assert_contains(text, name, "mw-bind", format("%x", mr->rkey));
}

TEST(the_string_form_escapes_quotes_and_backslashes, NEEDS_ONCE)
{
	char name[RBK_NAME_MAX + 1] = "a\\", text[RBK_REGION_STRING_SIZE];

	memset(name + 2, '"', RBK_NAME_MAX - 2);

	struct ibv_mr *mr = make_region(open_session(), 64, ACCESS_ALL, .name = name);
	assert_ok(rbk_region_format(mr, text));
	assert_contains(text, " \"a\\\\\\\"\\\"", "\\\"\" device=", format("rkey=0x%x", mr->rkey));
	assert_int_equal(strstr(text, " device=") - strchr(text, '"'), 2 * RBK_NAME_MAX + 1);
}

static const char *port_file(const struct rbk_device_info *device, const char *name)
{
	return format("/sys/class/infiniband/%.*s/ports/%u/%s", (int)strcspn(device->name, ":"),
		      device->name, device->port, name);
}

static const char *as_in_sysfs(const union ibv_gid *gid)
{
	const char *text = "";

	for (size_t i = 0; i < sizeof(gid->raw); i += 2)
		text = format("%s%s%02x%02x", text, i ? ":" : "", gid->raw[i], gid->raw[i + 1]);
	return format("%s\n", text);
}

TEST(gids_and_pkeys_are_the_kernels, NEEDS_VERBS)
{
	struct rbk_session *session = open_session();
	struct rbk_device_info device = device_info(session);
	struct ibv_gid_entry entry;
	uint16_t pkey;

	for (uint32_t index = 0; index < MIN(device.gid_count, 6); index++) {
		const char *gid = read_file(port_file(&device, format("gids/%u", index)), NULL);

		if (strspn(gid, "0:\n") == strlen(gid)) {
			assert_refused(rbk_device_gid(session, NULL, index, &entry), ENODATA,
				       RBK_E_NO_GID);
			continue;
		}
		assert_ok(rbk_device_gid(session, NULL, index, &entry));
		assert_string_equal(as_in_sysfs(&entry.gid), gid);
		assert_int_equal(entry.gid_index, index);
		assert_int_equal(entry.port_num, device.port);
	}
	assert_int_equal(device.pkey_count > 0, file_exists(port_file(&device, "pkeys/0")));
	if (!device.pkey_count)
		return;
	assert_ok(rbk_device_pkey(session, NULL, 0, &pkey));
	assert_int_equal(pkey, strtoul(read_file(port_file(&device, "pkeys/0"), NULL), NULL, 16));
}

static void assert_bad_index(int result, uint32_t index)
{
	assert_int_equal(result, -EINVAL);
	assert_int_equal(rbk_last_error()->code, RBK_E_BAD_INDEX);
	assert_int_equal(rbk_last_error()->value, index);
	assert_contains(rbk_last_error()->message, format("%u", index));
}

TEST(an_index_past_a_table_is_refused)
{
	struct rbk_session *session = open_session();
	struct rbk_device_info device = device_info(session);
	struct ibv_gid_entry entry;
	uint16_t pkey;

	assert_ok(rbk_device_gid(session, NULL, 0, &entry));
	if (!device_is_iwarp())
		assert_ok(rbk_device_pkey(session, NULL, device.pkey_count - 1, &pkey));
	assert_bad_index(rbk_device_gid(session, NULL, device.gid_count, &entry), device.gid_count);
	assert_bad_index(rbk_device_gid(session, NULL, UINT32_MAX, &entry), UINT32_MAX);
	assert_bad_index(rbk_device_pkey(session, NULL, device.pkey_count, &pkey),
			 device.pkey_count);
	assert_bad_index(rbk_device_pkey(session, NULL, 65536, &pkey), 65536);
}

TEST(a_failed_query_is_told_from_a_bad_index, NEEDS_ONCE)
{
	use_faulty_daemon("queries-fail");

	struct rbk_session *session = open_session();
	struct ibv_gid_entry entry;
	uint16_t pkey;

	assert_refused(rbk_device_gid(session, NULL, 0, &entry), EIO, RBK_E_DEVICE_FAILURE,
		       test_device(), "GID");
	assert_refused(rbk_device_pkey(session, NULL, 0, &pkey), EIO, RBK_E_DEVICE_FAILURE,
		       test_device(), "P_Key");
	assert_bad_index(rbk_device_gid(session, NULL, 65536, &entry), 65536);
}
