#include "daemon/queue/dialer.h"

#include <string.h>

static struct dialer *dialers;

static void make_key(struct dialer_key *key, const struct cm_link *link, const union netaddr *from,
		     const union netaddr *to, const struct cm_offer *offer)
{
	memset(key, 0, sizeof(*key));
	key->ops = link->ops;
	key->from = netaddr_to_ipv6(from);
	key->to = netaddr_to_ipv6(to);
	key->from_port = netaddr_port(from);
	key->to_port = netaddr_port(to);
	key->qpn = link->device->transport == TRANSPORT_IWARP ? 0 : offer->qpn;
	key->gid = link->source_gid;
	key->lid = link->source_lid;
	memcpy(key->data, offer->data.bytes, MIN(offer->data.length, sizeof(key->data)));
}

int dialer_list(struct dialer *dialer, const struct session *session, const struct cm_link *link,
		const struct cm_offer *offer)
{
	dialer_unlist(dialer);
	make_key(&dialer->key, link, &link->local, &link->peer, offer);
	dialer->state = link->device->transport == TRANSPORT_IWARP ? DIALER_SENDING : DIALER_SENT;
	dialer->domain = session->domain;
	dialer->session = session->id;
	dialer->netns = session->identity.netns;
	HASH_ADD(hh, dialers, key, sizeof(dialer->key), dialer);
	return hash_added(dialer) ? 0 : -ENOMEM;
}

void dialer_unlist(struct dialer *dialer)
{
	if (hash_added(dialer))
		HASH_DEL(dialers, dialer);
	dialer->hh.tbl = NULL;
}

struct dialer *dialer_find(const struct cm_link *request, const struct cm_offer *offer)
{
	struct dialer_key key;
	struct dialer *dialer;

	make_key(&key, request, &request->peer, &request->local, offer);
	HASH_FIND(hh, dialers, &key, sizeof(key), dialer);
	return dialer;
}
