/* The packed and the text form of an endpoint. */
#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <string.h>

#include "lib/core/api.h"
#include "proto/text.h"

#define MAGIC 0x52424531 /* "RBE1" */
#define MAX_24_BITS 0xffffff
#define MTU_MAX 4096
#define TEXT_MAX 1024
#define SPACE " \t\r\n"
#define BOM "\xef\xbb\xbf"

/* Big-endian throughout. */
struct packed_endpoint {
	uint32_t magic;
	uint32_t qpn;
	uint32_t psn;
	uint32_t mtu;
	uint16_t lid;
	uint8_t initiator_depth;
	uint8_t responder_depth;
	uint32_t zero;
	uint8_t gid[16];
};

_Static_assert(sizeof(struct packed_endpoint) == RBK_ENDPOINT_SIZE, "it has no padding");

int rbk_endpoint_pack(const struct rbk_endpoint *endpoint, uint8_t packed[RBK_ENDPOINT_SIZE])
{
	struct error error;

	if (api_check_endpoint(endpoint, "endpoint", &error) < 0 ||
	    api_require(packed, "packed", &error) < 0)
		return api_fail(__func__, &error);

	struct packed_endpoint wire = {
		.magic = htobe32(MAGIC),
		.qpn = htobe32(endpoint->qpn),
		.psn = htobe32(endpoint->psn),
		.mtu = htobe32(endpoint->mtu),
		.lid = htobe16(endpoint->lid),
		.initiator_depth = endpoint->initiator_depth,
		.responder_depth = endpoint->responder_depth,
	};
	memcpy(wire.gid, endpoint->gid.raw, sizeof(wire.gid));
	memcpy(packed, &wire, sizeof(wire));
	return 0;
}

static int unpack(const void *packed, size_t length, struct rbk_endpoint *endpoint,
		  struct error *error)
{
	struct packed_endpoint wire;

	if (!packed || !endpoint)
		return api_null(packed ? "endpoint" : "packed", error);
	if (length < sizeof(wire))
		return error_limit(error, RBK_E_BAD_ENDPOINT, "length", length, sizeof(wire),
				   "an endpoint is %zu bytes long, and there are only %zu",
				   sizeof(wire), length);
	memcpy(&wire, packed, sizeof(wire));
	if (be32toh(wire.magic) != MAGIC)
		return error_set(error, RBK_E_BAD_ENDPOINT, "packed",
				 "the bytes do not begin with \"RBE1\"");
	if (wire.zero)
		return error_set(error, RBK_E_BAD_ENDPOINT, "packed",
				 "the endpoint's reserved field is not zero");
	*endpoint = (struct rbk_endpoint){
		.qpn = be32toh(wire.qpn),
		.psn = be32toh(wire.psn),
		.mtu = be32toh(wire.mtu),
		.lid = be16toh(wire.lid),
		.initiator_depth = wire.initiator_depth,
		.responder_depth = wire.responder_depth,
	};
	memcpy(endpoint->gid.raw, wire.gid, sizeof(wire.gid));
	return 0;
}

int rbk_endpoint_unpack(const void *packed, size_t length, struct rbk_endpoint *endpoint)
{
	struct error error;

	return api_result(__func__, unpack(packed, length, endpoint, &error), &error);
}

int rbk_endpoint_format(const struct rbk_endpoint *endpoint, char text[RBK_ENDPOINT_STRING_SIZE])
{
	char gid[INET6_ADDRSTRLEN];
	struct error error;

	if (api_check_endpoint(endpoint, "endpoint", &error) < 0 ||
	    api_require(text, "text", &error) < 0)
		return api_fail(__func__, &error);
	inet_ntop(AF_INET6, endpoint->gid.raw, gid, sizeof(gid));
	snprintf(text, RBK_ENDPOINT_STRING_SIZE,
		 "gid=%s,lid=%u,qpn=%u,psn=%u,mtu=%u,initiator=%u,responder=%u", gid, endpoint->lid,
		 endpoint->qpn, endpoint->psn, endpoint->mtu, endpoint->initiator_depth,
		 endpoint->responder_depth);
	return 0;
}

enum key {
	KEY_GID,
	KEY_LID,
	KEY_QPN,
	KEY_PSN,
	KEY_MTU,
	KEY_INITIATOR,
	KEY_RESPONDER,
	KEYS
};

static const struct {
	const char *name;
	uint32_t limit;
} keys[KEYS] = {
	[KEY_GID] = { "gid", 0 },
	[KEY_LID] = { "lid", UINT16_MAX },
	[KEY_QPN] = { "qpn", MAX_24_BITS },
	[KEY_PSN] = { "psn", MAX_24_BITS },
	[KEY_MTU] = { "mtu", MTU_MAX },
	[KEY_INITIATOR] = { "initiator", UINT8_MAX },
	[KEY_RESPONDER] = { "responder", UINT8_MAX },
};

