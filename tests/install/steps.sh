#!/bin/bash
# What scripts/clean-root runs inside a fresh Debian 12. It installs packages: run it nowhere else.
#
# usage: /checks/steps.sh prefix|packages|install|upgrade
set -euo pipefail
[[ $0 == /checks/steps.sh ]]

apt_get() {
    DEBIAN_FRONTEND=noninteractive apt-get -qq --yes --no-install-recommends -o Dpkg::Use-Pty=0 "$@" >/dev/null
}

is_without() {
    local found
    found=$(dpkg-query --show | grep -E "$1") || return 0
    printf 'These packages should not be here:\n%s\n' "$found" >&2
    return 1
}

# It exits 0 after a key that it does not know, so any word from it is a failure.
verify_units() {
    local words
    words=$(systemd-analyze verify "$1"/wanprobe-*.service 2>&1) && [[ -z $words ]] && return
    echo "systemd-analyze verify: $words" >&2
    return 1
}

prefix() {
    apt_get install git man-db systemd ${CCACHE_DIR:+ccache}
    git clone --quiet /srv/wanprobe.git /usr/src/wanprobe
    (cd /usr/src/wanprobe && scripts/build --prefix=/opt/wanprobe && meson install -C build --quiet)
    rm -rf /usr/src/wanprobe /srv/wanprobe.git
    PATH=/opt/wanprobe/bin:$PATH
    verify_units /opt/wanprobe/lib/systemd/system
    /checks/main_job.sh /checks/job
}

packages() {
    cd /usr/src/wanprobe
    apt_get build-dep .
    apt_get install lintian ${CCACHE_DIR:+ccache}
    dpkg-buildpackage --build=full --no-sign >../build.log 2>&1 || { tail -n 60 ../build.log >&2; return 1; }
    lintian --allow-root --fail-on error ../*.changes
}

# Each package brings only what its kind of machine needs.
install() {
    apt_get install /packages/wanprobe-{common,decode}_*.deb
    is_without '^(librte|dpdk|libbpf)'
    apt_get install /packages/wanprobe-agent_*.deb
    is_without '^(librte|dpdk)'
    apt_get install /packages/wanprobe-capture_*.deb curl man-db openssl systemd udev
    verify_units /lib/systemd/system
    [[ $(stat --format '%U %G %a' /var/spool/wanprobe) == 'wanprobe wanprobe 750' ]]
    /checks/main_job.sh /checks/job
}

owners() {
    probe-decode /checks/job/data /checks/job/sockets.jsonl --by user,program,job --top 0 --format csv
}

# An administrator has edited the settings, and keeps them when dpkg asks.
upgrade() {
    apt_get install /released/wanprobe-{common,agent,capture,decode}_*.deb
    cp /checks/job/wanprobe.conf /etc/wanprobe
    /checks/main_job.sh /checks/job
    owners >/checks/before.csv
    apt_get -o Dpkg::Options::=--force-confold install /packages/wanprobe-{common,agent,capture,decode}_*.deb
    [[ $(probe-decode --version) == *" $(dpkg-deb --field /packages/wanprobe-decode_*.deb Version)" ]]
    cmp /checks/job/wanprobe.conf /etc/wanprobe/wanprobe.conf
    owners | diff /checks/before.csv -
    # The new collector opens the old folder, and takes the same traffic again as a copy.
    /checks/main_job.sh /checks/job
    owners | diff /checks/before.csv -
}

apt_get update
"$1"
