/* Making regions, and what a client gets. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/support/support.h"

TEST(is_zeroed_writable_and_page_aligned)
{
	struct ibv_mr *mr = make_region(open_session(), 5000, ACCESS_ALL);

	assert_int_equal(mr->length, 5000);
	assert_int_equal((uintptr_t)mr->addr % base_page_size(), 0);
	assert_true(is_zero(mr->addr, 5000));
	fill_pattern(mr->addr, 5000, 1);
	assert_ok(rbk_region_release(mr));
}

TEST(never_holds_an_earlier_regions_bytes)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *first = make_region(session, 8192, ACCESS_ALL);
	struct rbk_region_info before = region_info(first);

	memset(first->addr, 0xff, 8192);
	assert_ok(rbk_region_release(first));

	struct ibv_mr *second = make_region(session, 8192, ACCESS_ALL);
	assert_true(is_zero(second->addr, 8192));
	assert_int_not_equal(region_info(second).id, before.id);
	assert_int_not_equal(region_info(second).generation, before.generation);
}

TEST(its_query_and_descriptor_agree_with_the_mr)
{
	struct rbk_session *session = open_session();
	uint32_t access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	struct ibv_mr *mr = make_region(session, 12345, access, .name = "größe \"1\"");
	struct rbk_region_info info = region_info(mr);
	struct rbk_descriptor descriptor = describe(mr);

	assert_string_equal(info.name, "größe \"1\"");
	assert_string_equal(info.device, device_info(session).name);
	assert_ptr_equal(info.context, mr->context);
	assert_int_equal(info.flags,
			 RBK_REGION_DURABLE | RBK_REGION_SAME_ADDRESS | RBK_REGION_CREATED);
	assert_int_equal(info.address, (uintptr_t)mr->addr);
	assert_int_equal(info.length, 12345);
	assert_int_equal(info.access, access);
	assert_int_equal(info.handle, mr->handle);
	assert_int_equal(info.lkey, mr->lkey);
	assert_int_equal(info.rkey, mr->rkey);
	assert_int_equal(descriptor.address, info.address);
	assert_int_equal(descriptor.length, 12345);
	assert_int_equal(descriptor.access, access);
	assert_int_equal(descriptor.rkey, mr->rkey);
	assert_int_equal(descriptor.generation, info.generation);
}

TEST(its_fd_holds_the_same_bytes)
{
	struct ibv_mr *mr = make_region(open_session(), 4096, ACCESS_ALL);
	uint8_t bytes[4096];
	int fd;

	fill_pattern(mr->addr, sizeof(bytes), 2);
	assert_ok(rbk_region_fd(mr, &fd));
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(pread(fd, bytes, sizeof(bytes), 0), sizeof(bytes));
	assert_pattern(bytes, sizeof(bytes), 2);
}

TEST(its_memfd_is_sealed_against_resizing_and_further_seals)
{
	struct ibv_mr *mr = make_region(open_session(), 65536, ACCESS_ALL);
	int fd;

	assert_ok(rbk_region_fd(mr, &fd));
	assert_int_equal(ftruncate(fd, 0), -1);
	assert_int_equal(errno, EPERM);
	assert_int_equal(ftruncate(fd, 4 * MIB), -1);
	assert_int_equal(errno, EPERM);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), -1);
	assert_int_equal(errno, EPERM);
}

TEST(release_unmaps_it)
{
	struct ibv_mr *mr = make_region(open_session(), 4096, ACCESS_ALL);
	void *address = mr->addr;

	assert_ok(rbk_region_release(mr));
	assert_int_equal(msync(address, 4096, MS_ASYNC), -1);
	assert_int_equal(errno, ENOMEM);
}

TEST(a_peer_has_lost_access_when_release_returns)
{
	struct pair pair = make_pair(NULL);

	assert_data_moves(&pair);
	assert_ok(rbk_region_release(pair.b.mr));
	assert_access_fails(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region);
}

TEST(bad_access_flags_are_refused_by_name)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = NULL;

	assert_refused(rbk_region_create(session, 4096, IBV_ACCESS_REMOTE_WRITE, NULL, &mr), EINVAL,
		       RBK_E_ACCESS_NEEDS_LOCAL_WRITE, "remote-write", "local-write");
	assert_refused(rbk_region_create(session, 4096, 0x1001, NULL, &mr), EINVAL,
		       RBK_E_ACCESS_UNKNOWN, "0x1000");
	assert_string_equal(rbk_last_error()->operation, "rbk_region_create");
	assert_string_equal(rbk_last_error()->field, "access");
	assert_null(mr);
}

TEST(the_daemon_checks_access_flags_itself)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 4096);

	Rbk__Reply *reply = raw_call(raw, REQUEST(CREATE_REGION, create_region, create));
	assert_int_equal(assert_reply(reply, REGION)->region->access, IBV_ACCESS_LOCAL_WRITE);
	assert_int_equal(raw->fds.count, 1);

	create->rights_case = RBK__CREATE_REGION__RIGHTS_ACCESS;
	create->access = IBV_ACCESS_REMOTE_ATOMIC;
	assert_error_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, create)),
			   RBK_E_ACCESS_NEEDS_LOCAL_WRITE, "remote-atomic");
}

TEST(a_length_of_zero_is_refused)
{
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(open_session(), 0, ACCESS_ALL, NULL, &mr), EINVAL,
		       RBK_E_BAD_RANGE);
}

TEST(a_length_that_cannot_be_met_is_refused)
{
	const uint64_t lengths[] = { 1ULL << 50, 1ULL << 63, UINT64_MAX - 100, UINT64_MAX };
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		assert_true(rbk_region_create(session, lengths[i], ACCESS_ALL, NULL, &mr) < 0);
		assert_int_not_equal(rbk_last_error()->code, RBK_E_INTERNAL);
	}
	make_region(session, 4096, ACCESS_ALL);
}

TEST(an_unknown_device_is_refused_by_name)
{
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(open_session(), 4096, ACCESS_ALL,
					 RBK_OPTS(rbk_region_opts, .device = "nosuch"), &mr),
		       ENODEV, RBK_E_NO_DEVICE, "nosuch");
}

TEST(async_creation_does_not_wait_for_the_daemon)
{
	struct pair pair = make_pair(NULL);
	int token, fd;

	assert_ok(rbk_event_fd(pair.a.session, &fd));
	daemon_pause(shared_daemon());
	assert_ok(rbk_region_create_async(pair.a.session, 8192, ACCESS_ALL, NULL, &token));
	assert_false(is_readable(fd, 0));
	daemon_resume(shared_daemon());
	assert_true(is_readable(fd, WAIT_LIMIT_MS));

	struct rbk_event *event = expect_event(pair.a.session, RBK_EVENT_REGION_READY);
	assert_ptr_equal(event->user_data, &token);
	assert_int_equal(event->mr->length, 8192);
	pair.b.bytes = event->mr->addr;
	pair.b.region = describe(event->mr);
	assert_data_moves(&pair);
}

TEST(a_failed_async_creation_brings_its_error)
{
	struct rbk_session *session = open_session();
	int token;

	make_region(session, 4096, ACCESS_ALL, .name = "taken");
	assert_ok(rbk_region_create_async(session, 4096, ACCESS_ALL,
					  RBK_OPTS(rbk_region_opts, .name = "taken"), &token));

	struct rbk_event *event = expect_event(session, RBK_EVENT_REGION_FAILED);
	assert_ptr_equal(event->user_data, &token);
	assert_null(event->mr);
	assert_int_equal(event->error->code, RBK_E_NAME_TAKEN);
	assert_contains(event->error->message, "taken");
}

TEST(creations_in_flight_end_with_their_session)
{
	struct rbk_session *session = open_session();

	for (int i = 0; i < 8; i++)
		assert_ok(rbk_region_create_async(session, 65536, ACCESS_ALL, NULL, NULL));
	close_session(session);
	wait_until(daemon_status(shared_daemon())->pinned_bytes == 0);
}
