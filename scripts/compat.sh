#!/bin/sh
# Runs the tests on each supported server, which it installs from conda-forge.
# Arguments go to `go test` in place of ./..., and SERVERS narrows the list:
#
#   SERVERS=valkey-server=9 scripts/compat.sh -race ./node
#
# Kvrocks takes other settings than Redis, so it gets only the tests that are written for it.
set -eu

cd "$(dirname "$0")/.."
servers=${SERVERS:-redis-server=6.2 redis-server=7 redis-server=8 valkey-server=9 kvrocks=2.14}
if [ $# = 0 ]; then set -- ./...; fi

summary="" status=0
for package in $servers; do
	prefix=$PWD/.tools/$(echo "$package" | tr = -)
	server=$prefix/bin/${package%%=*}
	if [ ! -x "$server" ]; then
		if ! command -v micromamba >/dev/null 2>&1; then
			echo "Installing $package takes micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
			exit 1
		fi
		echo "Installing $package from conda-forge into $prefix" >&2
		micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package"
	fi

	version="${package%%=*} $("$server" --version | sed 's/.* v=\([^ ]*\).*/\1/; s/.* version \([^ ]*\).*/\1/')"
	echo "== $version"
	verdict=ok
	if [ "${package%%=*}" = kvrocks ]; then
		QUORATE_KVROCKS=$server go test -count=1 -tags kvrocks -run Kvrocks ./node || verdict=FAIL status=1
	else
		QUORATE_REDIS_SERVER=$server go test -count=1 "$@" || verdict=FAIL status=1
	fi
	summary="$summary$verdict\t$version\n"
done

printf '\n%b' "$summary"
exit $status
