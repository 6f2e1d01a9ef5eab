/* Regions, their shares and their windows. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "proto/alias.h"
#include "tests/faults/sweep.h"
#include "tests/support/memory.h"

#define NAME "swept"
#define RESERVED_LENGTH (64 * KIB)
/* From this size the daemon populates with several threads. */
#define LARGE_LENGTH (16 * MIB)

#define NEW_REGION(...)                                                                            \
	MESSAGE(CreateRegion, create_region, .rights_case = RBK__CREATE_REGION__RIGHTS_ACCESS,     \
		.access = ACCESS_ALL, __VA_ARGS__)

static void assert_memfd_came(const struct party *party, uint64_t length)
{
	struct stat file;

	assert_int_equal(party->raw->fds.count, 1);
	assert_sys(fstat(party->raw->fds.fd[0], &file));
	assert_int_equal(file.st_size, length);
	assert_true(assert_sys(fcntl(party->raw->fds.fd[0], F_GET_SEALS)) & F_SEAL_SHRINK);
}

static void take_region(struct party *party, Rbk__Request *request, int fd)
{
	const Rbk__Reply *reply = party_ask(party, request, fd);

	if (!reply)
		return;
	party->trial->region = reply->region;
	assert_memfd_came(party, reply->region->length);
}

static void create_as(struct trial *trial, Rbk__CreateRegion *create)
{
	take_region(&trial->client, REQUEST(CREATE_REGION, create_region, create), -1);
}

static Rbk__CheckDescriptor *descriptor_of(const Rbk__Region *region)
{
	Rbk__CheckDescriptor *descriptor = allocate(sizeof(*descriptor));

	*descriptor = *MESSAGE(CheckDescriptor, check_descriptor, .address = region->address,
			       .length = region->length, .rkey = region->keys->rkey,
			       .generation = region->generation);
	return descriptor;
}

static void check_descriptor(struct trial *trial)
{
	ASK(&trial->client, CHECK_DESCRIPTOR, check_descriptor, descriptor_of(trial->region));
}

static void region_works(struct trial *trial)
{
	const Rbk__Region *region = trial->region;

	check_descriptor(trial);
	assert_true(region->durable || !region->kept);
	/* One is the record. */
	if (region->durable)
		wait_until(find_fds(trial->subject->keeper, "/memfd:", NULL) > 1);
}

static void region_is_gone(struct trial *trial)
{
	party_expect_refusal(
		&trial->client,
		REQUEST(CHECK_DESCRIPTOR, check_descriptor, descriptor_of(trial->region)),
		RBK_E_STALE);
}

static void create(struct trial *trial)
{
	create_as(trial, NEW_REGION(.length = 4096));
}

static void create_kept(struct trial *trial)
{
	create_as(trial, NEW_REGION(.length = 4096, .name = NAME, .keep = true));
}

static void delete_if_there(struct trial *trial)
{
	with_session(trial);
	if (list_objects(&trial->client, RBK__LIST__KIND__REGIONS)->n_regions)
		raw_call(trial->client.raw,
			 REQUEST(DELETE_REGION, delete_region,
				 MESSAGE(DeleteRegion, delete_region, .name = NAME)));
}

static void create_large(struct trial *trial)
{
	create_as(trial, NEW_REGION(.length = LARGE_LENGTH));
}

static void create_with_progress(struct trial *trial)
{
	create_as(trial, NEW_REGION(.length = 4096, .report_progress = true));
}

static void create_on_node(struct trial *trial)
{
	create_as(trial, NEW_REGION(.length = 4096, .numa_node = WIRE_ZERO));
}

static void create_reserved(struct trial *trial)
{
	create_as(trial, NEW_REGION(.length = RESERVED_LENGTH));
}

static void with_full_reserve(struct trial *trial)
{
	with_session(trial);
	create_reserved(trial);
	wait_until(subject_steer(trial->subject, (struct order){ .hurry = true }).reserve_pieces);
}

static void import(struct trial *trial)
{
	CLEANUP(close_fd) int fd = make_memfd(4096, F_SEAL_SHRINK);

	take_region(&trial->client,
		    REQUEST(CREATE_REGION, create_region,
			    NEW_REGION(.length = RBK_TO_END, .import_fd = true)),
		    fd);
}

