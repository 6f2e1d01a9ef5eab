check_PROGRAMS += tests/faults/rdmabrokerd-faulty

tests_faults_rdmabrokerd_faulty_SOURCES = $(daemon_rdmabrokerd_SOURCES) tests/faults/faults.c
tests_faults_rdmabrokerd_faulty_CPPFLAGS = $(daemon_rdmabrokerd_CPPFLAGS)
tests_faults_rdmabrokerd_faulty_CFLAGS = $(daemon_rdmabrokerd_CFLAGS)
tests_faults_rdmabrokerd_faulty_LDADD = $(daemon_rdmabrokerd_LDADD)
tests_faults_rdmabrokerd_faulty_LDFLAGS = -Wl,--wrap=devices_open,--wrap=local_end_choose
