/* Where a region lies: page sizes, NUMA nodes and devices. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/integration/device/network-helpers.h"
#include "tests/support/memory.h"
#include "tests/support/support.h"

#define POOL "/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define SECOND_DEVICE "second"

static unsigned long free_huge_pages(void)
{
	return strtoul(read_file(POOL "free_hugepages", NULL), NULL, 10);
}

static void empty_pool(void *unused)
{
	(void)unused;
	write_setting(POOL "nr_hugepages", "0");
}

static void set_pool(unsigned pages)
{
	write_setting(POOL "nr_hugepages", format("%u", pages));
	defer(empty_pool, NULL);
	assert_int_equal(free_huge_pages(), pages);
}

TEST(huge_pages_expose_only_the_bytes_asked, NEEDS_GUEST)
{
	set_pool(2);

	struct pair pair = make_pair(NULL);
	uint64_t pinned = daemon_status(shared_daemon())->pinned_bytes;
	struct ibv_mr *mr = make_region(pair.b.session, 3 * MIB, ACCESS_ALL, .page_size = 2 * MIB);
	struct rbk_descriptor region = describe(mr);

	assert_int_equal(region_info(mr).page_size, 2 * MIB);
	assert_int_equal((uintptr_t)mr->addr % (2 * MIB), 0);
	assert_int_equal(free_huge_pages(), 0);
	assert_int_equal(daemon_status(shared_daemon())->pinned_bytes - pinned, 4 * MIB);
	assert_exposes_exactly(&pair, &region, mr->addr, 3 * MIB);
	assert_ok(rbk_region_release(mr));
	wait_until(free_huge_pages() == 2);
}

TEST(a_huge_page_that_was_replaced_is_not_pinned_again, NEEDS_GUEST | NEEDS_VERBS)
{
	set_pool(3);

	struct ibv_mr *mr = make_region(open_session(), 4 * MIB, ACCESS_ALL, .page_size = 2 * MIB);
	char *second = (char *)mr->addr + 2 * MIB;
	struct rbk_window *window;

	assert_sys(madvise(second, 2 * MIB, MADV_REMOVE));
	*second = 1;
	assert_ok(rbk_window_create(mr, 0, 2 * MIB, REMOTE_ALL, NULL, &window));
	assert_refused(rbk_window_create(mr, 2 * MIB - 1, 2, REMOTE_ALL, NULL, &window), EINVAL,
		       RBK_E_BAD_MEMFD, "hole");
}

TEST(a_range_of_a_huge_page_memfd_can_be_imported, NEEDS_GUEST)
{
	set_pool(1);

	struct pair pair = make_pair(NULL);
	int fd = assert_sys(memfd_create("huge", MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_HUGETLB));

	assert_sys(ftruncate(fd, 4 * MIB));
	assert_sys(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));

	struct ibv_mr *mr = import_region(pair.b.session, fd, 3 * MIB + 24, 5000, ACCESS_ALL);
	struct rbk_descriptor region = describe(mr);
	close(fd);
	assert_int_equal(region_info(mr).page_size, 2 * MIB);
	assert_exposes_exactly(&pair, &region, mr->addr, 5000);
	assert_ok(rbk_region_release(mr));
	wait_until(free_huge_pages() == 1);
}

TEST(too_small_a_pool_is_named_and_left_undrained, NEEDS_GUEST | NEEDS_ONCE)
{
	const struct rbk_region_opts *opts = RBK_OPTS(rbk_region_opts, .page_size = 2 * MIB);
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	for (unsigned pages = 0; pages < 2; pages++) {
		set_pool(pages);
		assert_refused(rbk_region_create(session, 3 * MIB, ACCESS_ALL, opts, &mr), ENOMEM,
			       RBK_E_HUGE_PAGES, "2 MiB", POOL "nr_hugepages");
		assert_int_equal(free_huge_pages(), pages);
	}
}

/* The whole page counts, so on a machine of 2 GiB or less the quota is met before the pool. */
TEST(a_1_gib_page_that_cannot_be_had_is_refused_by_its_size, NEEDS_GUEST | NEEDS_ONCE)
{
	const struct rbk_region_opts *opts = RBK_OPTS(rbk_region_opts, .page_size = GIB);
	bool fits_quota = (uint64_t)sysconf(_SC_PHYS_PAGES) * base_page_size() / 2 >= GIB;
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(open_session(), 4096, ACCESS_ALL, opts, &mr),
		       fits_quota ? ENOMEM : EDQUOT, fits_quota ? RBK_E_HUGE_PAGES : RBK_E_QUOTA,
		       "1 GiB");
}