void import_dmabuf(struct trial *trial)
{
	CLEANUP(close_fd) int fd = make_udmabuf(base_page_size(), NULL);
	Rbk__CreateRegion *create =
		NEW_REGION(.length = RBK_TO_END, .import_fd = true, .dmabuf = true);
	const Rbk__Reply *reply =
		party_ask(&trial->client, REQUEST(CREATE_REGION, create_region, create), fd);

	if (reply)
		trial->region = reply->region;
}

static void release(struct trial *trial)
{
	ASK(&trial->client, RELEASE_REGION, release_region, TARGET(trial->region->hold));
}

static void with_named_region(struct trial *trial)
{
	with_session(trial);
	create_as(trial, NEW_REGION(.length = 4096, .name = NAME));
}

static void with_kept_region(struct trial *trial)
{
	with_session(trial);
	create_as(trial, NEW_REGION(.length = 4096, .name = NAME, .keep = true, .reopen = true));
	release(trial);
}

static void reopen_and_keep(struct trial *trial)
{
	create_as(trial, NEW_REGION(.length = 4096, .name = NAME, .keep = true, .reopen = true));
}

static void open_by_name(struct trial *trial)
{
	take_region(
		&trial->client,
		REQUEST(OPEN_REGION, open_region, MESSAGE(OpenRegion, open_region, .name = NAME)),
		-1);
}

static void open_with_fresh_rkey(struct trial *trial)
{
	take_region(&trial->client,
		    REQUEST(OPEN_REGION, open_region,
			    MESSAGE(OpenRegion, open_region, .name = NAME, .fresh_rkey = true)),
		    -1);
}

static void create_pd(struct trial *trial)
{
	const Rbk__Reply *reply = ASK(&trial->client, CREATE_PD, create_pd,
				      MESSAGE(CreatePd, create_pd, .name = NAME));

	if (reply)
		trial->pd = reply->pd->id;
}

static void with_named_pd(struct trial *trial)
{
	with_session(trial);
	create_pd(trial);
}

static void create_in_pd(struct trial *trial)
{
	create_as(trial, NEW_REGION(.length = 4096, .pd = trial->pd));
}

void with_used_pd(struct trial *trial)
{
	with_named_pd(trial);
	create_in_pd(trial);
	release(trial);
}

static void destroy_pd(struct trial *trial)
{
	ASK(&trial->client, DESTROY_PD, destroy_pd, TARGET(trial->pd));
}

static void with_kept_region_and_pd(struct trial *trial)
{
	with_used_pd(trial);
	with_kept_region(trial);
}

static void open_in_pd(struct trial *trial)
{
	take_region(&trial->client,
		    REQUEST(OPEN_REGION, open_region,
			    MESSAGE(OpenRegion, open_region, .name = NAME, .pd = trial->pd)),
		    -1);
}

static void open_without_keys(struct trial *trial)
{
	take_region(&trial->client,
		    REQUEST(OPEN_REGION, open_region,
			    MESSAGE(OpenRegion, open_region, .name = NAME, .no_keys = true)),
		    -1);
}

static void with_held_region_and_peer(struct trial *trial)
{
	with_paired_qps(trial);
	reopen_and_keep(trial);
}

static void with_region_that_lingers(struct trial *trial)
{
	with_session(trial);
	create_as(trial, NEW_REGION(.length = 4096, .name = NAME, .keep = true, .linger_ms = 1));
}

static void region_expires(struct trial *trial)
{
	wait_until(!list_objects(&trial->client, RBK__LIST__KIND__REGIONS)->n_regions);
}

static void delete_by_name(struct trial *trial)
{
	ASK(&trial->client, DELETE_REGION, delete_region,
	    MESSAGE(DeleteRegion, delete_region, .name = NAME));
}

static void alias(struct trial *trial)
{
	trial->reply = ASK(&trial->client, ALIAS_REGION, alias_region,
			   MESSAGE(AliasRegion, alias_region, .hold = trial->region->hold,
				   .address = alias_range().start));
}

static void alias_works(struct trial *trial)
{
	Rbk__CheckDescriptor *descriptor = descriptor_of(trial->region);

	descriptor->address = alias_range().start;
	descriptor->rkey = trial->reply->keys->rkey;
	ASK(&trial->client, CHECK_DESCRIPTOR, check_descriptor, descriptor);
}

static void get_fd(struct trial *trial)
{
	if (ASK(&trial->client, GET_REGION_FD, get_region_fd, TARGET(trial->region->hold)))
		assert_memfd_came(&trial->client, trial->region->length);
}

