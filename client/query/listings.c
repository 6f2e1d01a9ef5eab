/* What each listing shows. */
#include "client/query/listing.h"

static const struct column region_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "name", .type = COLUMN_TEXT },
	{ "domain", .type = COLUMN_TEXT },
	{ "owner", .type = COLUMN_TEXT, .detail = true },
	{ "device", .type = COLUMN_TEXT },
	{ "pd", .type = COLUMN_NUMBER, .detail = true, .when = "pd" },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "addr", "address", .type = COLUMN_HEX64 },
	{ "length", .type = COLUMN_SIZE },
	{ "page_size", .type = COLUMN_SIZE, .detail = true },
	{ "handle", "keys.handle", .type = COLUMN_NUMBER, .detail = true },
	{ "lkey", "keys.lkey", .type = COLUMN_KEY, .detail = true },
	{ "rkey", "keys.rkey", .type = COLUMN_KEY },
	{ "generation", .type = COLUMN_HEX64, .detail = true },
	{ "kept", .type = COLUMN_BOOLEAN },
	{ "durable", .type = COLUMN_BOOLEAN },
	{ "dmabuf", .type = COLUMN_BOOLEAN, .detail = true },
	{ "unclean", .type = COLUMN_BOOLEAN, .detail = true },
	{ "exclusive", .type = COLUMN_BOOLEAN, .detail = true },
	{ "linger_ms", .type = COLUMN_NUMBER, .detail = true, .when = "linger_ms" },
	{ "expires_in_ms", .type = COLUMN_NUMBER, .detail = true, .when = "expires_in_ms" },
	{ "holders", .type = COLUMN_NUMBER },
	{ "access", .type = COLUMN_ACCESS },
	{ "origin", .type = COLUMN_TEXT, .when = "origin" },
	{ 0 },
};

static const struct column share_columns[] = {
	{ "region", .type = COLUMN_NUMBER },	{ "region_name", .type = COLUMN_TEXT },
	{ "owner", .type = COLUMN_TEXT },	{ "domain", .type = COLUMN_TEXT },
	{ "writable", .type = COLUMN_BOOLEAN }, { 0 },
};

static const struct column qp_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "qpn", .type = COLUMN_NUMBER },
	{ "type", .type = COLUMN_QP_TYPE },
	{ "state", .type = COLUMN_QP_STATE },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "datapath", .type = COLUMN_DATAPATH },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "pd", .type = COLUMN_NUMBER, .detail = true },
	{ "local", .type = COLUMN_TEXT, .detail = true },
	{ "peer", .type = COLUMN_TEXT },
	{ "peer_qpn", .type = COLUMN_NUMBER },
	{ "mtu", .type = COLUMN_NUMBER, .detail = true },
	{ "send_depth", "caps.send_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "recv_depth", "caps.recv_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "send_sge", "caps.send_sge", .type = COLUMN_NUMBER, .detail = true },
	{ "recv_sge", "caps.recv_sge", .type = COLUMN_NUMBER, .detail = true },
	{ "max_inline", "caps.max_inline", .type = COLUMN_NUMBER, .detail = true },
	{ "initiator_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "responder_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "gid_index", .type = COLUMN_NUMBER, .detail = true },
	{ "traffic_class", .type = COLUMN_NUMBER, .detail = true },
	{ "service_level", .type = COLUMN_NUMBER, .detail = true },
	{ "ack_timeout", .type = COLUMN_NUMBER, .detail = true },
	{ "retry_count", .type = COLUMN_NUMBER, .detail = true },
	{ "rnr_retry", .type = COLUMN_NUMBER, .detail = true },
	{ "min_rnr_timer", .type = COLUMN_NUMBER, .detail = true },
	{ "srq", .type = COLUMN_NUMBER, .detail = true, .when = "srq" },
	{ "groups", .type = COLUMN_NUMBER, .detail = true },
	{ "access", .type = COLUMN_ACCESS },
	{ "origin", .type = COLUMN_TEXT, .when = "origin" },
	{ 0 },
};

static const struct column srq_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "pd", .type = COLUMN_NUMBER, .detail = true },
	{ "depth", .type = COLUMN_NUMBER },
	{ "sge", .type = COLUMN_NUMBER },
	{ "qps", .type = COLUMN_NUMBER },
	{ "origin", .type = COLUMN_TEXT, .when = "origin", .detail = true },
	{ 0 },
};

