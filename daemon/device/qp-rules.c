#include "daemon/device/qp-rules.h"

#include <stdarg.h>
#include <string.h>

#include "proto/access.h"
#include "proto/qp.h"
#include "proto/text.h"

#define WHILE_SENDING                                                                              \
	(IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE |    \
	 IBV_QP_QKEY)
#define LIST_SIZE 480
#define WHY_SIZE 160

struct transition {
	enum ibv_qp_state from;
	enum ibv_qp_state to;
	int required;
	int optional;
};

/*
 * Each type takes the part of these masks that qp_type_attributes() gives. Besides these, any state
 * goes to RESET, and any but RESET to ERR, with no attributes.
 */
static const struct transition transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT | IBV_QP_QKEY, 0 },
	{ IBV_QPS_INIT, IBV_QPS_INIT, 0, TO_INIT | IBV_QP_QKEY },
	{ IBV_QPS_INIT, IBV_QPS_RTR, TO_RTR,
	  IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	{ IBV_QPS_RTR, IBV_QPS_RTS, TO_RTS, IBV_QP_CUR_STATE | WHILE_SENDING },
	{ IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | WHILE_SENDING },
	{ IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	{ IBV_QPS_SQD, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | WHILE_SENDING },
	{ IBV_QPS_SQD, IBV_QPS_SQD, 0,
	  IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_AV | RETRIES | IBV_QP_MAX_QP_RD_ATOMIC |
		  IBV_QP_MAX_DEST_RD_ATOMIC | WHILE_SENDING },
	{ IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY },
};

#define NAMED(bit) { bit, #bit }

static const struct {
	int bit;
	const char *name;
} attribute_names[] = {
	NAMED(IBV_QP_STATE),
	NAMED(IBV_QP_CUR_STATE),
	NAMED(IBV_QP_EN_SQD_ASYNC_NOTIFY),
	NAMED(IBV_QP_ACCESS_FLAGS),
	NAMED(IBV_QP_PKEY_INDEX),
	NAMED(IBV_QP_PORT),
	NAMED(IBV_QP_QKEY),
	NAMED(IBV_QP_AV),
	NAMED(IBV_QP_PATH_MTU),
	NAMED(IBV_QP_TIMEOUT),
	NAMED(IBV_QP_RETRY_CNT),
	NAMED(IBV_QP_RNR_RETRY),
	NAMED(IBV_QP_RQ_PSN),
	NAMED(IBV_QP_MAX_QP_RD_ATOMIC),
	NAMED(IBV_QP_ALT_PATH),
	NAMED(IBV_QP_MIN_RNR_TIMER),
	NAMED(IBV_QP_SQ_PSN),
	NAMED(IBV_QP_MAX_DEST_RD_ATOMIC),
	NAMED(IBV_QP_PATH_MIG_STATE),
	NAMED(IBV_QP_CAP),
	NAMED(IBV_QP_DEST_QPN),
	NAMED(IBV_QP_RATE_LIMIT),
};

/* The invalid values found so far. All but the text is about the first. */
struct findings {
	int checked; /* the attributes to look at */
	int invalid;
	const char *field;
	uint64_t value;
	uint64_t limit;
	char why[WHY_SIZE];
	char text[LIST_SIZE];
};

int qp_type_attributes(enum ibv_qp_type type)
{
	const int of_all = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY |
			   IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_SQ_PSN;
	const int connected = of_all | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU |
			      IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_ALT_PATH |
			      IBV_QP_PATH_MIG_STATE;

	if (type == IBV_QPT_UD)
		return of_all | IBV_QP_QKEY;
	return type == IBV_QPT_UC ? connected : connected | TO_RTR | TO_RTS;
}

static void name_attributes(int mask, char *list, size_t size)
{
	char unknown[32];

	*list = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(attribute_names); i++)
		if (mask & attribute_names[i].bit) {
			text_append(list, size, ", ", attribute_names[i].name);
			mask &= ~attribute_names[i].bit;
		}
	snprintf(unknown, sizeof(unknown), "the unknown bits %#x", (unsigned int)mask);
	if (mask)
		text_append(list, size, ", ", unknown);
}

