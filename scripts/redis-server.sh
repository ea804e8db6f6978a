#!/bin/sh
# Prints the path of a Redis server for the tests, installing one if there is none.
set -eu

prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/redis

has() { command -v "$1" >/dev/null 2>&1; }

print_server_and_exit() {
	for server in redis-server valkey-server "$prefix/bin/redis-server"; do
		if command -v "$server"; then exit 0; fi
	done
}

if [ -n "${QUORATE_REDIS_SERVER:-}" ]; then
	command -v "$QUORATE_REDIS_SERVER" && exit 0
	echo "QUORATE_REDIS_SERVER=$QUORATE_REDIS_SERVER is not a program: correct it, or unset it." >&2
	exit 1
fi
print_server_and_exit

# First choice, because it needs no root and starts no system service.
if has micromamba; then
	echo "Installing redis-server from conda-forge into $prefix" >&2
	micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge redis-server >&2 || true
	print_server_and_exit
fi

sudo="sudo "
if [ "$(id -u)" = 0 ]; then sudo=""; fi
if has brew; then
	sudo="" install="brew install redis"
elif has apt-get; then
	install="${sudo}apt-get update && ${sudo}apt-get install -y redis-server"
elif has dnf; then
	install="${sudo}dnf install -y redis"
elif has apk; then
	install="${sudo}apk add redis"
elif has pacman; then
	install="${sudo}pacman -S --noconfirm valkey"
else
	echo "No redis-server. Install Redis or Valkey, then run: make test QUORATE_REDIS_SERVER=/path/to/redis-server" >&2
	exit 1
fi

# Never prompt for a password: the user can run the command instead.
if [ -z "$sudo" ] || sudo -n true 2>/dev/null; then
	echo "Installing a Redis server: $install" >&2
	DEBIAN_FRONTEND=noninteractive sh -c "$install" >&2 || true
	print_server_and_exit
fi
echo "No redis-server. Run: $install" >&2
exit 1