static const struct column ah_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "pd", .type = COLUMN_NUMBER, .detail = true },
	{ "peer", .type = COLUMN_TEXT },
	{ "lid", .type = COLUMN_NUMBER, .when = "lid" },
	{ "origin", .type = COLUMN_TEXT, .when = "origin", .detail = true },
	{ 0 },
};

static const struct column device_columns[] = {
	{ "name", .type = COLUMN_TEXT },
	{ "driver", .type = COLUMN_TEXT },
	{ "transport", .type = COLUMN_TEXT },
	{ "port", .type = COLUMN_NUMBER },
	{ "state", .type = COLUMN_TEXT },
	{ "mtu", .type = COLUMN_NUMBER },
	{ "lid", .type = COLUMN_NUMBER, .detail = true },
	{ "datapath", .type = COLUMN_DATAPATH, .when = "datapath" },
	{ "has_direct", .type = COLUMN_BOOLEAN, .detail = true },
	{ "relay_reason", .type = COLUMN_TEXT, .detail = true },
	{ "address", .type = COLUMN_TEXT },
	{ "gids", .type = COLUMN_GIDS },
	{ "access", "limits.access", .type = COLUMN_ACCESS, .detail = true },
	{ "max_queue_depth", "limits.max_queue_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "max_sge", "limits.max_sge", .type = COLUMN_NUMBER, .detail = true },
	{ "max_inline", "limits.max_inline", .type = COLUMN_NUMBER, .detail = true },
	{ "max_cq_entries", "limits.max_cq_entries", .type = COLUMN_NUMBER, .detail = true },
	{ "max_read_depth", "limits.max_read_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "max_region_length", "limits.max_region_length", .type = COLUMN_SIZE, .detail = true },
	{ "max_message_length", "limits.max_message_length", .type = COLUMN_SIZE, .detail = true },
	{ "gid_count", "limits.gid_count", .type = COLUMN_NUMBER, .detail = true },
	{ "pkey_count", "limits.pkey_count", .type = COLUMN_NUMBER, .detail = true },
	{ 0 },
};

static const struct column domain_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "name", .type = COLUMN_TEXT },
	{ "kind", .type = COLUMN_TEXT },
	{ "named", .type = COLUMN_BOOLEAN, .detail = true },
	{ "uid", .type = COLUMN_NUMBER, .unless = "named" },
	{ "sessions", "max-sessions", .type = COLUMN_USAGE },
	{ "regions", "max-regions", .type = COLUMN_USAGE },
	{ "pinned", "max-pinned", .type = COLUMN_USAGE },
	{ "qps", "max-qps", .type = COLUMN_USAGE },
	{ "queue_memory", "max-queue-memory", .type = COLUMN_USAGE },
	{ "dmabuf", "max-dmabuf", .type = COLUMN_USAGE, .detail = true },
	{ "holds", "max-holds", .type = COLUMN_USAGE, .detail = true },
	{ "windows", "max-windows", .type = COLUMN_USAGE, .detail = true },
	{ "pds", "max-pds", .type = COLUMN_USAGE, .detail = true },
	{ "cqs", "max-cqs", .type = COLUMN_USAGE, .detail = true },
	{ "srqs", "max-srqs", .type = COLUMN_USAGE, .detail = true },
	{ "ahs", "max-ahs", .type = COLUMN_USAGE, .detail = true },
	{ "memberships", "max-memberships", .type = COLUMN_USAGE, .detail = true },
	{ "channels", "max-channels", .type = COLUMN_USAGE, .detail = true },
	{ "listeners", "max-listeners", .type = COLUMN_USAGE, .detail = true },
	{ "cm_ids", "max-cm-ids", .type = COLUMN_USAGE, .detail = true },
	{ "fds", "max-fds", .type = COLUMN_USAGE, .detail = true },
	{ "mappings", "max-mappings", .type = COLUMN_USAGE, .detail = true },
	{ "datapath", .type = COLUMN_DATAPATH, .detail = true },
	{ "devices", .type = COLUMN_TEXT, .detail = true },
	{ "listen_ports", .type = COLUMN_TEXT, .detail = true },
	{ "allow_access", .type = COLUMN_ACCESS, .detail = true },
	{ "accept_from", .type = COLUMN_TEXT, .detail = true },
	{ "connect_to", .type = COLUMN_TEXT, .detail = true },
	{ "retired", .type = COLUMN_BOOLEAN, .detail = true },
	{ "users", .type = COLUMN_TEXT, .when = "users", .detail = true },
	{ "groups", .type = COLUMN_TEXT, .when = "groups", .detail = true },
	{ "cgroup", .type = COLUMN_TEXT, .when = "cgroup", .detail = true },
	{ "socket", .type = COLUMN_TEXT, .when = "socket", .detail = true },
	{ 0 },
};

