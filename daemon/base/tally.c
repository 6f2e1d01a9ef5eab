#include "daemon/base/tally.h"

#include <string.h>

#include "proto/util.h"

struct tally host_tally;
struct former_user former_users[FORMER_USERS_MAX];

void traffic_add(struct traffic *sum, const struct traffic *part)
{
	for (size_t i = 0; i < TRANSFER_KINDS; i++) {
		traffic_count(&sum->requests[i], part->requests[i]);
		traffic_count(&sum->bytes[i], part->bytes[i]);
	}
	for (size_t i = 0; i < TALLY_STATUSES; i++)
		traffic_count(&sum->failures[i], part->failures[i]);
}

void tally_refusal(struct tally *tally, uint32_t code)
{
	if (code >= TALLY_CODES)
		return;
	host_tally.refusals[code]++;
	if (tally)
		tally->refusals[code]++;
}

void tally_connection_error(struct tally *tally, enum rbk_code code)
{
	/* A client that gives up has had no error. */
	if (code == RBK_OK || code == RBK_E_CANCELLED || code >= TALLY_CODES)
		return;
	host_tally.connection_errors[code]++;
	tally->connection_errors[code]++;
}

void tally_queue_error(struct tally *tally, unsigned int event_type)
{
	if (event_type >= TALLY_STATUSES)
		return;
	host_tally.queue_errors[event_type]++;
	tally->queue_errors[event_type]++;
}

void tally_closed_context(struct tally *tally, const struct traffic *traffic)
{
	traffic_add(&host_tally.traffic, traffic);
	traffic_add(&tally->traffic, traffic);
}

void tally_put_aside(const struct tally *tally, uid_t uid, const char *name)
{
	static const struct tally nothing;
	static uint64_t last_order;
	struct former_user *place = former_users;

	if (memcmp((const char *)tally, (const char *)&nothing, sizeof(nothing)) == 0)
		return;
	for (size_t i = 1; i < FORMER_USERS_MAX; i++)
		if (former_users[i].order < place->order)
			place = &former_users[i];
	place->order = ++last_order;
	place->uid = uid;
	place->tally = *tally;
	copy_string(place->name, sizeof(place->name), name);
}

void tally_take_back(struct tally *tally, uid_t uid)
{
	for (size_t i = 0; i < FORMER_USERS_MAX; i++)
		if (former_users[i].order && former_users[i].uid == uid) {
			*tally = former_users[i].tally;
			former_users[i].order = 0;
		}
}