static bool find_transition(enum ibv_qp_state from, enum ibv_qp_state to, struct transition *found)
{
	*found = (struct transition){ from, to, 0, 0 };
	for (size_t i = 0; i < ARRAY_SIZE(transitions); i++)
		if (transitions[i].from == from && transitions[i].to == to) {
			*found = transitions[i];
			return true;
		}
	return to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
}

PRINTF_LIKE(6, 7)
static void find_fault(struct findings *findings, int bit, const char *field, uint64_t value,
		       uint64_t limit, const char *format, ...)
{
	char name[40];
	char why[WHY_SIZE];
	char entry[256];
	va_list arguments;

	if (!(findings->checked & bit) || findings->invalid & bit)
		return;
	va_start(arguments, format);
	vsnprintf(why, sizeof(why), format, arguments);
	va_end(arguments);
	if (!findings->invalid) {
		memcpy(findings->why, why, sizeof(why));
		findings->field = field;
		findings->value = value;
		findings->limit = limit;
	}
	findings->invalid |= bit;
	name_attributes(bit, name, sizeof(name));
	snprintf(entry, sizeof(entry), "%s (%s %s)", name, field, why);
	text_append(findings->text, sizeof(findings->text), ", ", entry);
}

static void at_most(struct findings *findings, int bit, const char *field, uint32_t value,
		    uint32_t limit)
{
	if (value > limit)
		find_fault(findings, bit, field, value, limit, "is %u, above %u", value, limit);
}

static void check_port(struct findings *findings, int bit, const char *field, uint8_t port,
		       const struct device *device)
{
	if (port != device->port)
		find_fault(findings, bit, field, port, device->port, "is %u, and %s is port %u",
			   port, device->name, device->port);
}

/* If the table cannot be read, the device decides. */
static bool has_gid(const struct device *device, uint32_t index)
{
	struct ibv_gid_entry gid;

	return index < device->limits.gid_count &&
	       device->ops->query_gid(device, index, &gid) != -ENODATA;
}

static void check_vector(struct findings *findings, int bit, const struct ibv_ah_attr *vector,
			 const struct device *device)
{
	static const union ibv_gid no_gid;

	if (!(findings->checked & bit))
		return;
	/* `local` has a LID too, for programs that name no GID. */
	if (device->transport == TRANSPORT_ROCE && !vector->is_global &&
	    (device->verbs || !vector->dlid))
		find_fault(findings, bit, "is_global", 0, 1,
			   "is 0, and RoCE needs a route header with the peer's GID");
	check_port(findings, bit, "port_num", vector->port_num, device);
	at_most(findings, bit, "sl", vector->sl, 15);
	if (device->transport == TRANSPORT_INFINIBAND && !vector->dlid)
		find_fault(findings, bit, "dlid", 0, 0,
			   "is 0, and InfiniBand needs the peer's LID");
	if (!vector->is_global)
		return;
	if (memcmp(&vector->grh.dgid, &no_gid, sizeof(no_gid)) == 0)
		find_fault(findings, bit, "dgid", 0, 0,
			   "is zero, and the route header needs the peer's GID");
	if (!has_gid(device, vector->grh.sgid_index))
		find_fault(findings, bit, "sgid_index", vector->grh.sgid_index, 0,
			   "is %u, where %s has no GID", vector->grh.sgid_index, device->name);
}

int vector_check(const struct ibv_ah_attr *vector, const struct device *device, struct error *error)
{
	struct findings findings = { .checked = IBV_QP_AV };

	check_vector(&findings, IBV_QP_AV, vector, device);
	if (!findings.invalid)
		return 0;
	return error_limit(error, RBK_E_INVALID_ARGUMENT, findings.field, findings.value,
			   findings.limit, "the address cannot be used: %s %s", findings.field,
			   findings.why);
}

