/* systemd's fd store, which holds fds for the daemon's successor. Each is named KIND-ID. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STORE_STATE "state"
#define STORE_CONTEXT "context"
#define STORE_EVENTS "events"
#define STORE_SESSION "session"
#define STORE_KEPT "kept"
#define STORE_REGION "region"
#define STORE_LINK "link"

void store_start(void);
/* 0 if there is no store. */
uint64_t store_capacity(void);
uint64_t store_used(void);

/* Returns false if there is no store, or no room for that kind. The fd stays the caller's. */
bool store_put(const char *kind, uint64_t id, int fd);
/* `kind` is one of the constants above. If it cannot be done now, it is done later. */
void store_remove(const char *kind, uint64_t id);

/* An fd that the predecessor stored, or -1. It stays in the store until it is removed. */
int store_take(const char *kind, uint64_t id);
/* The same for any one of that kind that nobody has taken. */
int store_take_any(const char *kind, uint64_t *id);
