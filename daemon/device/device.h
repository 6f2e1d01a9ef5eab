/* The devices that the daemon serves. Each port of an adapter counts as one. */
#pragma once

#include "daemon/base/list.h"
#include "daemon/device/interfaces.h"

#define DEVICE_GIDS_MAX 256 /* an address vector holds an 8-bit index */
#define DEVICE_ADDRESSES_MAX 256
#define HOST_ADDRESS_RANK_MAX 15

struct backend;
struct cm_ops;
struct device;

enum transport {
	TRANSPORT_ROCE = RBK_TRANSPORT_ROCE,
	TRANSPORT_INFINIBAND = RBK_TRANSPORT_INFINIBAND,
	TRANSPORT_IWARP = RBK_TRANSPORT_IWARP,
};

/* Safe on any thread. They return a negative errno; those that fill a list, its length. */
struct device_ops {
	int (*query_port)(const struct device *device, struct ibv_port_attr *port);
	int (*query_gids)(const struct device *device, struct ibv_gid_entry gids[DEVICE_GIDS_MAX]);
	/* These two take an index inside the table. An empty GID entry gives -ENODATA. */
	int (*query_gid)(const struct device *device, uint32_t index, struct ibv_gid_entry *entry);
	int (*query_pkey)(const struct device *device, uint32_t index, uint16_t *pkey);
	/* This host's on the port, or on a VLAN, bond or partition of it. */
	int (*query_addresses)(const struct device *device,
			       struct host_address addresses[DEVICE_ADDRESSES_MAX]);
	/* These two are for a kernel's device. An event about another port gives -ENOMSG. */
	int (*next_event)(struct device *device, enum ibv_event_type *type);
	bool (*is_present)(const struct device *device);
	void (*close)(struct device *device);
};

struct device {
	struct list link;
	char name[RBK_DEVICE_NAME_SIZE];
	char driver[32];
	unsigned int contexts;
	_Atomic bool failed;
	bool retired; /* the configuration no longer lists it */
	struct event *watch;
	/* What clients were last told of its link and its addresses. */
	bool port_is_up;
	uint64_t address_digest;
	uint8_t port;
	uint8_t port_count; /* of its adapter */
	enum transport transport;
	bool reuses_keys;	     /* a new MR gets the very key that was given up last */
	bool ignores_iova;	     /* memory must be mapped at the address that peers use */
	bool invalidation_can_crash; /* the kernel, for a type 2 window that is not bound */
	bool checks_qp_access; /* it is known to refuse what a QP's access flags do not allow */
	bool works_in_threads; /* of the kernel, which need processors too */
	bool moves_mrs;	       /* to another PD, without pinning them again */
	bool widens_mrs;       /* it lets a context's holder add write rights to any MR */
	bool slow_queries;     /* of a QP's state, which take a firmware command */
	Rbk__DeviceLimits limits;
	struct ibv_device_attr attr; /* as the device has them, for what `limits` lacks */
	const struct device_ops *ops;
	const struct cm_ops *cm;
	const struct backend *direct; /* or NULL */
	const struct backend *relay;  /* or NULL */
	/* Whether datapath auto takes the direct path. tenant/datapath.c keeps these. */
	bool direct_works;
	char relay_reason[320];
	uint64_t next_self_test_ms;
	struct self_test *self_test; /* while one runs */
	/* For queries. No client ever holds it, so what comes from it can be trusted. */
	struct ibv_context *verbs; /* NULL on the local device */
	struct engine *engine;	   /* while the relay is in use */
};

extern struct list devices;

/* Opens the named devices, or with no names every usable one, but for those already open. */
int devices_open(const char *const *names, size_t count, struct error *error);
void devices_close(void);
/* It is closed once it has no contexts. */
void device_unlist(struct device *device);
void device_drop_context(struct device *device);
/* Lets go of what librdmacm holds of devices that are being removed, whether served or not. */
void devices_forget_removed(void);

bool device_has_name(const struct device *device, const char *name);
/* An empty name finds the first. */
struct device *device_by_name(const char *name);
int device_find(const char *name, struct device **device, struct error *error);
int device_choose_backend(const struct device *device, enum rbk_datapath datapath,
			  const struct backend **backend, struct error *error);
int device_check_access(const struct device *device, uint32_t access, struct error *error);
int device_query_gid(const struct device *device, uint32_t index, struct ibv_gid_entry *entry,
		     struct error *error);
int device_query_pkey(const struct device *device, uint32_t index, uint16_t *pkey,
		      struct error *error);

/* Explains the negative errno of a device call. `action` is like "create a QP". */
int device_error(struct error *error, const struct device *device, int result, const char *action);
/* Refuses any address but a loopback one on `local`. */
int error_no_network(struct error *error, enum rbk_code code, const union netaddr *address);
const char *device_port_state(const struct device *device);
bool device_is_active(const struct device *device);
/* Its best address, and one of `family` if that is as good. Gives a negative errno. */
int device_best_address(const struct device *device, int family, union netaddr *address);
/* 1 or 0, or a negative errno. */
int device_has_address(const struct device *device, const union netaddr *address);
/* Higher is better as a default: routable, then with a carrier, then of `family`, then IPv4. */
int host_address_rank(const struct host_address *address, int family);
