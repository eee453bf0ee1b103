# shellcheck shell=bash
# What the scripts share: installing packages and building a variant of the programs.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # the scripts use it
python=/usr/bin/python3 # Debian's, which sees the python3-* packages
export PYTHONDONTWRITEBYTECODE=1

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo "$@"
    fi
}

# packages_for PURPOSE...
packages_for() {
    local purpose
    for purpose; do
        sed -n "s/^$purpose  *//p" "$root/scripts/packages.txt"
    done | tr ' ' '\n' | sort -u
}

is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

systemd_runs() {
    [[ -d /run/systemd/system ]]
}

# for_servers VERB...: applies a systemctl verb to the caller's $servers.
for_servers() {
    if ((${#servers[@]} > 0)) && command -v systemctl >/dev/null; then
        as_root systemctl --quiet "$@" "${servers[@]}" || say "could not $1 ${servers[*]}"
    fi
}

# Debian starts and enables a server as it installs it, but the tests run their own copies on
# free ports. So a server that we bring in is masked while it installs, and left disabled.
# The mask needs a running systemd: elsewhere it would create /run/systemd/system, which makes
# systemctl and every package script believe that one runs.
apt_install() {
    local package servers=() status=0
    for package; do
        case $package in
        haproxy | prometheus | redis-server | redis-sentinel) servers+=("$package.service") ;;
        nghttp2-proxy) servers+=(nghttpx.service) ;;
        nginx-light) is_installed nginx-common || servers+=(nginx.service) ;;
        esac
    done
    ((${#servers[@]} == 0)) || say "keeping ${servers[*]} off; dpkg may say that they are masked"
    ! systemd_runs || for_servers mask --runtime
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" || status=$?
    ! systemd_runs || for_servers unmask --runtime
    for_servers disable
    return "$status"
}

# require PURPOSE...: installs what scripts/packages.txt lists for them and the system lacks.
require() {
    local package missing=()
    if ! command -v apt-get >/dev/null; then
        say "this is not Debian; install your system's equivalents of: $(packages_for "$@" | xargs)"
        return
    fi
    for package in $(packages_for "$@"); do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    say "installing ${missing[*]}"
    ((EUID == 0)) || command -v sudo >/dev/null || die "there is no sudo; install them as root"
    as_root apt-get update -qq >&2 || say "apt-get update failed; using the lists at hand"
    apt_install "${missing[@]}" </dev/null >&2
}

# configure VARIANT: prepares build/VARIANT, and exports its path as RETRYD_BUILD.
configure() {
    local flags=()
    case $1 in
    release) ;;
    asan) flags=(CFLAGS="-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all") ;;
    tsan) flags=(CFLAGS="-O1 -g -fsanitize=thread") ;;
    coverage) flags=(CFLAGS="-O0 -g --coverage -fprofile-update=atomic") ;;
    fuzz)
        flags=(CC=clang
            CFLAGS="-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all")
        ;;
    *) die "unknown build '$1': choose release, asan, tsan, coverage or fuzz" ;;
    esac
    export RETRYD_BUILD=$root/build/$1
    [[ -f $root/configure ]] || (cd "$root" && autoreconf --install) >&2
    if [[ ! -f $RETRYD_BUILD/Makefile ]]; then
        say "configuring build/$1"
        mkdir -p "$RETRYD_BUILD"
        (cd "$RETRYD_BUILD" && ../../configure --quiet "${flags[@]}") >&2
    fi
}

# build TARGET...: runs make in the variant that was last configured.
build() {
    make --silent --no-print-directory -C "$RETRYD_BUILD" -j "$(nproc)" "$@"
}

version() {
    sed -n 's/^VERSION = //p' "$RETRYD_BUILD/Makefile"
}
