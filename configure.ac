AC_PREREQ([2.69])
AC_INIT([retryd], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([src/base/str.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

# Whoever sets CFLAGS, such as a distribution, chooses all of them. Otherwise we do, below.
AS_IF([test "${CFLAGS+set}" = set], [choose_flags=no], [choose_flags=yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED
AC_SYS_LARGEFILE

# RETRYD_TRY_FLAGS(VARIABLE, FLAGS): appends them if a program still links with no warning.
AC_DEFUN([RETRYD_TRY_FLAGS],
         [AC_MSG_CHECKING([whether $CC accepts $2])
          saved_flags=$$1
          $1="$saved_flags $2 -Werror"
          AC_LINK_IFELSE([AC_LANG_SOURCE([[int main(void) { return 0; }]])],
                         [AC_MSG_RESULT([yes]); $1="$saved_flags $2"],
                         [AC_MSG_RESULT([no]); $1=$saved_flags])])

# A request crosses many small files, so inlining between them pays. The archiver has to
# understand the compiler's intermediate code too, so the check goes through an archive.
AC_DEFUN([RETRYD_TRY_LTO],
         [AC_MSG_CHECKING([whether link-time optimization works])
          echo 'int answer(void) { return 0; }' >conftest-part.c
          echo 'int answer(void); int main(void) { return answer(); }' >conftest.c
          AS_IF([{ $CC -flto=auto -c conftest-part.c && $AR cr conftest.a conftest-part.o &&
                   $RANLIB conftest.a && $CC -flto=auto $LDFLAGS -o conftest conftest.c conftest.a
                 } >&AS_MESSAGE_LOG_FD 2>&1],
                [AC_MSG_RESULT([yes]); CFLAGS="$CFLAGS -flto=auto"], [AC_MSG_RESULT([no])])
          rm -f conftest*])

AS_IF([test "$choose_flags" = yes],
      [RETRYD_TRY_FLAGS([CFLAGS], [-O3])
       RETRYD_TRY_FLAGS([CFLAGS], [-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2])
       RETRYD_TRY_FLAGS([CFLAGS], [-fstack-protector-strong])
       RETRYD_TRY_FLAGS([CFLAGS], [-fstack-clash-protection])
       RETRYD_TRY_FLAGS([CFLAGS], [-fPIE -fno-plt])
       RETRYD_TRY_FLAGS([LDFLAGS], [[-pie -Wl,-z,relro,-z,now]])
       RETRYD_TRY_LTO])

PKG_CHECK_MODULES([EVENT], [libevent >= 2.1])
PKG_CHECK_MODULES([CARES], [libcares >= 1.16])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 3.0])
PKG_CHECK_MODULES([YAML], [yaml-0.1])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([NGHTTP2], [libnghttp2 >= 1.50])
AC_CHECK_LIB([nghttp2], [nghttp2_option_set_max_continuations], [:],
             [AC_MSG_ERROR([libnghttp2 must be 1.61 or later, or have its security fixes])],
             [$NGHTTP2_LIBS])
PKG_CHECK_MODULES([HIREDIS], [hiredis])
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.37])
AC_CHECK_LIB([evhtp], [evhtp_new], [AC_SUBST([EVHTP_LIBS], [-levhtp])],
             [AC_MSG_ERROR([libevhtp is required])])
PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([make check needs the check library])])
# A unit test compares our HTTP framing with llhttp's, built from the sources in node-llhttp.
AM_CONDITIONAL([HAVE_LLHTTP], [test -f /usr/share/llhttp/llhttp.c])

AC_ARG_WITH([systemd], [AS_HELP_STRING([--without-systemd], [build without libsystemd])])
AS_IF([test "$with_systemd" != no],
      [PKG_CHECK_MODULES([SYSTEMD], [libsystemd],
                         [AC_DEFINE([HAVE_SYSTEMD], [1], [libsystemd is available])],
                         [AS_IF([test "$with_systemd" = yes],
                                [AC_MSG_ERROR([libsystemd was not found])])])])

AC_ARG_WITH([systemdsystemunitdir],
            [AS_HELP_STRING([--with-systemdsystemunitdir=DIR],
                            [where the units go @<:@PREFIX/lib/systemd/system@:>@])],
            [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
