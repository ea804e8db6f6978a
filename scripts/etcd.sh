#!/bin/sh
# Prints the path of an etcd server for the benchmarks, installing one if there is none.
# Where it cannot, it says so and prints nothing: the benchmarks then leave etcd out.
set -eu

prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/etcd

print_server_and_exit() {
	for server in etcd "$prefix/bin/etcd"; do
		if command -v "$server"; then exit 0; fi
	done
}

if [ -n "${QUORATE_ETCD:-}" ]; then
	command -v "$QUORATE_ETCD" && exit 0
	echo "QUORATE_ETCD=$QUORATE_ETCD is not a program: correct it, or unset it." >&2
	exit 1
fi
print_server_and_exit

if command -v micromamba >/dev/null 2>&1; then
	echo "Installing etcd from conda-forge into $prefix" >&2
	micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge etcd >&2 || true
	print_server_and_exit
fi
echo "No etcd, so it will not be measured. Install etcd or micromamba, or set QUORATE_ETCD=/path/to/etcd" >&2