bool gid_is_multicast(const union ibv_gid *gid)
{
	union netaddr address;

	netaddr_from_gid(&address, gid, 0);
	return address.any.sa_family == AF_INET ? IN_MULTICAST(ntohl(address.v4.sin_addr.s_addr))
						: gid->raw[0] == 0xff;
}

/* The kernel takes one above the active MTU, and only packets that the link cannot carry fail. */
static void check_mtu(struct findings *findings, enum ibv_mtu mtu, const struct device *device)
{
	struct ibv_port_attr port;

	if (!(findings->checked & IBV_QP_PATH_MTU))
		return;
	if (!mtu_bytes(mtu))
		find_fault(findings, IBV_QP_PATH_MTU, "path_mtu", mtu, IBV_MTU_4096,
			   "is %u, which is not one of IBV_MTU_256 to IBV_MTU_4096", mtu);
	else if (device->ops->query_port(device, &port) == 0 && mtu > port.max_mtu)
		find_fault(findings, IBV_QP_PATH_MTU, "path_mtu", mtu_bytes(mtu),
			   mtu_bytes(port.max_mtu), "is %u bytes, above the port's limit of %u",
			   mtu_bytes(mtu), mtu_bytes(port.max_mtu));
}

static void check_values(struct findings *findings, const struct qp_change *change,
			 const struct device *device)
{
	const struct ibv_qp_attr *attr = change->attr;
	const Rbk__DeviceLimits *limits = &device->limits;
	uint32_t rights = limits->access & (ACCESS_REMOTE | IBV_ACCESS_LOCAL_WRITE);

	for (size_t i = 0; i < ARRAY_SIZE(attribute_names); i++)
		if (change->too_wide & attribute_names[i].bit)
			find_fault(findings, attribute_names[i].bit, "value", 0, 0,
				   "does not fit its field");
	if (attr->cur_qp_state != change->state)
		find_fault(findings, IBV_QP_CUR_STATE, "cur_qp_state", attr->cur_qp_state,
			   change->state, "is %s", qp_state_name(attr->cur_qp_state));
	if (attr->qp_access_flags & ~rights)
		find_fault(findings, IBV_QP_ACCESS_FLAGS, "qp_access_flags", attr->qp_access_flags,
			   rights, "has %s, which a QP on %s cannot have",
			   access_format(attr->qp_access_flags & ~rights).text, device->name);
	at_most(findings, IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index,
		MAX(limits->pkey_count, 1) - 1);
	check_port(findings, IBV_QP_PORT, "port_num", attr->port_num, device);
	check_vector(findings, IBV_QP_AV, &attr->ah_attr, device);
	check_mtu(findings, attr->path_mtu, device);
	at_most(findings, IBV_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, PSN_MASK);
	at_most(findings, IBV_QP_RQ_PSN, "rq_psn", attr->rq_psn, PSN_MASK);
	at_most(findings, IBV_QP_SQ_PSN, "sq_psn", attr->sq_psn, PSN_MASK);
	at_most(findings, IBV_QP_TIMEOUT, "timeout", attr->timeout, 31);
	at_most(findings, IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 31);
	at_most(findings, IBV_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 7);
	at_most(findings, IBV_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry, 7);
	at_most(findings, IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic,
		limits->max_read_depth);
	at_most(findings, IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic,
		limits->max_read_depth);
	at_most(findings, IBV_QP_PATH_MIG_STATE, "path_mig_state", attr->path_mig_state,
		IBV_MIG_ARMED);
	if (device->transport != TRANSPORT_INFINIBAND)
		find_fault(findings, IBV_QP_ALT_PATH, "alt_ah_attr", 0, 0,
			   "is for InfiniBand only");
	check_vector(findings, IBV_QP_ALT_PATH, &attr->alt_ah_attr, device);
	check_port(findings, IBV_QP_ALT_PATH, "alt_port_num", attr->alt_port_num, device);
	at_most(findings, IBV_QP_ALT_PATH, "alt_timeout", attr->alt_timeout, 31);
}