struct fields {
	union ibv_gid gid;
	uint32_t numbers[KEYS];
	bool seen[KEYS];
};

static int refuse_word(const char *field, const char *word, const char *fault, struct error *error)
{
	char escaped[96];

	return error_set(error, RBK_E_BAD_ENDPOINT, field, "\"%s\" in the endpoint's %s %s",
			 text_escape(escaped, sizeof(escaped), word), field, fault);
}

static int read_gid(const char *word, union ibv_gid *gid, struct error *error)
{
	if (inet_pton(AF_INET6, word, gid->raw) == 1)
		return 0;
	*gid = (union ibv_gid){ .raw = { [10] = 0xff, [11] = 0xff } };
	if (inet_pton(AF_INET, word, &gid->raw[12]) == 1)
		return 0;
	return refuse_word("gid", word, "is not an IP address", error);
}

static int read_number(const char *word, size_t key, uint32_t *number, struct error *error)
{
	char *end;
	uint64_t value = strtoull(word, &end, strncasecmp(word, "0x", 2) == 0 ? 16 : 10);

	if (!isdigit((unsigned char)*word) || *end)
		return refuse_word(keys[key].name, word, "is not a number", error);
	if (value > keys[key].limit)
		return error_limit(error, RBK_E_BAD_ENDPOINT, keys[key].name, value,
				   keys[key].limit,
				   "the endpoint's %s, %.40s, is too large: the limit is %u",
				   keys[key].name, word, keys[key].limit);
	*number = (uint32_t)value;
	return 0;
}

static int read_field(const char *name, const char *word, struct fields *fields,
		      struct error *error)
{
	size_t key = 0;

	while (key < KEYS && strcasecmp(name, keys[key].name) != 0)
		key++;
	/* It is from a later release. A misspelt name is still caught, as a missing field. */
	if (key == KEYS)
		return 0;
	if (fields->seen[key])
		return error_set(error, RBK_E_BAD_ENDPOINT, keys[key].name,
				 "the endpoint gives its %s twice", keys[key].name);
	fields->seen[key] = true;
	return key == KEY_GID ? read_gid(word, &fields->gid, error)
			      : read_number(word, key, &fields->numbers[key], error);
}

/* Cuts `text` into its fields, which commas or spaces keep apart. */
static int read_fields(char *text, struct fields *fields, struct error *error)
{
	while (*(text += strspn(text, SPACE ","))) {
		char *name = text;
		char *name_end = name + strcspn(name, SPACE ",=");
		char *word = name_end + strspn(name_end, SPACE);
		bool has_value = *word == '=';

		*name_end = '\0';
		if (!has_value)
			return refuse_word("text", name, "is not of the form name=value", error);
		word += 1 + strspn(word + 1, SPACE);
		text = word + strcspn(word, SPACE ",");
		if (*text)
			*text++ = '\0';
		if (read_field(name, word, fields, error) < 0)
			return error_result(error);
	}
	return 0;
}

static int check_complete(const struct fields *fields, struct error *error)
{
	const char *first = NULL;
	char missing[64] = "";

	for (size_t key = 0; key < KEYS; key++) {
		if (fields->seen[key])
			continue;
		first = first ? first : keys[key].name;
		text_append(missing, sizeof(missing), ", ", keys[key].name);
	}
	return first ? error_set(error, RBK_E_BAD_ENDPOINT, first, "the endpoint lacks %s", missing)
		     : 0;
}

static int parse(const char *text, struct rbk_endpoint *endpoint, struct error *error)
{
	struct fields fields = { 0 };
	char copy[TEXT_MAX + 1];

	if (!text || !endpoint)
		return api_null(text ? "endpoint" : "text", error);
	if (strlen(text) > TEXT_MAX)
		return error_limit(error, RBK_E_BAD_ENDPOINT, "text", strlen(text), TEXT_MAX,
				   "the text is longer than the %d bytes that an endpoint may have",
				   TEXT_MAX);
	copy_string(copy, sizeof(copy),
		    strncmp(text, BOM, strlen(BOM)) ? text : text + strlen(BOM));
	if (read_fields(copy, &fields, error) < 0 || check_complete(&fields, error) < 0)
		return error_result(error);
	*endpoint = (struct rbk_endpoint){
		.gid = fields.gid,
		.qpn = fields.numbers[KEY_QPN],
		.psn = fields.numbers[KEY_PSN],
		.mtu = fields.numbers[KEY_MTU],
		.lid = (uint16_t)fields.numbers[KEY_LID],
		.initiator_depth = (uint8_t)fields.numbers[KEY_INITIATOR],
		.responder_depth = (uint8_t)fields.numbers[KEY_RESPONDER],
	};
	return 0;
}

int rbk_endpoint_parse(const char *text, struct rbk_endpoint *endpoint)
{
	struct error error;

	return api_result(__func__, parse(text, endpoint, &error), &error);
}
