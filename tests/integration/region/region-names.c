/* Named and kept regions, and where they are mapped. */
#include <sys/mman.h>

#include "tests/support/support.h"

static void assert_no_region(struct rbk_session *session, const char *name)
{
	struct ibv_mr *mr;

	assert_refused(rbk_region_open(session, name, NULL, &mr), ENOENT, RBK_E_NO_SUCH_REGION,
		       name);
}

/* Leaves a region that has pattern 3 and no holder. */
static struct rbk_descriptor make_kept(const char *name)
{
	delete_at_end(name);

	struct rbk_session *session = open_session();
	struct ibv_mr *mr =
		make_region(session, END_BYTES, ACCESS_ALL, .name = name, .flags = RBK_REGION_KEEP);
	struct rbk_descriptor descriptor = describe(mr);

	fill_pattern(mr->addr, END_BYTES, 3);
	close_session(session);
	return descriptor;
}

TEST(a_named_region_ends_with_its_last_holder)
{
	struct rbk_session *maker = open_session(), *user = open_session();
	struct ibv_mr *made = make_region(maker, 4096, ACCESS_ALL, .name = "cache");
	struct ibv_mr *opened = open_region(user, "cache");

	fill_pattern(made->addr, 4096, 1);
	assert_int_equal(region_info(opened).id, region_info(made).id);
	close_session(maker);
	assert_pattern(opened->addr, 4096, 1);
	assert_ok(rbk_region_release(open_region(user, "cache")));
	assert_ok(rbk_region_release(opened));
	assert_no_region(user, "cache");
}

TEST(a_kept_region_keeps_its_bytes_address_and_rkey)
{
	struct rbk_descriptor before = make_kept("kept");
	struct ibv_mr *mr = open_region(open_session(), "kept");
	struct rbk_descriptor after = describe(mr);

	assert_pattern(mr->addr, END_BYTES, 3);
	assert_int_equal((uintptr_t)mr->addr, before.address);
	assert_memory_equal(&after, &before, sizeof(before));
	assert_int_equal(region_info(mr).flags,
			 RBK_REGION_DURABLE | RBK_REGION_KEEP | RBK_REGION_SAME_ADDRESS);
}

TEST(a_kept_region_serves_peers_only_while_it_is_held)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = make_region(pair.a.session, 4096, ACCESS_ALL, .name = "kept",
					.flags = RBK_REGION_KEEP);
	struct rbk_descriptor kept = describe(mr);

	fill_pattern(mr->addr, 8, 4);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &kept), IBV_WC_SUCCESS);
	assert_pattern(pair.a.bytes, 8, 4);
	assert_ok(rbk_region_release(mr));
	assert_access_fails(IBV_WR_RDMA_READ, &pair.a, &kept);
	assert_ok(rbk_region_delete(pair.a.session, "kept"));
	assert_no_region(pair.a.session, "kept");
}

TEST(a_held_region_cannot_be_deleted)
{
	make_kept("held");

	struct ibv_mr *mr = open_region(open_session(), "held");
	assert_refused(rbk_region_delete(open_session(), "held"), EBUSY, RBK_E_IN_USE, "held");
	assert_pattern(mr->addr, END_BYTES, 3);
}

TEST(a_missing_region_cannot_be_deleted)
{
	assert_refused(rbk_region_delete(open_session(), "absent"), ENOENT, RBK_E_NO_SUCH_REGION,
		       "absent");
}

TEST(a_taken_name_is_refused_and_the_region_left_alone)
{
	make_kept("taken");

	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(session, 4096, ACCESS_ALL,
					 RBK_OPTS(rbk_region_opts, .name = "taken"), &mr),
		       EEXIST, RBK_E_NAME_TAKEN, "taken");
	mr = open_region(session, "taken");
	assert_pattern(mr->addr, END_BYTES, 3);
}

