nodist_systemdsystemunit_DATA = systemd/rdmabroker.service
dist_systemdsystemunit_DATA = systemd/rdmabroker.socket systemd/rdmabroker-control.socket
nodist_sysusers_DATA = systemd/sysusers.d/rdmabroker.conf
nodist_tmpfiles_DATA = systemd/tmpfiles.d/rdmabroker.conf

EXTRA_DIST += systemd/rdmabroker.service.in systemd/rdmabroker.sysusers systemd/rdmabroker.tmpfiles
CLEANFILES += $(nodist_systemdsystemunit_DATA) $(nodist_sysusers_DATA) $(nodist_tmpfiles_DATA)

systemd/rdmabroker.service: systemd/rdmabroker.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SED) -e 's|[@]sbindir@|$(sbindir)|' -e 's|[@]bindir@|$(bindir)|' \
		$(srcdir)/systemd/rdmabroker.service.in >$@

systemd/sysusers.d/rdmabroker.conf: systemd/rdmabroker.sysusers
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(srcdir)/systemd/rdmabroker.sysusers >$@

systemd/tmpfiles.d/rdmabroker.conf: systemd/rdmabroker.tmpfiles
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(srcdir)/systemd/rdmabroker.tmpfiles >$@
