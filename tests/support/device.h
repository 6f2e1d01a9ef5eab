/*
 * What the device under test can do. Stock libibverbs is asked, not the daemon, so that a daemon
 * which overlooks a feature fails tests and does not excuse them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "rdmabroker.h"

struct device_traits {
	char driver[32]; /* "rxe", "siw", "mlx5", "local", ... */
	bool is_iwarp;
	bool has_type_2_windows;
	bool takes_dmabufs;
	uint32_t access; /* with _REMOTE_ATOMIC, _MW_BIND and _ON_DEMAND if it has them */
};

const struct device_traits *device_traits(void);

/* Through libibverbs, not the daemon. NEEDS_VERBS. */
struct ibv_context *open_stock_device(void);

bool device_has(uint32_t access);
/* It connects only by rdma_cm, over TCP, and has no immediates and no receiver-not-ready retry. */
bool device_is_iwarp(void);
/* No attribute says so, and rxe in Linux 6.1 does not raise IBV_EVENT_QP_LAST_WQE_REACHED. */
bool device_tells_of_last_wqe(void);
/* For a test about one driver. Any other asks for what it needs. */
bool driver_is(const char *driver);

/* Each ends the test as not applicable unless the device qualifies. */
void require_access(uint32_t access);
void require_type_2_windows(void);
void require_driver(const char *driver);
/* Not every iWARP device holds a peer to a QP's access flags, and none can be asked. */
void require_qp_rights(void);
/* InfiniBand's transport, which RoCE and `local` have too. `feature` is what iWARP lacks. */
void require_ib_transport(const char *feature);