static void mark_file(struct trial *trial, enum rbk_file_step step)
{
	ASK(&trial->client, MARK_FILE, mark_file,
	    MESSAGE(MarkFile, mark_file, .hold = trial->region->hold, .room = 64, .step = step,
		    .ticket = 1, .length = 6));
}

static void reserve_file(struct trial *trial)
{
	mark_file(trial, RBK_FILE_RESERVE);
}

static void find_file(struct trial *trial)
{
	trial->reply = ASK(&trial->client, FIND_FILE, find_file,
			   MESSAGE(FindFile, find_file, .hold = trial->region->hold, .room = 64));
}

static void file_can_be_finished(struct trial *trial)
{
	mark_file(trial, RBK_FILE_FINISH);
	find_file(trial);
	assert_int_equal(trial->reply->file->length, 6);
}

static void share_with(struct trial *trial, char *domain, Rbk__ShareRegion__Mode mode)
{
	ASK(&trial->client, SHARE_REGION, share_region,
	    MESSAGE(ShareRegion, share_region, .name = NAME, .domain = domain, .mode = mode));
}

static void share_with_user(struct trial *trial)
{
	share_with(trial, "nobody", RBK__SHARE_REGION__MODE__WRITABLE);
}

static void user_has_the_share(struct trial *trial)
{
	const Rbk__Listing *listing = list_objects(&trial->client, RBK__LIST__KIND__SHARES);

	assert_int_equal(listing->n_shares, 1);
	assert_string_equal(listing->shares[0]->domain, "nobody");
}

static void with_share(struct trial *trial)
{
	if (!trial->client.raw)
		with_named_region(trial);
	share_with(trial, "guests", RBK__SHARE_REGION__MODE__READ_ONLY);
	if (!trial->other.raw)
		party_greet(&trial->other, scratch_path("guests.sock"), NULL);
	use_default_pd(&trial->other);
}

static void open_as_guest(struct trial *trial)
{
	take_region(&trial->other,
		    REQUEST(OPEN_REGION, open_region,
			    MESSAGE(OpenRegion, open_region, .id = trial->region->id)),
		    -1);
	if (trial->other.raw->fds.count)
		assert_int_equal(fcntl(trial->other.raw->fds.fd[0], F_GETFL) & O_ACCMODE, O_RDONLY);
}

static void guest_has_keys(struct trial *trial)
{
	ASK(&trial->other, CHECK_DESCRIPTOR, check_descriptor, descriptor_of(trial->region));
}

static void with_guest(struct trial *trial)
{
	/* If the device has kept the guest's key, no withdrawal on that region succeeds again. */
	party_close(&trial->client);
	party_close(&trial->other);
	census_take(trial->subject);
	with_share(trial);
	open_as_guest(trial);
}

static void withdraw_share(struct trial *trial)
{
	share_with(trial, "guests", RBK__SHARE_REGION__MODE__WITHDRAWN);
}

static void guest_is_told(struct trial *trial)
{
	while (expect_wire_event(&trial->other, REGION_REVOKED)->object != trial->region->hold)
		continue;
}

static void create_window(struct trial *trial)
{
	trial->reply = ASK(&trial->client, CREATE_WINDOW, create_window,
			   MESSAGE(CreateWindow, create_window, .hold = trial->region->hold,
				   .length = 64, .access = REMOTE_ALL, .lifetime_ms = 3600000));
}

static void window_works(struct trial *trial)
{
	const Rbk__Window *window = trial->reply->window;

	ASK(&trial->client, CHECK_DESCRIPTOR, check_descriptor,
	    MESSAGE(CheckDescriptor, check_descriptor, .address = window->address,
		    .length = window->length, .rkey = window->rkey,
		    .generation = window->generation));
}

static void revoke_window(struct trial *trial)
{
	ASK(&trial->client, REVOKE_WINDOW, revoke_window, TARGET(trial->object));
}

static void alloc_mw(struct trial *trial)
{
	const Rbk__Reply *reply = ASK(&trial->client, ALLOC_MW, alloc_mw,
				      MESSAGE(AllocMw, alloc_mw, .type = IBV_MW_TYPE_1));

	if (reply)
		trial->object = reply->mw->id;
}

static void with_mw(struct trial *trial)
{
	with_session(trial);
	alloc_mw(trial);
}

static void dealloc_mw(struct trial *trial)
{
	ASK(&trial->client, DEALLOC_MW, dealloc_mw, TARGET(trial->object));
}

static void with_dmabuf(struct trial *trial)
{
	with_region(trial);
	import_dmabuf(trial);
}

