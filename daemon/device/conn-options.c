#include "daemon/device/conn-options.h"

#include "proto/wire.h"

#define DEFAULT_READ_DEPTH 16
#define DEFAULT_ACK_TIMEOUT 16	 /* 268 ms */
#define DEFAULT_MIN_RNR_TIMER 12 /* 0.64 ms */
#define RETRIES_MAX 7
/* rxe takes 7 to mean for ever, and would never give up on a peer that has vanished. */
#define DEFAULT_RETRIES 6
#define TIMER_MAX 31
#define MTU_MIN 256
#define MTU_MAX 4096

#define SETTING(field, usual, limit) { #field, &options->field, wire->field, usual, limit }

int conn_options_from_wire(struct conn_options *options, const Rbk__Tuning *wire,
			   const struct device *device, struct error *error)
{
	static const Rbk__Tuning none = RBK__TUNING__INIT;
	int depth = (int)device->limits.max_read_depth;

	if (!wire)
		wire = &none;
	*options = (struct conn_options){ 0 };

	const struct {
		const char *field;
		int *choice;
		int asked;
		int usual;
		int limit;
	} settings[] = {
		SETTING(initiator_depth, MIN(DEFAULT_READ_DEPTH, depth), depth),
		SETTING(responder_depth, MIN(DEFAULT_READ_DEPTH, depth), depth),
		SETTING(retry_count, DEFAULT_RETRIES, RETRIES_MAX),
		SETTING(rnr_retry, RETRIES_MAX, RETRIES_MAX),
		SETTING(ack_timeout, DEFAULT_ACK_TIMEOUT, TIMER_MAX),
		SETTING(min_rnr_timer, DEFAULT_MIN_RNR_TIMER, TIMER_MAX),
		SETTING(traffic_class, OPTION_UNSET, UINT8_MAX),
		SETTING(service_level, OPTION_UNSET, 15),
		SETTING(gid_index, OPTION_UNSET,
			(int)MIN(device->limits.gid_count, DEVICE_GIDS_MAX) - 1),
		SETTING(ip_version, OPTION_UNSET, 6),
		SETTING(mtu, OPTION_UNSET, MTU_MAX),
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		int asked = settings[i].asked;

		if (asked < WIRE_ZERO || asked > settings[i].limit)
			return error_limit(error, RBK_E_DEVICE_LIMIT, settings[i].field,
					   (uint64_t)(int64_t)asked, (uint64_t)settings[i].limit,
					   "%s is %d, and must be from 0 to %d", settings[i].field,
					   asked, settings[i].limit);
		*settings[i].choice = asked ? MAX(asked, 0) : settings[i].usual;
	}
	if (wire->mtu && (options->mtu < MTU_MIN || options->mtu & (options->mtu - 1)))
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "mtu", (uint64_t)options->mtu,
				   MTU_MAX, "mtu is %d; use 256, 512, 1024, 2048 or 4096",
				   options->mtu);
	if (wire->ip_version && options->ip_version != 4 && options->ip_version != 6)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "ip_version",
				 "ip_version is %d; use 4 or 6", options->ip_version);
	return 0;
}

int conn_options_check_for_cm(const struct conn_options *options, struct error *error)
{
	const char *field = options->gid_index != OPTION_UNSET	  ? "gid_index"
			    : options->ip_version != OPTION_UNSET ? "family"
			    : options->mtu != OPTION_UNSET	  ? "mtu"
								  : NULL;

	if (field)
		return error_set(error, RBK_E_INVALID_ARGUMENT, field,
				 "%s follows from the address in a connection by rdma_cm; "
				 "leave it out, or connect by endpoints",
				 field);
	return 0;
}