TEST(one_of_two_racing_creations_gets_the_name)
{
	struct rbk_session *session = open_session();
	unsigned made = 0;

	for (int i = 0; i < 2; i++)
		assert_ok(rbk_region_create_async(session, 65536, ACCESS_ALL,
						  RBK_OPTS(rbk_region_opts, .name = "race"), NULL));
	for (int i = 0; i < 2; i++) {
		struct rbk_event *event;

		assert_ok(rbk_event_next(session, WAIT_LIMIT_MS, &event));
		if (event->type == RBK_EVENT_REGION_READY)
			made++;
		else
			assert_int_equal(event->error->code, RBK_E_NAME_TAKEN);
		rbk_event_free(event);
	}
	assert_int_equal(made, 1);
}

TEST(a_name_is_at_most_128_printable_bytes)
{
	struct rbk_session *session = open_session();
	const char *longest = format("%0128d", 1);
	struct ibv_mr *mr = make_region(session, 4096, ACCESS_ALL, .name = longest);

	assert_string_equal(region_info(mr).name, longest);
	for (const char *const *name = LIST(format("%0129d", 1), "a\nb", "\xff"); *name; name++)
		assert_refused(rbk_region_create(session, 4096, ACCESS_ALL,
						 RBK_OPTS(rbk_region_opts, .name = *name), &mr),
			       EINVAL, RBK_E_BAD_NAME);
}

TEST(a_kept_region_needs_a_name)
{
	struct ibv_mr *mr;

	assert_int_equal(rbk_region_create(open_session(), 4096, ACCESS_ALL,
					   RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_KEEP),
					   &mr),
			 -EINVAL);
	assert_contains(rbk_last_error()->message, "name");
}

static void follow_stored_pointer(void *unused)
{
	struct ibv_mr *mr;

	(void)unused;
	assert_ok(rbk_region_open(open_session(), "linked",
				  RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_SAME_ADDRESS),
				  &mr));
	assert_string_equal(*(char **)mr->addr, "target");
}

TEST(a_stored_pointer_is_valid_in_another_process)
{
	make_kept("linked");

	struct ibv_mr *mr = open_region(open_session(), "linked");
	*(char **)mr->addr = memcpy((char *)mr->addr + 5000, "target", 7);
	assert_ok(rbk_region_release(mr));
	run_as(0, follow_stored_pointer, NULL);
}

static char *occupy(uint64_t address)
{
	char *page = mmap((void *)(uintptr_t)address, 4096, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	assert_int_equal((uintptr_t)page, address);
	return memcpy(page, "mine", 5);
}

TEST(a_region_whose_address_is_taken_works_elsewhere)
{
	struct rbk_descriptor kept = make_kept("moved");
	const char *page = occupy(kept.address);
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = open_region(session, "moved");
	struct pair pair = { make_end(session, NULL), make_end(session, NULL) };
	struct rbk_descriptor described = describe(mr);

	assert_int_not_equal((uintptr_t)mr->addr, kept.address);
	assert_int_equal(region_info(mr).flags, RBK_REGION_DURABLE | RBK_REGION_KEEP);
	assert_memory_equal(&described, &kept, sizeof(kept));
	assert_pattern(mr->addr, END_BYTES, 3);

	connect_ends(&pair.a, &pair.b);

	struct end moved = { pair.a.session, pair.a.qp, mr, mr->addr, kept };
	assert_data_moves(&(struct pair){ moved, pair.b });
	assert_data_moves(&(struct pair){ pair.b, moved });
	moved.region.address = (uintptr_t)mr->addr;
	moved.region.rkey = mr->rkey;
	assert_data_moves(&(struct pair){ pair.b, moved });
	assert_ok(rbk_region_release(mr));
	assert_string_equal(page, "mine");
}

TEST(insisting_on_a_taken_address_is_refused)
{
	const char *page = occupy(make_kept("fixed").address + 2 * base_page_size() % END_BYTES);
	struct ibv_mr *mr;

	assert_refused(rbk_region_open(open_session(), "fixed",
				       RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_SAME_ADDRESS),
				       &mr),
		       EADDRNOTAVAIL, RBK_E_ADDRESS_TAKEN);
	assert_string_equal(page, "mine");
}
