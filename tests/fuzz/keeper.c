/* The keeper, against a daemon that sends anything. It must hold what a model says, and no more. */
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "keeper/deadlines.h"
#include "keeper/serve.h"
#include "proto/uverbs.h"
#include "tests/fuzz/support/files.h"
#include "tests/fuzz/support/simulation.h"

/* Scripts have items too. */
#define item held_item
#include "keeper/items.h"
#undef item
#include "tests/fuzz/support/script.h"

#define STEP(NAME) FUZZ__KEEPER_STEP__STEP_##NAME
#define LISTENER (-1)
#define BACKLOG 64
#define MODEL_MAX 512
#define REPEATS_MAX 300
/* The daemon's grace, and the time between two looks. */
#define LATE_MS 1200

const struct script_language script_language = {
	.step = &fuzz__keeper_step__descriptor,
	.words = (const char *const[]){ "", "\x02", "\x03", "\x04", "\x08", NULL },
};

static struct expected {
	struct keeper_message put;
	ino_t file; /* or 0 */
	bool is_fetched;
} model[MODEL_MAX];
static size_t model_count;

static struct {
	int socket;
	bool is_greeted;
	bool is_cut_off; /* it has sent something that is no message */
	bool is_auditing;
	bool is_stalled;
	unsigned int repeats;
	struct keeper_message last;
	struct wire_fds attached;
	struct damage damage;
} peer;

static int backlog[BACKLOG];
static size_t waiting;
static size_t deregistered;

static ino_t file_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

static struct expected *find(uint32_t kind, uint64_t id)
{
	for (struct expected *each = model; each < model + model_count; each++)
		if (each->put.id == id && store_kind_key(each->put.kind) == store_kind_key(kind))
			return each;
	return NULL;
}

static void forget(struct expected *expected)
{
	if (expected)
		*expected = model[--model_count];
}

static void expect(const struct keeper_message *message, int fd)
{
	if (message->type == KEEPER_PUT || message->type == KEEPER_REMOVE)
		forget(find(message->kind, message->id));
	if (message->type == KEEPER_PUT)
		model[model_count++] = (struct expected){ .put = *message, .file = file_of(fd) };
}

__typeof__(accept) __wrap_accept;
__typeof__(pipe) __real_pipe, __wrap_pipe;
__typeof__(keeper_connect) __wrap_keeper_connect;
__typeof__(uverbs_dereg_mr_if_same) __wrap_uverbs_dereg_mr_if_same;

int __wrap_keeper_connect(const char *dir)
{
	int ends[2];

	require(waiting < BACKLOG);
	require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
	backlog[waiting++] = ends[1];
	return ends[0];
}

int __wrap_accept(int listener, __SOCKADDR_ARG address, socklen_t *size)
{
	int first = backlog[0];

	if (!waiting)
		return errno = EAGAIN, -1;
	memmove(backlog, backlog + 1, --waiting * sizeof(*backlog));
	return first;
}

/* With no pipe to its thread, the keeper closes each fd at once. Later pipes are ASan's. */
int __wrap_pipe(int ends[2])
{
	static bool has_refused;

	if (has_refused)
		return __real_pipe(ends);
	has_refused = true;
	ends[0] = ends[1] = -1;
	return 0;
}

/* In every context, the key of each MR is its handle. */
int __wrap_uverbs_dereg_mr_if_same(int context, uint32_t driver, uint32_t handle, uint32_t lkey)
{
	if (!file_of(context) || handle != lkey)
		return -ENOENT;
	deregistered++;
	return 0;
}

/* No window ends early or late, and no MR ends that is not the window's. */
static void check_deadlines(void)
{
	uint64_t now = monotonic_ms();
	size_t due = 0;

	for (size_t i = model_count; i--;) {
		const struct keeper_deadline *deadline = &model[i].put.deadline;
		const struct expected *context = find(STORE_CONTEXT, deadline->context);

		if (model[i].put.kind != STORE_DEADLINE)
			continue;
		if (item_find(STORE_DEADLINE, model[i].put.id)) {
			require(deadline->at_ms ? deadline->at_ms > now - LATE_MS
						: serve_has_daemon());
			require(!deadline->at_ms || deadline->at_ms > INT64_MAX ||
				deadlines_wait_ms() >= 0);
			continue;
		}
		require(deadline->at_ms <= now && (deadline->at_ms || !serve_has_daemon()));
		due += context && context->file && deadline->lkey == deadline->handle;
		forget(&model[i]);
	}
	require(deregistered == due);
	deregistered = 0;
}

static bool read_message(void)
{
	struct keeper_message message;
	CLEANUP(close_fd) int fd = -1;

	if (peer.socket < 0 || keeper_receive(peer.socket, &message, &fd) < 0)
		return false;
	require((message.type == KEEPER_HELLO) == !peer.is_greeted);
	peer.is_greeted = true;
	if (peer.is_auditing && message.type == KEEPER_PUT) {
		struct expected *expected = find(message.kind, message.id);

		require(expected && !expected->is_fetched && expected->file == file_of(fd));
		require(expected->put.kind == message.kind &&
			memcmp(&expected->put.deadline, &message.deadline,
			       sizeof(message.deadline)) == 0);
		expected->is_fetched = true;
	}
	peer.is_auditing &= message.type != KEEPER_DONE;
	return true;
}

