/*
 * Makes rdmabrokerd-faulty: the daemon, with its first device altered as RBK_FAULTS says. That is a
 * list of the names in the table below, with commas between them.
 */
#include <stdatomic.h>
#include <string.h>

#include "daemon/device/backend.h"
#include "daemon/device/local/address-space.h"
#include "daemon/device/path.h"
#include "daemon/device/relay/verbs.h"

int real_devices_open(const char *const *names, size_t count,
		      struct error *error) __asm__("__real_devices_open");
int faulty_devices_open(const char *const *names, size_t count,
			struct error *error) __asm__("__wrap_devices_open");
int real_local_end_choose(struct local_end *local, const struct device *device,
			  const struct conn_options *options,
			  struct error *error) __asm__("__real_local_end_choose");
int faulty_local_end_choose(struct local_end *local, const struct device *device,
			    const struct conn_options *options,
			    struct error *error) __asm__("__wrap_local_end_choose");
bool real_range_write(struct own_range *range, uint64_t address, const void *bytes,
		      size_t length) __asm__("__real_range_write");
bool faulty_range_write(struct own_range *range, uint64_t address, const void *bytes,
			size_t length) __asm__("__wrap_range_write");

struct altered_backend {
	struct backend table;
	const struct backend *real;
};

static struct altered_backend direct, relay;
static struct device_ops ops;
static bool connects_as_iwarp;
/* A registration of this size or more waits until the file that RBK_FAULT_GATE names exists. */
static uint64_t gated_length = UINT64_MAX;

/* Each holds the negative errno with which the next such call fails. */
static atomic_int next_reg_mr, next_dereg_mr, next_create_cq, next_create_qp, next_destroy_cq;
static bool gates_destruction;
static bool has_slow_page;

