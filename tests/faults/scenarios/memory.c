/* Registering a client's own memory. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <rdma/ib_user_verbs.h>
#include <sys/syscall.h>

#include "proto/marks.h"
#include "proto/uverbs.h"
#include "tests/faults/sweep.h"

static _Alignas(64 * KIB) char page[64 * KIB];
/* From the reply until the duty is done. */
static int context_fd = -1;

static void lend(struct trial *trial, Rbk__LendProcess__Kind kind, const char *path, int flags)
{
	CLEANUP(close_fd) int fd = assert_sys(open(path, flags | O_CLOEXEC));
	Rbk__LendProcess *wire = MESSAGE(LendProcess, lend_process, .kind = kind);

	party_ask(&trial->client, REQUEST(LEND_PROCESS, lend_process, wire), fd);
}

static void lend_mappings(struct trial *trial)
{
	lend(trial, RBK__LEND_PROCESS__KIND__MAPPINGS, "/proc/self/smaps", O_RDONLY);
}

static void lend_memory(struct trial *trial)
{
	lend(trial, RBK__LEND_PROCESS__KIND__MEMORY, "/proc/self/mem", O_RDWR);
}

static void with_mappings(struct trial *trial)
{
	with_pd(trial);
	lend_mappings(trial);
}

/* Where userfaultfd is forbidden, this repeats another scenario. */
static void lend_unmaps(struct trial *trial)
{
	CLEANUP(close_fd)
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
	Rbk__LendProcess *wire =
		MESSAGE(LendProcess, lend_process, .kind = RBK__LEND_PROCESS__KIND__UNMAPS,
			.identity = MESSAGE(ProcessIdentity, process_identity, .pid = getpid(),
					    .guard_page = (uintptr_t)page));

	if (fd < 0)
		lend_mappings(trial);
	else
		party_ask(&trial->client, REQUEST(LEND_PROCESS, lend_process, wire), fd);
}

/* With no userfaultfd, so that `local` too asks for a confirmation. */
static void with_process(struct trial *trial)
{
	with_pd(trial);
	if (test_datapath() == RBK_DATAPATH_DIRECT)
		return;
	lend_mappings(trial);
	lend_memory(trial);
}

static void ask_to_register(struct trial *trial)
{
	const Rbk__Reply *reply =
		ASK(&trial->client, REGISTER_MEMORY, register_memory,
		    MESSAGE(RegisterMemory, register_memory, .address = (uintptr_t)page,
			    .iova = (uintptr_t)page, .length = sizeof(page), .access = ACCESS_ALL,
			    .wants_context = true));

	trial->region = reply ? reply->region : NULL;
	close_fd(&context_fd);
	if (reply && trial->client.raw->fds.count)
		context_fd = take_fd(&trial->client.raw->fds.fd[--trial->client.raw->fds.count]);
}

static void do_duty(struct trial *trial)
{
	struct ib_uverbs_reg_mr in = { .start = (uintptr_t)page,
				       .length = sizeof(page),
				       .hca_va = (uintptr_t)page,
				       .pd_handle = trial->region->pd_handle,
				       .access_flags = trial->region->access };
	struct ib_uverbs_reg_mr_resp out;

	if (trial->region->duty == RBK__REGISTER_MEMORY__DUTY__MARK) {
		assert_sys(madvise(page, sizeof(page), MARK_ADVICE));
		assert_sys(madvise(page, sizeof(page), MARK_USUAL_ADVICE));
		return;
	}
	assert_int_equal(uverbs_invoke(context_fd, trial->region->driver_id,
				       &(struct uverbs_call){ IB_USER_VERBS_CMD_REG_MR,
							      UVERBS_IN(in), UVERBS_OUT(out) }),
			 0);
	close_fd(&context_fd);
	trial->object = out.mr_handle;
}

static void with_duty_done(struct trial *trial)
{
	with_process(trial);
	ask_to_register(trial);
	do_duty(trial);
}

static void confirm(struct trial *trial)
{
	ASK(&trial->client, CONFIRM_MEMORY, confirm_memory,
	    MESSAGE(ConfirmMemory, confirm_memory, .id = trial->region->hold,
		    .handle = (uint32_t)trial->object));
}

static void has_keys(struct trial *trial)
{
	const Rbk__Listing *listing = list_objects(&trial->client, RBK__LIST__KIND__MEMORY);

	assert_int_equal(listing->n_memory, 1);
	assert_int_not_equal(listing->memory[0]->rkey, 0);
}

static void can_be_confirmed(struct trial *trial)
{
	do_duty(trial);
	confirm(trial);
	has_keys(trial);
}

void with_own_mr(struct trial *trial)
{
	with_duty_done(trial);
	confirm(trial);
}

static void with_peer_and_watched_mr(struct trial *trial)
{
	with_paired_qps(trial);
	lend_unmaps(trial);
	with_process(trial);
	ask_to_register(trial);
}

static void with_granted_mr(struct trial *trial)
{
	with_peer_and_watched_mr(trial);
	grant_key(trial);
	key_is_granted(trial);
}

static void release(struct trial *trial)
{
	ASK(&trial->client, RELEASE_REGION, release_region, TARGET(trial->region->hold));
}

static void hang_up(struct trial *trial)
{
	party_close(&trial->client);
}

const struct scenario memory_scenarios[] = {
	{ "lend_process", KIND(LEND_PROCESS), with_device, lend_mappings, NULL, ONLY_LOCAL },
	{ "register_memory", KIND(REGISTER_MEMORY), with_process, ask_to_register, can_be_confirmed,
	  OWN_MEMORY | FIRST_IN_PD },
	{ "confirm_memory", KIND(CONFIRM_MEMORY), with_duty_done, confirm, has_keys,
	  OWN_MEMORY | ON_DEVICE },
	{ "release own memory", KIND(RELEASE_REGION), with_own_mr, release, NULL,
	  OWN_MEMORY | ON_DEVICE },
	{ "lend memory", KIND(LEND_PROCESS), with_mappings, lend_memory, NULL,
	  ONLY_LOCAL | FULL_ONLY },
	{ "lend a userfaultfd", KIND(LEND_PROCESS), with_device, lend_unmaps, NULL,
	  ONLY_LOCAL | FULL_ONLY },
	{ "hanging up before confirm_memory", .kind = 0, with_duty_done, hang_up, NULL,
	  OWN_MEMORY | FULL_ONLY },
	{ "grant_key for own memory", KIND(GRANT_KEY), with_peer_and_watched_mr, grant_key,
	  key_is_granted, OWN_SHORTCUT | FULL_ONLY },
	{ "release own memory that is granted", KIND(RELEASE_REGION), with_granted_mr, release,
	  NULL, OWN_SHORTCUT | FULL_ONLY },
	{ NULL },
};