static bool serve_if_ready(void)
{
	struct pollfd watched = serve_watch(LISTENER);
	bool is_ready = serve_has_daemon() ? poll(&watched, 1, 0) > 0 : waiting > 0;

	if (is_ready)
		serve(LISTENER);
	return is_ready;
}

static void settle(void)
{
	while (serve_if_ready() || read_message())
		;
	deadlines_enforce(serve_has_daemon());
	check_deadlines();
}

static void hang_up(void)
{
	close_fd(&peer.socket);
	peer.is_greeted = peer.is_cut_off = false;
}

static void transmit(struct keeper_message message)
{
	uint8_t packet[2 * sizeof(message)];

	if (peer.socket < 0 && waiting < BACKLOG / 2)
		peer.socket = keeper_connect("");
	memcpy(packet, &message, sizeof(message));

	size_t length = damage_apply(peer.damage, packet, sizeof(message), sizeof(packet));
	if (peer.socket >= 0 && model_count < MODEL_MAX &&
	    wire_send_bytes(peer.socket, packet, length, &peer.attached) == 0) {
		peer.is_cut_off |= length < sizeof(message) || peer.attached.count > 1;
		memcpy(&message, packet, sizeof(message));
		if (!peer.is_cut_off)
			expect(&message, peer.attached.count ? peer.attached.fd[0] : -1);
	}
	wire_fds_close(&peer.attached);
	peer.damage = (struct damage){ 0 };
}

static void send_item(uint32_t type, const Fuzz__Held *held)
{
	peer.last = (struct keeper_message){
		.type = type,
		.kind = held->kind,
		.id = held->id,
		.deadline = { .at_ms = held->in_ms ? monotonic_ms() + held->in_ms : held->at_ms,
			      .context = held->context,
			      .handle = held->handle,
			      .lkey = held->lkey },
	};
	if (held->file)
		file_attach(&peer.attached, held->file);
	transmit(peer.last);
}

/* As a new daemon does, it fetches everything. */
static void audit(void)
{
	size_t kept = 0;
	uint64_t count, bytes;

	hang_up();
	settle();
	for (size_t i = 0; i < model_count; i++)
		model[i].is_fetched = false;
	peer.socket = keeper_connect("");
	require(keeper_send(peer.socket, &(struct keeper_message){ .type = KEEPER_FETCH }, -1) ==
		0);
	peer.is_auditing = true;
	settle();
	require(!peer.is_auditing);
	for (size_t i = 0; i < model_count; i++) {
		require(model[i].is_fetched);
		kept += model[i].put.kind == STORE_KEPT && model[i].file;
	}
	require(items_matter() == (model_count > (find(STORE_STATE, 0) != NULL)));
	items_count_kept(&count, &bytes);
	require(count == kept);
}

static void drop_items(void)
{
	while (items)
		item_remove(items);
}

/* The next keeper starts with nothing but its socket. */
static void hand_over(void)
{
	settle();
	hang_up();
	serve_finish(LISTENER);
	require(!serve_has_daemon() && serve_hand_over("") == 0);
	drop_items();
}

static void run_step(const struct item *item, const void *message)
{
	const Fuzz__KeeperStep *step = message;

	switch (step->step_case) {
	case STEP(PUT):
		send_item(KEEPER_PUT, step->put);
		break;
	case STEP(REMOVE):
		send_item(KEEPER_REMOVE, step->remove);
		break;
	case STEP(TYPE):
		transmit((struct keeper_message){ .type = step->type });
		break;
	case STEP(REPEAT):
		for (uint32_t i = 0; i < step->repeat && peer.repeats++ < REPEATS_MAX; i++) {
			peer.last.id++;
			transmit(peer.last);
		}
		break;
	case STEP(ATTACH):
		file_attach(&peer.attached, step->attach);
		break;
	case STEP(DAMAGE):
		peer.damage = damage_from_step(step->damage);
		break;
	case STEP(HANG_UP):
		hang_up();
		break;
	case STEP(STALL):
		peer.is_stalled = step->stall;
		break;
	case STEP(WAIT_MS):
		simulation_pass_time(step->wait_ms);
		break;
	case STEP(AUDIT):
		audit();
		break;
	case STEP(HAND_OVER):
		hand_over();
		break;
	default:
		break;
	}
	if (!peer.is_stalled)
		settle();
}

__attribute__((constructor)) static void prepare_process(void)
{
	fuzz_silence();
	items_start();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct holdings before = holdings_now();

	simulation_reset();
	peer = (__typeof__(peer)){ .socket = -1 };
	script_run(data, size, run_step);
	audit();
	hang_up();
	settle();
	deadlines_enforce_all();
	for (size_t i = 0; i < model_count; i++)
		require(!item_find(STORE_DEADLINE, model[i].put.id));
	drop_items();
	wire_fds_close(&peer.attached);
	model_count = deregistered = 0;
	require_holdings(before);
	return 0;
}
