/* Taking over from the daemon that ran before. It all happens before any request is read. */
#pragma once

#include "daemon/region/session-pd.h"
#include "daemon/tenant/object.h"

/*
 * Starts the record, after restoring all that was inherited. What cannot be restored is ended.
 */
void restore_all(void);

/* The rest is for the parts of the restoration. */

/* Returns a reference, or NULL. */
struct domain *restore_domain(const State__Domain *state);

/* Gives a context of version 1 its one PD. */
void restore_only_pd(struct context *context, struct handles *handles, uint32_t handle);
/* The PD of a registration, or the session's PD of another object. NULL if it is gone. */
struct pd *restored_pd(const struct restoring *restoring);
struct session_pd *restored_session_pd(const struct restoring *restoring);
/* Destroys the registrations that could not be restored whole. */
void restore_end_discarded(void);
/* Each restored PD has a reference until this. */
void restore_release_pds(uint64_t last_id);

/* Each returns whether the object is back. */
bool restore_pd(const struct restoring *restoring);
bool restore_session_pd(const struct restoring *restoring);
bool restore_region(const struct restoring *restoring);
bool restore_file(const struct restoring *restoring);
bool restore_share(const struct restoring *restoring);
bool restore_registration(const struct restoring *restoring);
bool restore_hold(const struct restoring *restoring);
bool restore_window(const struct restoring *restoring);
bool restore_mw(const struct restoring *restoring);

/* Makes kept regions of the memfds that have lost their entries. */
void recover_kept_regions(void);
