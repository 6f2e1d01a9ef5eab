/* What an operator does while the crowd works. */
#include "tests/integration/tenant/created-helpers.h"
#include "tests/soak/soak.h"

#define DOMAIN "job"

static void list_everything(const struct daemon *daemon)
{
	const ProtobufCEnumDescriptor *kinds = &rbk__list__kind__descriptor;
	struct raw *monitor = raw_open(daemon->dir, WIRE_MONITOR_SOCKET);

	for (size_t i = 1; i < kinds->n_values; i++) {
		Rbk__List *list = MESSAGE(List, list, .kind = kinds->values[i].value);

		do
			list->after =
				assert_reply(raw_call(monitor, REQUEST(LIST, list, list)), LISTING)
					->listing->next;
		while (list->after);
	}
	raw_close(monitor);
}

void operate(void *daemon)
{
	create_domain(DOMAIN, "max-qps=2");

	struct rbk_session *session = open_session(.flags = RBK_OPEN_ADMIN, .domain = DOMAIN);
	struct ibv_qp *a, *b;

	make_region(session, BLOCK_BYTES, ACCESS_ALL, .name = "kept", .flags = RBK_REGION_KEEP);
	assert_ok(rbk_qp_pair(session, NULL, &a, &b));
	list_everything(daemon);
	destroy_domain(DOMAIN);
	assert_null(listed_domain(DOMAIN));
}