/* What the stock provider under the relay is made to refuse, as some do. */
static bool (*is_refused)(const struct ibv_send_wr *wr);
static int (*real_post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
/* The latest keys that lack remote-write. */
static _Atomic uint32_t guarded_keys[64];
static atomic_uint guarded_count;

static const struct backend *real_backend(const struct dev_context *context)
{
	return container_of(context->backend, struct altered_backend, table)->real;
}

static void wait_at_gate(const char *what)
{
	const char *gate = getenv("RBK_FAULT_GATE");

	fprintf(stderr, "%s is held\n", what);
	while (gate && access(gate, F_OK) < 0)
		usleep(5000);
}

static int reg_mr(struct dev_context *context, const struct dev_pd *pd, void *start,
		  uint64_t length, uint64_t iova, uint32_t access, struct dev_mr *mr)
{
	int fault = atomic_exchange(&next_reg_mr, 0);

	if (length >= gated_length)
		wait_at_gate("a registration");
	if (access & IBV_ACCESS_ON_DEMAND)
		fputs("the device was asked for on-demand paging\n", stderr);
	access &= ~(uint32_t)IBV_ACCESS_ON_DEMAND;

	int result =
		fault ? fault
		      : real_backend(context)->reg_mr(context, pd, start, length, iova, access, mr);
	if (result == 0 && !(access & IBV_ACCESS_REMOTE_WRITE))
		guarded_keys[guarded_count++ % ARRAY_SIZE(guarded_keys)] = mr->lkey;
	return result;
}

static int destroy_qp(struct dev_client *client, struct dev_qp *qp)
{
	if (gates_destruction)
		wait_at_gate("a destruction");
	return real_backend(client->context)->destroy_qp(client, qp);
}

static int destroy_cq(struct dev_client *client, struct dev_cq *cq)
{
	int result = real_backend(client->context)->destroy_cq(client, cq);

	return result ? result : atomic_exchange(&next_destroy_cq, 0);
}

static int dereg_mr(struct dev_context *context, struct dev_mr *mr)
{
	if (gates_destruction)
		wait_at_gate("a destruction");

	int result = real_backend(context)->dereg_mr(context, mr);

	return result ? result : atomic_exchange(&next_dereg_mr, 0);
}

static int create_cq(struct dev_client *client, struct dev_cq *cq)
{
	int fault = atomic_exchange(&next_create_cq, 0);

	return fault ? fault : real_backend(client->context)->create_cq(client, cq);
}

static int post_until_refused(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	for (; wr; wr = wr->next) {
		struct ibv_send_wr alone = *wr;

		alone.next = NULL;
		if (is_refused(wr) || real_post_send(qp, &alone, bad) != 0) {
			*bad = wr;
			return EINVAL;
		}
	}
	return 0;
}

static void alter_provider(struct verbs_qp *qp)
{
	ENGINE_LOCKED(qp->relay.context->engine);
	struct ibv_context_ops *provider = &qp->verbs->context->ops;

	if (provider->post_send != post_until_refused)
		real_post_send = provider->post_send;
	provider->post_send = post_until_refused;
}

static int create_qp(struct dev_client *client, struct dev_qp *qp)
{
	int fault = atomic_exchange(&next_create_qp, 0);
	int result = fault ? fault : real_backend(client->context)->create_qp(client, qp);

	if (result == 0 && is_refused && real_backend(client->context) == &verbs_backend)
		alter_provider(container_of(qp->state, struct verbs_qp, relay));
	return result;
}

static int open_after_gate(struct dev_context *context)
{
	wait_at_gate("a direct context");
	return real_backend(context)->open(context);
}

static int query_after_gate(struct dev_client *client, struct dev_qp *qp, enum ibv_qp_state *state)
{
	wait_at_gate("a query");
	return real_backend(client->context)->query_qp_state(client, qp, state);
}

static const struct backend *alter_backend(struct altered_backend *altered,
					   const struct backend *real)
{
	if (!real)
		return NULL;
	*altered = (struct altered_backend){ *real, real };
	altered->table.reg_mr = reg_mr;
	altered->table.dereg_mr = dereg_mr;
	altered->table.create_cq = create_cq;
	altered->table.destroy_cq = destroy_cq;
	altered->table.create_qp = create_qp;
	altered->table.destroy_qp = destroy_qp;
	return &altered->table;
}

/* These two give the errno of an index out of range, which the daemon must not pass on. */
static int fail_gid_query(const struct device *device, uint32_t index, struct ibv_gid_entry *entry)
{
	return -EINVAL;
}

static int fail_pkey_query(const struct device *device, uint32_t index, uint16_t *pkey)
{
	return -EINVAL;
}

int faulty_local_end_choose(struct local_end *local, const struct device *device,
			    const struct conn_options *options, struct error *error)
{
	struct device iwarp = { .name = "iwarp0", .transport = TRANSPORT_IWARP };

	return real_local_end_choose(local, connects_as_iwarp ? &iwarp : device, options, error);
}

/* As if the page in a client that the word "slow" is written to had to come from far away. */
bool faulty_range_write(struct own_range *range, uint64_t address, const void *bytes, size_t length)
{
	if (has_slow_page && memmem(bytes, length, "slow", 4))
		wait_at_gate("a page");
	return real_range_write(range, address, bytes, length);
}

static void gate_slow_page(struct device *device)
{
	has_slow_page = true;
}

static void refuse_connecting_by_hand(struct device *device)
{
	connects_as_iwarp = true;
}

static void limit_regions(struct device *device)
{
	device->limits.max_region_length = 2 * MIB;
}

static void remove_atomics(struct device *device)
{
	device->limits.access &= ~(uint32_t)IBV_ACCESS_REMOTE_ATOMIC;
}

static void offer_on_demand(struct device *device)
{
	device->limits.access |= IBV_ACCESS_ON_DEMAND;
}

static void break_queries(struct device *device)
{
	ops.query_gid = fail_gid_query;
	ops.query_pkey = fail_pkey_query;
}

static void fail_creations_once(int result)
{
	next_reg_mr = result;
	next_create_cq = result;
	next_create_qp = result;
}

static void exhaust_memory(struct device *device)
{
	fail_creations_once(-ENOMEM);
}

static void break_creation(struct device *device)
{
	fail_creations_once(-EPROTO);
}

static void break_deregistration(struct device *device)
{
	next_dereg_mr = -EPROTO;
}

static void break_cq_destruction(struct device *device)
{
	next_destroy_cq = -EPROTO;
}

static void gate_destruction(struct device *device)
{
	gates_destruction = true;
}

static void gate_large_registrations(struct device *device)
{
	gated_length = 8 * MIB;
}

static bool has_immediate(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void refuse_immediates(struct device *device)
{
	is_refused = has_immediate;
}

static bool reads_into_guarded_key(const struct ibv_send_wr *wr)
{
	for (size_t i = 0; wr->opcode == IBV_WR_RDMA_READ && i < ARRAY_SIZE(guarded_keys); i++)
		if (wr->num_sge != 1 || wr->sg_list->lkey == guarded_keys[i])
			return true;
	return false;
}

/* iWARP's rule, which adapters enforce and siw does not. */
static void guard_reads(struct device *device)
{
	is_refused = reads_into_guarded_key;
}

/* As siw, and rxe on Linux 6.1. */
static void refuse_moves(struct device *device)
{
	device->moves_mrs = false;
}

static int fail_to_move(struct dev_context *context, struct dev_mr *mr, const struct dev_pd *pd)
{
	return -EPROTO;
}

static void break_moves(struct device *device)
{
	device->moves_mrs = true;
	direct.table.move_mr = relay.table.move_mr = fail_to_move;
}

static void gate_self_test(struct device *device)
{
	device->direct_works = false;
	direct.table.open = open_after_gate;
}

static void gate_qp_queries(struct device *device)
{
	direct.table.query_qp_state = relay.table.query_qp_state = query_after_gate;
}

static const struct {
	const char *name;
	void (*apply)(struct device *device);
} faults[] = {
	{ "2-mib-regions", limit_regions },
	{ "large-registrations-wait", gate_large_registrations },
	{ "no-immediates", refuse_immediates },
	{ "reads-need-remote-write", guard_reads },
	{ "self-test-waits", gate_self_test },
	{ "qp-queries-wait", gate_qp_queries },
	{ "no-atomics", remove_atomics },
	{ "rdma-cm-only", refuse_connecting_by_hand },
	{ "no-moves", refuse_moves },
	{ "moves-fail", break_moves },
	{ "on-demand", offer_on_demand },
	{ "queries-fail", break_queries },
	{ "no-memory-once", exhaust_memory },
	{ "creation-fails-once", break_creation },
	{ "deregistration-fails-once", break_deregistration },
	{ "cq-destruction-fails-once", break_cq_destruction },
	{ "destruction-waits", gate_destruction },
	{ "slow-page", gate_slow_page },
};

static int apply_fault(struct device *device, const char *name, size_t length, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		if (strlen(faults[i].name) == length && !strncmp(faults[i].name, name, length)) {
			faults[i].apply(device);
			return 0;
		}
	return error_set(error, RBK_E_INVALID_ARGUMENT, "RBK_FAULTS", "\"%.*s\" is not a fault",
			 (int)length, name);
}

int faulty_devices_open(const char *const *names, size_t count, struct error *error)
{
	const char *list = getenv("RBK_FAULTS");
	struct device *device;

	if (real_devices_open(names, count, error) < 0 || device_find("", &device, error) < 0)
		return error_result(error);
	/* The daemon looks for devices again when one comes or goes. */
	if (device->ops == &ops)
		return 0;
	ops = *device->ops;
	device->ops = &ops;
	device->direct = alter_backend(&direct, device->direct);
	/* A self-test would use up the faults that are meant for clients. */
	device->direct_works = device->direct;
	device->relay = alter_backend(&relay, device->relay);
	while (list && *list) {
		size_t length = strcspn(list, ",");

		if (apply_fault(device, list, length, error) < 0)
			return error_result(error);
		list += length + (list[length] == ',');
	}
	return 0;
}
