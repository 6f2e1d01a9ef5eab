/* Clients that do their part of registering their own memory wrongly, slowly or not at all. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "proto/uverbs.h"
#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/memory/own-helpers.h"
#include "tests/support/faulty.h"

static Rbk__Reply *ask_to_register(struct raw *raw, const void *bytes, uint64_t length)
{
	Rbk__RegisterMemory *wanted =
		MESSAGE(RegisterMemory, register_memory, .address = (uintptr_t)bytes,
			.iova = (uintptr_t)bytes, .length = length, .access = ACCESS_ALL,
			.wants_context = true);

	return raw_call(raw, REQUEST(REGISTER_MEMORY, register_memory, wanted));
}

static Rbk__Reply *confirm(struct raw *raw, const Rbk__Region *allowed, uint32_t handle)
{
	return raw_call(raw, REQUEST(CONFIRM_MEMORY, confirm_memory,
				     MESSAGE(ConfirmMemory, confirm_memory, .id = allowed->hold,
					     .handle = handle)));
}

TEST(the_daemon_adopts_only_what_it_allowed_and_ends_what_was_never_reported, NEEDS_DIRECT)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *twin = register_own(pair.b.qp->pd, pair.b.bytes, END_BYTES, ACCESS_ALL);
	struct ibv_mr *shorter = register_own(pair.b.qp->pd, pair.b.bytes, 8, ACCESS_ALL);
	uint64_t before = count_kernel_objects(test_device(), "mr");
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	const Rbk__Region *allowed =
		assert_reply(ask_to_register(raw, pair.b.bytes, END_BYTES), REGION)->region;
	struct ib_uverbs_reg_mr in = { .start = (uintptr_t)pair.b.bytes,
				       .length = END_BYTES,
				       .hca_va = (uintptr_t)pair.b.bytes,
				       .pd_handle = allowed->pd_handle,
				       .access_flags = allowed->access };
	struct ib_uverbs_reg_mr_resp out;

	assert_int_equal(uverbs_invoke(raw->fds.fd[0], allowed->driver_id,
				       &(struct uverbs_call){ IB_USER_VERBS_CMD_REG_MR,
							      UVERBS_IN(in), UVERBS_OUT(out) }),
			 0);

	const uint32_t wrong[] = { twin->handle, shorter->handle, pair.b.mr->handle,
				   pair.b.qp->handle, UINT32_MAX };
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_error_reply(confirm(raw, allowed, wrong[i]), RBK_E_BAD_HANDLE);
	assert_int_equal(count_kernel_objects(test_device(), "mr"), before + 1);

	/* It is now the oldest of three with this range, so that the search must pass two. */
	struct rbk_descriptor later =
		describe(register_own(pair.b.qp->pd, pair.b.bytes, END_BYTES, ACCESS_ALL));
	raw_close(raw);
	wait_until(count_kernel_objects(test_device(), "mr") == before + 1);
	assert_write_lands(&pair, &later, 0, pair.b.bytes);
	assert_data_moves(&pair);
}

struct slow_registration {
	struct ibv_pd *pd;
	uint8_t *page;
	int result;
};

static void *register_slowly(void *argument)
{
	struct slow_registration *slow = argument;
	struct ibv_mr *mr;

	slow->result = rbk_memory_register(slow->pd, slow->page, PAGE, (uintptr_t)slow->page,
					   ACCESS_ALL, &mr);
	return NULL;
}

/* Whoever touches the page waits until the fd is closed. */
static int hold_page(const uint8_t *page)
{
	int fd = assert_sys((int)syscall(SYS_userfaultfd, O_CLOEXEC));

	assert_sys(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	assert_sys(ioctl(fd, UFFDIO_REGISTER,
			 &(struct uffdio_register){ .range = { (uintptr_t)page, PAGE },
						    .mode = UFFDIO_REGISTER_MODE_MISSING }));
	return fd;
}

TEST(a_client_that_is_kicked_while_the_kernel_pins_leaves_no_mr, NEEDS_DIRECT | NEEDS_ROOT)
{
	struct utsname kernel;

	assert_sys(uname(&kernel));
	if (strverscmp(kernel.release, "6.2") < 0)
		test_not_applicable(
			"Linux 6.1 refuses to pin a page that a userfaultfd holds back");

	/* It keeps the domain's context open. */
	struct end bystander = make_end(open_session(), NULL);
	uint64_t before = count_kernel_objects(test_device(), "mr");
	struct slow_registration slow = { make_pd(open_session()),
					  map(NULL, PAGE, MAP_PRIVATE, -1) };
	int held = hold_page(slow.page);
	struct uffd_msg fault;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, register_slowly, &slow), 0);
	assert_sys(read(held, &fault, sizeof(fault)));
	tool_ok("kick",
		decimal(json_number(json_item(tool_json("memory"), "memory", 0), "session")));
	close(held);
	pthread_join(thread, NULL);
	assert_int_equal(slow.result, -ECONNRESET);
	assert_int_equal(count_kernel_objects(test_device(), "mr"), before);
	assert_ok(rbk_descriptor_check(bystander.session, &bystander.region));
}

