nodist_systemdsystemunit_DATA = systemd/rdmabroker.service systemd/rdmabroker-keeper.service \
	systemd/rdmabroker-metrics.service
dist_systemdsystemunit_DATA = systemd/rdmabroker.socket systemd/rdmabroker-control.socket \
	systemd/rdmabroker-keeper.socket systemd/rdmabroker-monitor.socket
nodist_sysusers_DATA = systemd/sysusers.d/rdmabroker.conf
nodist_tmpfiles_DATA = systemd/tmpfiles.d/rdmabroker.conf
dist_doc_DATA = systemd/rdmabroker.conf

EXTRA_DIST += systemd/rdmabroker.service.in systemd/rdmabroker-keeper.service.in \
	systemd/rdmabroker-metrics.service.in systemd/rdmabroker.sysusers systemd/rdmabroker.tmpfiles
CLEANFILES += $(nodist_systemdsystemunit_DATA) $(nodist_sysusers_DATA) $(nodist_tmpfiles_DATA)

make_unit = $(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SED) -e 's|[@]sbindir@|$(sbindir)|' -e 's|[@]bindir@|$(bindir)|' $(srcdir)/$@.in >$@

systemd/rdmabroker.service: systemd/rdmabroker.service.in Makefile
	$(make_unit)
systemd/rdmabroker-keeper.service: systemd/rdmabroker-keeper.service.in Makefile
	$(make_unit)
systemd/rdmabroker-metrics.service: systemd/rdmabroker-metrics.service.in Makefile
	$(make_unit)

systemd/sysusers.d/rdmabroker.conf: systemd/rdmabroker.sysusers
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(srcdir)/systemd/rdmabroker.sysusers >$@

systemd/tmpfiles.d/rdmabroker.conf: systemd/rdmabroker.tmpfiles
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(srcdir)/systemd/rdmabroker.tmpfiles >$@

# The operator's own file is neither overwritten nor removed.
sample_config = $(srcdir)/systemd/rdmabroker.conf
installed_config = $(DESTDIR)$(sysconfdir)/rdmabroker.conf

install-data-local:
	$(MKDIR_P) '$(installed_config).d'
	test -e '$(installed_config)' || test -h '$(installed_config)' || \
		$(INSTALL_DATA) $(sample_config) '$(installed_config)'

uninstall-local:
	if cmp -s $(sample_config) '$(installed_config)'; then rm -f '$(installed_config)'; fi