static const struct column client_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "domain", .type = COLUMN_TEXT },
	{ "uid", .type = COLUMN_NUMBER },
	{ "pid", .type = COLUMN_NUMBER },
	{ "command", .type = COLUMN_TEXT },
	{ "unit", .type = COLUMN_TEXT, .detail = true },
	{ "admin", .type = COLUMN_BOOLEAN, .detail = true },
	{ "age", "age_seconds", .type = COLUMN_SECONDS },
	{ "regions", .type = COLUMN_NUMBER },
	{ "qps", .type = COLUMN_NUMBER },
	{ "listeners", .type = COLUMN_NUMBER },
	{ "origin", .type = COLUMN_TEXT, .when = "origin" },
	{ 0 },
};

static const struct column window_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "region", .type = COLUMN_NUMBER },
	{ "region_name", .type = COLUMN_TEXT },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "addr", "address", .type = COLUMN_HEX64, .detail = true },
	{ "pd", .type = COLUMN_NUMBER, .detail = true },
	{ "offset", .type = COLUMN_NUMBER },
	{ "length", .type = COLUMN_SIZE },
	{ "rkey", .type = COLUMN_KEY },
	{ "expires_in_ms", .type = COLUMN_NUMBER, .when = "expires_in_ms" },
	{ "access", .type = COLUMN_ACCESS },
	{ "origin", .type = COLUMN_TEXT, .when = "origin" },
	{ 0 },
};

static const struct column memory_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "addr", "address", .type = COLUMN_HEX64 },
	{ "iova", .type = COLUMN_HEX64, .detail = true },
	{ "pd", .type = COLUMN_NUMBER, .detail = true },
	{ "length", .type = COLUMN_SIZE },
	{ "rkey", .type = COLUMN_KEY },
	{ "access", .type = COLUMN_ACCESS },
	{ "origin", .type = COLUMN_TEXT, .when = "origin" },
	{ 0 },
};

static const struct column hold_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "region", .type = COLUMN_NUMBER },
	{ "region_name", .type = COLUMN_TEXT },
	{ "domain", .type = COLUMN_TEXT, .detail = true },
	{ "device", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER },
	{ "uid", .type = COLUMN_NUMBER },
	{ "pid", .type = COLUMN_NUMBER },
	{ "command", .type = COLUMN_TEXT },
	{ "pd", .type = COLUMN_NUMBER, .when = "pd" },
	{ "rkey", .type = COLUMN_KEY, .when = "pd" },
	{ "alias_addr", "alias_address", .type = COLUMN_HEX64, .detail = true },
	{ "alias_rkey", .type = COLUMN_KEY, .detail = true },
	{ "origin", .type = COLUMN_TEXT, .when = "origin", .detail = true },
	{ 0 },
};

static const struct column pd_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "name", .type = COLUMN_TEXT },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "default", "is_default", .type = COLUMN_BOOLEAN },
	{ "objects", .type = COLUMN_NUMBER },
	{ "handle", .type = COLUMN_NUMBER, .detail = true },
	{ "origin", .type = COLUMN_TEXT, .when = "origin", .detail = true },
	{ 0 },
};

static const struct column listener_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "address", .type = COLUMN_TEXT },
	{ "datagram", .type = COLUMN_BOOLEAN },
	{ "device", .type = COLUMN_TEXT },
	{ "domain", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "command", .type = COLUMN_TEXT },
	{ "waiting", .type = COLUMN_NUMBER },
	{ "backlog", .type = COLUMN_NUMBER },
	{ "arrived", .type = COLUMN_NUMBER },
	{ "turned_away", .type = COLUMN_NUMBER },
	{ "origin", .type = COLUMN_TEXT, .when = "origin" },
	{ 0 },
};