/* siw takes a move to RESET and does nothing: its connection goes on, or it stays failed. */
static bool lacks_state(const struct device *device, enum ibv_qp_state state)
{
	return (state == IBV_QPS_RESET && strcmp(device->driver, "siw") == 0) ||
	       (state == IBV_QPS_SQD && (device->transport == TRANSPORT_IWARP ||
					 strncmp(device->driver, "mlx5", strlen("mlx5")) == 0));
}

static int refuse_transition(const struct device *device, enum ibv_qp_state from,
			     enum ibv_qp_state to, struct error *error)
{
	struct transition unused;
	char allowed[64] = "";

	for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_ERR; state++)
		if (find_transition(from, state, &unused) && !lacks_state(device, state))
			text_append(allowed, sizeof(allowed), ", ", qp_state_name(state));
	return error_limit(
		error, RBK_E_QP_TRANSITION, "qp_state", to, 0,
		"the QP is in state %s, and cannot go to %s%s%s; from there it can go to %s",
		qp_state_name(from), qp_state_name(to), lacks_state(device, to) ? " on " : "",
		lacks_state(device, to) ? device->name : "", allowed);
}

static void add_clause(char *text, size_t size, const char *lead, const char *list)
{
	if (!*list)
		return;
	text_append(text, size, ", and ", lead);
	text_append(text, size, " ", list);
}

static int refuse_attributes(const struct transition *transition,
			     const struct rbk_qp_faults *faults, const struct findings *findings,
			     struct error *error)
{
	char missing[LIST_SIZE];
	char surplus[LIST_SIZE];
	char text[sizeof(error->message)] = "";

	name_attributes(faults->missing, missing, sizeof(missing));
	name_attributes(faults->surplus, surplus, sizeof(surplus));
	add_clause(text, sizeof(text), "is missing", missing);
	add_clause(text, sizeof(text), "has the surplus", surplus);
	add_clause(text, sizeof(text), "has an invalid", findings->text);

	enum rbk_code code = *missing	? RBK_E_QP_ATTR_MISSING
			     : *surplus ? RBK_E_QP_ATTR_SURPLUS
					: RBK_E_QP_ATTR_VALUE;
	bool of_mask = code != RBK_E_QP_ATTR_VALUE;
	return error_limit(error, code, of_mask ? "mask" : findings->field,
			   of_mask ? (uint32_t)(*missing ? faults->missing : faults->surplus)
				   : findings->value,
			   of_mask ? 0 : findings->limit,
			   "the QP is in state %s, and its move from %s to %s %s",
			   qp_state_name(transition->from), qp_state_name(transition->from),
			   qp_state_name(transition->to), text);
}

int qp_change_check(const struct qp_change *change, const struct device *device,
		    struct rbk_qp_faults *faults, struct error *error)
{
	enum ibv_qp_state to = change->mask & IBV_QP_STATE ? change->attr->qp_state : change->state;
	struct findings findings = { 0 };
	struct transition transition;

	*faults = (struct rbk_qp_faults){ .state = change->state };
	faults->bad_transition =
		!find_transition(change->state, to, &transition) || lacks_state(device, to);
	if (faults->bad_transition)
		return refuse_transition(device, change->state, to, error);

	transition.required &= qp_type_attributes(change->type);
	transition.optional &= qp_type_attributes(change->type);
	/* Only RC may change its port, and the kernel takes a new address for such a change. */
	if (change->state == IBV_QPS_SQD && change->type != IBV_QPT_RC)
		transition.optional &= ~(IBV_QP_PORT | IBV_QP_AV);
	faults->missing = transition.required & ~change->mask;
	faults->surplus =
		change->mask & ~(transition.required | transition.optional | IBV_QP_STATE);
	findings.checked = change->mask & ~faults->surplus;
	check_values(&findings, change, device);
	faults->invalid = findings.invalid;
	if (faults->missing || faults->surplus || faults->invalid)
		return refuse_attributes(&transition, faults, &findings, error);
	return 0;
}
