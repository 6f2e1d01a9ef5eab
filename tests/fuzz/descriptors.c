/* The forms in which programs exchange descriptors, endpoints and rights. Each must round-trip. */
#include <rdmabroker.h>
#include <string.h>

#include "proto/text.h"
#include "tests/fuzz/support/fuzz.h"

#define UNTOUCHED 0xa5

/* A refusal says why, is safe to print, and leaves the output alone. */
static bool succeeded(int result, const void *output, size_t size)
{
	const struct rbk_error *error = rbk_last_error();

	if (result == 0)
		return true;
	require(result == -error->errnum && *error->field);
	require(*error->message && text_is_printable(error->message));
	for (size_t i = 0; i < size; i++)
		require(((const uint8_t *)output)[i] == UNTOUCHED);
	return false;
}

#define READS(function, output, ...)                                                               \
	(memset(output, UNTOUCHED, sizeof(*(output))),                                             \
	 succeeded(function(__VA_ARGS__, output), output, sizeof(*(output))))

static void try_descriptor(const uint8_t *data, size_t size)
{
	uint8_t packed[RBK_DESCRIPTOR_SIZE];
	struct rbk_descriptor descriptor;

	if (!READS(rbk_descriptor_unpack, &descriptor, data, size))
		return;
	require(descriptor.address + descriptor.length >= descriptor.address);
	require(rbk_descriptor_pack(&descriptor, packed) == 0);
	require(memcmp(packed, data, sizeof(packed)) == 0);
}

static void require_text_round_trip(const struct rbk_endpoint *endpoint)
{
	char text[RBK_ENDPOINT_STRING_SIZE];
	struct rbk_endpoint again;

	require(rbk_endpoint_format(endpoint, text) == 0 && !strpbrk(text, " \t\n"));
	if (READS(rbk_endpoint_parse, &again, text))
		require(memcmp(&again.gid, &endpoint->gid, sizeof(again.gid)) == 0 &&
			again.qpn == endpoint->qpn && again.psn == endpoint->psn &&
			again.mtu == endpoint->mtu && again.lid == endpoint->lid &&
			again.initiator_depth == endpoint->initiator_depth &&
			again.responder_depth == endpoint->responder_depth);
	else
		/* Only the packed form has room for values that no QP can have. */
		require((endpoint->qpn | endpoint->psn) >> 24 || endpoint->mtu > 4096);
}

static void try_packed_endpoint(const uint8_t *data, size_t size)
{
	uint8_t packed[RBK_ENDPOINT_SIZE];
	struct rbk_endpoint endpoint;

	if (!READS(rbk_endpoint_unpack, &endpoint, data, size))
		return;
	require(rbk_endpoint_pack(&endpoint, packed) == 0);
	require(memcmp(packed, data, sizeof(packed)) == 0);
	require_text_round_trip(&endpoint);
}

static void try_text_endpoint(const char *text)
{
	uint8_t packed[RBK_ENDPOINT_SIZE];
	struct rbk_endpoint endpoint;

	if (!READS(rbk_endpoint_parse, &endpoint, text))
		return;
	require(!((endpoint.qpn | endpoint.psn) >> 24) && endpoint.mtu <= 4096);
	require_text_round_trip(&endpoint);
	require(rbk_endpoint_pack(&endpoint, packed) == 0);
	require(rbk_endpoint_unpack(packed, sizeof(packed), &endpoint) == 0);
}

static void try_access(const char *text)
{
	char formatted[RBK_ACCESS_STRING_SIZE];
	uint32_t access;
	uint32_t again;

	if (READS(rbk_access_parse, &access, text))
		require(rbk_access_parse(rbk_access_format(access, formatted), &again) == 0 &&
			again == access);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(free_pointer) char *text = strndup((const char *)data, size);

	try_descriptor(data, size);
	try_packed_endpoint(data, size);
	try_text_endpoint(text);
	try_access(text);
	return 0;
}
