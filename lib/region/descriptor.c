/* A region descriptor's packed form, and asking whether one still holds. */
#include <endian.h>
#include <string.h>

#include "lib/core/wait.h"

#define MAGIC 0x52424b31 /* "RBK1" */

/* Big-endian throughout. */
struct packed_descriptor {
	uint32_t magic;
	uint32_t access;
	uint64_t address;
	uint64_t length;
	uint32_t rkey;
	uint32_t zero;
	uint64_t generation;
};

_Static_assert(sizeof(struct packed_descriptor) == RBK_DESCRIPTOR_SIZE, "it has no padding");

int rbk_descriptor_pack(const struct rbk_descriptor *descriptor,
			uint8_t packed[RBK_DESCRIPTOR_SIZE])
{
	struct error error;

	if (api_require(descriptor, "descriptor", &error) < 0 ||
	    api_require(packed, "packed", &error) < 0)
		return api_fail(__func__, &error);

	struct packed_descriptor wire = {
		.magic = htobe32(MAGIC),
		.access = htobe32(descriptor->access),
		.address = htobe64(descriptor->address),
		.length = htobe64(descriptor->length),
		.rkey = htobe32(descriptor->rkey),
		.generation = htobe64(descriptor->generation),
	};
	memcpy(packed, &wire, sizeof(wire));
	return 0;
}

static int unpack(const void *packed, size_t length, struct rbk_descriptor *descriptor,
		  struct error *error)
{
	struct packed_descriptor wire;

	if (!packed || !descriptor)
		return api_null(packed ? "descriptor" : "packed", error);
	if (length < sizeof(wire))
		return error_limit(error, RBK_E_BAD_DESCRIPTOR, "length", length, sizeof(wire),
				   "a descriptor is %zu bytes long, and there are only %zu",
				   sizeof(wire), length);
	memcpy(&wire, packed, sizeof(wire));
	if (be32toh(wire.magic) != MAGIC)
		return error_set(error, RBK_E_BAD_DESCRIPTOR, "packed",
				 "the bytes do not begin with \"RBK1\"");
	if (wire.zero)
		return error_set(error, RBK_E_BAD_DESCRIPTOR, "packed",
				 "the descriptor's reserved field is not zero");
	if (be64toh(wire.length) > UINT64_MAX - be64toh(wire.address))
		return error_set(error, RBK_E_BAD_DESCRIPTOR, "packed",
				 "the descriptor's range runs past the end of the address space");
	*descriptor = (struct rbk_descriptor){
		.address = be64toh(wire.address),
		.length = be64toh(wire.length),
		.generation = be64toh(wire.generation),
		.access = be32toh(wire.access),
		.rkey = be32toh(wire.rkey),
	};
	return 0;
}

int rbk_descriptor_unpack(const void *packed, size_t length, struct rbk_descriptor *descriptor)
{
	struct error error;

	return api_result(__func__, unpack(packed, length, descriptor, &error), &error);
}

int rbk_descriptor_check(struct rbk_session *session, const struct rbk_descriptor *descriptor)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__CheckDescriptor wire = RBK__CHECK_DESCRIPTOR__INIT;

	if (!entered || api_require(descriptor, "descriptor", &error) < 0)
		return api_fail(__func__, &error);
	wire.address = descriptor->address;
	wire.length = descriptor->length;
	wire.rkey = descriptor->rkey;
	wire.generation = descriptor->generation;
	if (call_run(CALL(session, DONE), REQUEST(CHECK_DESCRIPTOR, check_descriptor, &wire),
		     &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}