TEST(another_page_size_is_refused_with_the_choices, NEEDS_ONCE)
{
	const struct rbk_region_opts *opts = RBK_OPTS(rbk_region_opts, .page_size = 3 * MIB);
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(open_session(), 4096, ACCESS_ALL, opts, &mr), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "2 MiB", "1 GiB");
	assert_string_equal(rbk_last_error()->field, "page_size");
}

/* The nodes that the kernel's policy names for the region's last byte. */
static unsigned long nodes_of(const struct ibv_mr *mr)
{
	unsigned long nodes[16] = { 0 };

	assert_sys(syscall(SYS_get_mempolicy, NULL, nodes, sizeof(nodes) * 8,
			   (char *)mr->addr + mr->length - 1, MPOL_F_ADDR));
	return nodes[0];
}

TEST(a_region_is_bound_to_the_numa_node_asked, NEEDS_GUEST | NEEDS_ONCE)
{
	struct rbk_session *session = open_session();

	assert_int_equal(nodes_of(make_region(session, 9000, ACCESS_ALL, .numa_node = RBK_ZERO)),
			 1);
	assert_int_equal(nodes_of(make_region(session, 9000, ACCESS_ALL)), 0);
}

TEST(a_missing_numa_node_is_refused_by_number, NEEDS_ONCE)
{
	const int nodes[] = { 999, INT32_MAX, -2 };
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		const struct rbk_region_opts *opts =
			RBK_OPTS(rbk_region_opts, .numa_node = nodes[i]);

		assert_refused(rbk_region_create(session, 4096, ACCESS_ALL, opts, &mr), EINVAL,
			       RBK_E_INVALID_ARGUMENT, format("%d", nodes[i]));
		assert_string_equal(rbk_last_error()->field, "numa_node");
	}
}

static struct pair pair_on_second_device(struct rbk_session *session)
{
	struct ibv_mr *mr = make_region(session, 64, ACCESS_ALL, .device = SECOND_DEVICE);
	struct pair pair = { .a = { .session = session, .mr = mr, .bytes = mr->addr },
			     .b.session = session };

	assert_ok(rbk_qp_pair(session,
			      RBK_OPTS(rbk_qp_opts, .device = SECOND_DEVICE, .access = REMOTE_ALL),
			      &pair.a.qp, &pair.b.qp));
	return pair;
}

TEST(one_region_serves_two_devices_with_keys_for_each, NEEDS_VERBS | NEEDS_GUEST)
{
	use_software_devices();
	add_second();

	struct daemon *daemon = start_daemon(.args = LIST("--device", SECOND_DEVICE));
	daemon_use(daemon);

	struct pair first = make_pair(NULL), second = pair_on_second_device(first.b.session);
	uint64_t regions = daemon_status(daemon)->regions;
	struct ibv_mr *other;

	assert_ok(rbk_region_register(first.b.mr, SECOND_DEVICE, &other));
	assert_ptr_equal(other->addr, first.b.bytes);
	assert_ptr_equal(other->context, second.b.qp->context);
	assert_ptr_not_equal(other->context, first.b.mr->context);
	assert_string_equal(region_info(other).device, SECOND_DEVICE);
	assert_int_equal(region_info(other).id, region_info(first.b.mr).id);
	assert_int_equal(daemon_status(daemon)->regions, regions);

	struct rbk_descriptor region = describe(other);
	assert_write_lands(&first, &first.b.region, 0, other->addr);
	assert_write_lands(&second, &region, 8, first.b.bytes);

	assert_ok(rbk_region_release(first.b.mr));
	assert_write_lands(&second, &region, 16, other->addr);
	assert_ok(rbk_region_release(other));
	assert_denied(&first, IBV_WR_RDMA_WRITE, &first.b.region);
	assert_denied(&second, IBV_WR_RDMA_WRITE, &region);
}

TEST(registering_on_an_unknown_device_leaves_the_region_whole, NEEDS_ONCE)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *other = NULL;

	assert_refused(rbk_region_register(pair.b.mr, "nosuch", &other), ENODEV, RBK_E_NO_DEVICE,
		       "nosuch");
	assert_null(other);
	assert_data_moves(&pair);
}
