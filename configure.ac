AC_PREREQ([2.69])
AC_INIT([retryd], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([src/base/str.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_SYS_LARGEFILE

PKG_CHECK_MODULES([EVENT], [libevent >= 2.1])
PKG_CHECK_MODULES([CARES], [libcares >= 1.16])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 3.0])
PKG_CHECK_MODULES([YAML], [yaml-0.1])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([HIREDIS], [hiredis])
AC_CHECK_LIB([evhtp], [evhtp_new], [AC_SUBST([EVHTP_LIBS], [-levhtp])],
             [AC_MSG_ERROR([libevhtp is required])])
PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([make check needs the check library])])

AC_ARG_WITH([systemd], [AS_HELP_STRING([--without-systemd], [build without libsystemd])])
AS_IF([test "$with_systemd" != no],
      [PKG_CHECK_MODULES([SYSTEMD], [libsystemd],
                         [AC_DEFINE([HAVE_SYSTEMD], [1], [libsystemd is available])],
                         [AS_IF([test "$with_systemd" = yes],
                                [AC_MSG_ERROR([libsystemd was not found])])])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
