#include "daemon/queue/sent-request.h"

#include <string.h>

static struct sent_request *sent_requests;

static void make_key(struct sent_request_key *key, const struct cm_id *id,
		     const union netaddr *from, const union netaddr *to,
		     const struct cm_param *param)
{
	memset(key, 0, sizeof(*key));
	key->ops = id->ops;
	key->from = netaddr_to_ipv6(from);
	key->to = netaddr_to_ipv6(to);
	key->from_port = netaddr_port(from);
	key->to_port = netaddr_port(to);
	key->qpn = id->device->transport == TRANSPORT_IWARP || cm_is_datagram(id) ? 0 : param->qpn;
	key->gid = id->source_gid;
	key->lid = id->source_lid;
	key->is_datagram = cm_is_datagram(id);
	memcpy(key->data, param->data.bytes, MIN(param->data.length, sizeof(key->data)));
}

int sent_request_add(struct sent_request *sent, const struct cm_id *id,
		     const struct cm_param *param)
{
	sent_request_remove(sent);
	make_key(&sent->key, id, &id->local, &id->peer, param);
	sent->has_arrived = false;
	HASH_ADD(hh, sent_requests, key, sizeof(sent->key), sent);
	return hash_added(sent) ? 0 : -ENOMEM;
}

void sent_request_remove(struct sent_request *sent)
{
	if (hash_added(sent))
		HASH_DEL(sent_requests, sent);
	sent->hh.tbl = NULL;
}

struct sent_request *sent_request_find(const struct cm_id *id, const struct cm_param *param)
{
	struct sent_request_key key;
	struct sent_request *sent;

	make_key(&key, id, &id->peer, &id->local, param);
	HASH_FIND(hh, sent_requests, &key, sizeof(key), sent);
	return sent;
}
