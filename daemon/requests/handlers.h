/* Every request, by its field in the `body` of a Request. The handler of `x` is `x_handler`. */
#pragma once

#include "daemon/tenant/call.h"

/* clang-format off */
#define REQUESTS(X) \
	X(HELLO, hello) \
	X(GOODBYE, goodbye) \
	X(PING, ping) \
	X(CANCEL, cancel) \
	X(OPEN_DEVICE, open_device) \
	X(QUERY_GID, query_gid) \
	X(QUERY_PKEY, query_pkey) \
	X(LIST_DEVICES, list_devices) \
	X(QUERY_DEVICE, query_device) \
	X(QUERY_PORT, query_port) \
	X(QUERY_GIDS, query_gids) \
	X(CREATE_PD, create_pd) \
	X(DESTROY_PD, destroy_pd) \
	X(CREATE_REGION, create_region) \
	X(OPEN_REGION, open_region) \
	X(RELEASE_REGION, release_region) \
	X(DELETE_REGION, delete_region) \
	X(ALIAS_REGION, alias_region) \
	X(GET_REGION_FD, get_region_fd) \
	X(SHARE_REGION, share_region) \
	X(CHECK_DESCRIPTOR, check_descriptor) \
	X(FIND_FILE, find_file) \
	X(MARK_FILE, mark_file) \
	X(CREATE_WINDOW, create_window) \
	X(REVOKE_WINDOW, revoke_window) \
	X(ALLOC_MW, alloc_mw) \
	X(DEALLOC_MW, dealloc_mw) \
	X(REGISTER_MEMORY, register_memory) \
	X(CONFIRM_MEMORY, confirm_memory) \
	X(LEND_PROCESS, lend_process) \
	X(CREATE_CQ, create_cq) \
	X(DESTROY_CQ, destroy_cq) \
	X(RESIZE_CQ, resize_cq) \
	X(CREATE_CHANNEL, create_channel) \
	X(DESTROY_CHANNEL, destroy_channel) \
	X(CREATE_QP, create_qp) \
	X(DESTROY_QP, destroy_qp) \
	X(QUERY_QP, query_qp) \
	X(PAIR_QPS, pair_qps) \
	X(GET_ENDPOINT, get_endpoint) \
	X(CONNECT_ENDPOINT, connect_endpoint) \
	X(MODIFY_QP, modify_qp) \
	X(CHECK_ACCESS, check_access) \
	X(GRANT_KEY, grant_key) \
	X(CREATE_SRQ, create_srq) \
	X(DESTROY_SRQ, destroy_srq) \
	X(ARM_SRQ, arm_srq) \
	X(QUERY_SRQ, query_srq) \
	X(CREATE_AH, create_ah) \
	X(DESTROY_AH, destroy_ah) \
	X(ATTACH_QP, attach_qp) \
	X(DETACH_QP, detach_qp) \
	X(LISTEN, listen) \
	X(DESTROY_LISTENER, destroy_listener) \
	X(CONNECT, connect) \
	X(ACCEPT, accept) \
	X(REJECT, reject) \
	X(DISCONNECT, disconnect) \
	X(FIND_ROUTE, find_route) \
	X(CREATE_CM_ID, create_cm_id) \
	X(CM_COMMAND, cm_command) \
	X(DESTROY_CM_ID, destroy_cm_id) \
	X(GET_STATUS, get_status) \
	X(LIST, list) \
	X(WATCH, watch) \
	X(REVOKE, revoke) \
	X(KICK, kick) \
	X(RELOAD, reload) \
	X(CREATE_DOMAIN, create_domain) \
	X(DESTROY_DOMAIN, destroy_domain)
/* clang-format on */

#define DECLARE_HANDLER(BODY, name) extern const struct handler name##_handler;
REQUESTS(DECLARE_HANDLER)
