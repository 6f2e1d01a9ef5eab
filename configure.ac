AC_PREREQ([2.69])
AC_INIT([rdmabroker], [0.1.0])
AC_CONFIG_SRCDIR([proto/rdmabroker.proto])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects no-dist-gzip dist-xz tar-pax -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([disable-static])

PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3])
PKG_CHECK_MODULES([VERBS], [libibverbs >= 1.11 librdmacm >= 1.3])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1])
PKG_CHECK_MODULES([HTTP], [libevent_extra >= 2.1 libevent_core])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 246])
PKG_CHECK_MODULES([JSON], [json-c])
PKG_CHECK_MODULES([SMARTCOLS], [smartcols])
PKG_CHECK_MODULES([CURSES], [ncursesw])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing; install uthash-dev])])
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing; install protobuf-c-compiler])])
AC_CHECK_PROGS([SCDOC], [scdoc])
AS_IF([test -z "$SCDOC"], [AC_MSG_ERROR([scdoc is missing; install scdoc])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

# Only a baseline of the benchmarks uses UCX.
PKG_CHECK_MODULES([UCX], [ucx], [have_ucx=yes], [have_ucx=no])
AM_CONDITIONAL([HAVE_UCX], [test "$have_ucx" = yes])

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat warnings in the product's source as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

# RBK_INSTALL_DIR(VARIABLE, WHAT, DEFAULT). The defaults are searched under /usr and /usr/local.
AC_DEFUN([RBK_INSTALL_DIR], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR], [where to install $2 (PREFIX/$3)])],
    [], [with_$1=yes])
  AS_CASE([$with_$1], [yes], [with_$1='${prefix}/$3'], [no], [with_$1=])
  AC_SUBST([$1], [$with_$1])])
RBK_INSTALL_DIR([systemdsystemunitdir], [the systemd units], [lib/systemd/system])
RBK_INSTALL_DIR([sysusersdir], [the sysusers.d file], [lib/sysusers.d])
RBK_INSTALL_DIR([tmpfilesdir], [the tmpfiles.d file], [lib/tmpfiles.d])
RBK_INSTALL_DIR([bashcompletiondir], [the bash completion], [share/bash-completion/completions])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