static void lend(struct raw *raw, Rbk__LendProcess__Kind kind, const char *path, int flags)
{
	CLEANUP(close_fd) int fd = assert_sys(open(path, flags | O_CLOEXEC));

	raw_send(raw,
		 REQUEST(LEND_PROCESS, lend_process,
			 MESSAGE(LendProcess, lend_process, .kind = kind)),
		 &(struct wire_fds){ 1, { fd } });
	assert_reply(raw_receive(raw), DONE);
}

TEST(the_daemon_writes_to_no_file_but_a_process_memory, NEEDS_LOCAL)
{
	const char *const paths[] = { "/proc/self/comm", "/dev/null", scratch_file("mem", "", 0) };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);

		lend(raw, RBK__LEND_PROCESS__KIND__UNMAPS, paths[i], O_RDWR);
		lend(raw, RBK__LEND_PROCESS__KIND__MAPPINGS, "/proc/self/smaps", O_RDONLY);
		lend(raw, RBK__LEND_PROCESS__KIND__MEMORY, paths[i], O_RDWR);
		assert_error_reply(ask_to_register(raw, paths, 1), RBK_E_BAD_MESSAGE,
				   "/proc/self/mem");
	}
}

static struct end own_end(const struct end *end)
{
	return end_with(
		end, register_own(end->qp->pd, map(NULL, PAGE, MAP_PRIVATE, -1), PAGE, ACCESS_ALL));
}

TEST(a_slow_page_holds_up_only_the_requests_for_its_process, NEEDS_LOCAL)
{
	setenv("RBK_FAULT_GATE", scratch_path("gate"), 1);

	struct daemon *daemon = use_faulty_daemon("slow-page");
	struct pair stalled = connect_pair(NULL);
	struct end sender = own_end(&stalled.a);
	struct end slow = own_end(&stalled.b);

	strcpy((char *)sender.bytes, "slow");
	post(&sender, make_request(IBV_WR_RDMA_WRITE, &sender, 8, &slow.region));
	process_await_output(daemon->process, "a page is held");

	/* Even the slow one's peer goes on with others. */
	struct pair others = { make_end(sender.session, NULL), make_end(open_session(), NULL) };
	connect_ends(&others.a, &others.b);

	struct end from = own_end(&others.a);
	struct end to = own_end(&others.b);
	strcpy((char *)from.bytes, "quick");
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &from, &to.region), IBV_WC_SUCCESS);
	assert_string_equal((char *)to.bytes, "quick");
	assert_ok(rbk_region_release(from.mr));
	assert_true(is_zero(slow.bytes, 8));

	scratch_file("gate", "", 0);
	expect_success(sender.qp->send_cq);
	assert_string_equal((char *)slow.bytes, "slow");
}

static void post_add(const struct end *from, const struct rbk_descriptor *word, uint64_t addend)
{
	struct ibv_send_wr *add = make_request(IBV_WR_ATOMIC_FETCH_AND_ADD, from, 8, word);

	add->wr.atomic.compare_add = addend;
	post(from, add);
}

/* As when the ranks of an MPI job each register the memory that they share. */
TEST(atomics_that_reach_one_word_by_different_mrs_take_turns, NEEDS_LOCAL)
{
	setenv("RBK_FAULT_GATE", scratch_path("gate"), 1);

	struct daemon *daemon = use_faulty_daemon("slow-page");
	struct pair pairs[] = { make_pair(NULL), make_pair(NULL), make_pair(NULL) };
	uint8_t *word = pairs[0].b.bytes;
	struct rbk_descriptor second =
		describe(register_own(pairs[1].b.qp->pd, word, 16, ACCESS_ALL));
	struct rbk_descriptor third =
		describe(register_own(pairs[2].b.qp->pd, word, 16, ACCESS_ALL));
	uint64_t slow;

	memcpy(&slow, "slow\0\0\0", sizeof(slow));
	post_add(&pairs[2].a, &third, slow);
	process_await_output(daemon->process, "a page is held");
	post_add(&pairs[0].a, &pairs[0].b.region, 1ULL << 40);
	post_add(&pairs[1].a, &second, 1ULL << 48);

	/* An atomic on another word does not wait. */
	struct pair others = { make_end(pairs[1].a.session, NULL),
			       make_end(pairs[1].a.session, NULL) };
	connect_ends(&others.a, &others.b);
	assert_int_equal(attempt(IBV_WR_ATOMIC_FETCH_AND_ADD, &others.a, at_offset(&second, 8)),
			 IBV_WC_SUCCESS);

	scratch_file("gate", "", 0);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		expect_success(pairs[i].a.qp->send_cq);
	assert_memory_equal(word, &(uint64_t){ slow + (1ULL << 40) + (1ULL << 48) }, 8);
}