static const struct column cm_id_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "state", .type = COLUMN_TEXT },
	{ "datagram", .type = COLUMN_BOOLEAN, .detail = true },
	{ "device", .type = COLUMN_TEXT },
	{ "domain", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "local", .type = COLUMN_TEXT },
	{ "peer", .type = COLUMN_TEXT },
	{ "qpn", .type = COLUMN_NUMBER, .when = "qpn" },
	{ "peer_qpn", .type = COLUMN_NUMBER, .detail = true, .when = "peer_qpn" },
	{ "groups", .type = COLUMN_NUMBER, .detail = true },
	{ "origin", .type = COLUMN_TEXT, .when = "origin", .detail = true },
	{ 0 },
};

static const struct column channel_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "cqs", .type = COLUMN_NUMBER },
	{ "origin", .type = COLUMN_TEXT, .when = "origin", .detail = true },
	{ 0 },
};

static const struct column error_columns[] = {
	{ "time", "time_us", .type = COLUMN_TIME },
	{ "domain", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "uid", .type = COLUMN_NUMBER },
	{ "pid", .type = COLUMN_NUMBER },
	{ "command", .type = COLUMN_TEXT },
	{ "unit", .type = COLUMN_TEXT, .detail = true },
	{ "operation", .type = COLUMN_TEXT },
	{ "code", .type = COLUMN_TEXT },
	{ "count", .type = COLUMN_NUMBER },
	{ "message", "detail", .type = COLUMN_TEXT },
	{ 0 },
};

static const struct column event_columns[] = {
	{ "time", "time_us", .type = COLUMN_TIME },
	{ "kind", .type = COLUMN_TEXT },
	{ "object", .type = COLUMN_NUMBER, .when = "object" },
	{ "domain", .type = COLUMN_TEXT },
	{ "session", .type = COLUMN_NUMBER, .detail = true, .when = "session" },
	{ "uid", .type = COLUMN_NUMBER, .when = "session" },
	{ "pid", .type = COLUMN_NUMBER, .when = "session" },
	{ "command", .type = COLUMN_TEXT },
	{ "unit", .type = COLUMN_TEXT, .detail = true },
	{ "operation", .type = COLUMN_TEXT },
	{ "code", .type = COLUMN_TEXT },
	{ "missed", .type = COLUMN_NUMBER, .detail = true },
	{ "detail", .type = COLUMN_TEXT },
	{ 0 },
};

const struct listing device_listing = { "devices", RBK__LIST__KIND__UNKNOWN, device_columns };
const struct listing domain_listing = { "domains", RBK__LIST__KIND__DOMAINS, domain_columns };
const struct listing client_listing = { "clients", RBK__LIST__KIND__CLIENTS, client_columns };
const struct listing region_listing = { "regions", RBK__LIST__KIND__REGIONS, region_columns };
const struct listing share_listing = { "shares", RBK__LIST__KIND__SHARES, share_columns };
const struct listing window_listing = { "windows", RBK__LIST__KIND__WINDOWS, window_columns };
const struct listing memory_listing = { "memory", RBK__LIST__KIND__MEMORY, memory_columns };
const struct listing qp_listing = { "qps", RBK__LIST__KIND__QPS, qp_columns };
const struct listing srq_listing = { "srqs", RBK__LIST__KIND__SRQS, srq_columns };
const struct listing ah_listing = { "ahs", RBK__LIST__KIND__AHS, ah_columns };
const struct listing hold_listing = { "holds", RBK__LIST__KIND__HOLDS, hold_columns };
const struct listing pd_listing = { "pds", RBK__LIST__KIND__PDS, pd_columns };
const struct listing listener_listing = { "listeners", RBK__LIST__KIND__LISTENERS,
					  listener_columns };
const struct listing cm_id_listing = { "cm_ids", RBK__LIST__KIND__CM_IDS, cm_id_columns };
const struct listing channel_listing = { "channels", RBK__LIST__KIND__CHANNELS, channel_columns };
const struct listing error_listing = { "errors", RBK__LIST__KIND__ERRORS, error_columns };
const struct listing former_user_listing = { "former_users", RBK__LIST__KIND__FORMER_USERS, NULL };
const struct listing event_listing = { .columns = event_columns }; /* these come unasked */