const struct scenario region_scenarios[] = {
	{ "create the first region", KIND(CREATE_REGION), with_device, create, region_works,
	  ON_DEVICE | FIRST_IN_PD },
	{ "create another region", KIND(CREATE_REGION), with_pd, create, region_works, ON_DEVICE },
	{ "create_pd", KIND(CREATE_PD), with_device, create_pd, create_in_pd },
	{ "create a region in a named PD", KIND(CREATE_REGION), with_named_pd, create_in_pd,
	  region_works, FIRST_IN_PD },
	{ "destroy_pd", KIND(DESTROY_PD), with_used_pd, destroy_pd, NULL, ON_DEVICE },
	{ "open a region in another PD", KIND(OPEN_REGION), with_kept_region_and_pd, open_in_pd,
	  region_works, ON_DEVICE | RESHUFFLES, delete_if_there },
	{ "open a region without keys", KIND(OPEN_REGION), with_kept_region, open_without_keys,
	  NULL, 0, delete_if_there },
	{ "release a kept region beside a peer", KIND(RELEASE_REGION), with_held_region_and_peer,
	  release, NULL, ON_DEVICE | RESHUFFLES | NOT_IWARP, delete_if_there },
	{ "create a kept region", KIND(CREATE_REGION), with_region, create_kept, region_works, 0,
	  delete_if_there },
	{ "create a large region", KIND(CREATE_REGION), with_region, create_large, region_works,
	  HURRIED },
	{ "create a region with progress", KIND(CREATE_REGION), with_region, create_with_progress,
	  region_works },
	{ "create a region on a node", KIND(CREATE_REGION), with_region, create_on_node,
	  region_works },
	{ "create a region from the reserve", KIND(CREATE_REGION), with_full_reserve,
	  create_reserved, region_works, HURRIED },
	{ "import a memfd", KIND(CREATE_REGION), with_region, import, region_works },
	{ "import a dma-buf", KIND(CREATE_REGION), with_region, import_dmabuf, region_works,
	  ON_DEVICE | WITH_DMABUF },
	{ "release a dma-buf", KIND(RELEASE_REGION), with_dmabuf, release, region_is_gone,
	  WITH_DMABUF },
	{ "reopen a region and keep it", KIND(CREATE_REGION), with_named_region, reopen_and_keep,
	  region_works, 0, delete_if_there },
	{ "open_region", KIND(OPEN_REGION), with_kept_region, open_by_name, region_works, 0,
	  delete_if_there },
	{ "open_region with a fresh rkey", KIND(OPEN_REGION), with_kept_region,
	  open_with_fresh_rkey, region_works, ON_DEVICE, delete_if_there },
	{ "open_region as a guest", KIND(OPEN_REGION), with_share, open_as_guest, guest_has_keys },
	{ "release_region", KIND(RELEASE_REGION), with_region, release, region_is_gone, ON_DEVICE },
	{ "release a region that lingers", KIND(RELEASE_REGION), with_region_that_lingers, release,
	  region_expires, HURRIED },
	{ "delete_region", KIND(DELETE_REGION), with_kept_region, delete_by_name, region_is_gone, 0,
	  delete_if_there },
	{ "alias_region", KIND(ALIAS_REGION), with_region, alias, alias_works, ON_DEVICE },
	{ "get_region_fd", KIND(GET_REGION_FD), with_region, get_fd },
	{ "find_file", KIND(FIND_FILE), with_region, find_file },
	{ "mark_file", KIND(MARK_FILE), with_region, reserve_file, file_can_be_finished },
	{ "share_region", KIND(SHARE_REGION), with_named_region, share_with_user,
	  user_has_the_share },
	{ "withdraw a share", KIND(SHARE_REGION), with_guest, withdraw_share, guest_is_told },
	{ "check_descriptor", KIND(CHECK_DESCRIPTOR), with_region, check_descriptor },
	{ "create_window", KIND(CREATE_WINDOW), with_region, create_window, window_works,
	  ON_DEVICE },
	{ "revoke_window", KIND(REVOKE_WINDOW), with_window, revoke_window, NULL, ON_DEVICE },
	{ "alloc_mw", KIND(ALLOC_MW), with_pd, alloc_mw, dealloc_mw, ON_DEVICE | WITH_MW },
	{ "dealloc_mw", KIND(DEALLOC_MW), with_mw, dealloc_mw, NULL, ON_DEVICE | WITH_MW },
	{ NULL },
};
