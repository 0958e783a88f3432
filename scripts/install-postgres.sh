#!/usr/bin/env bash
# Installs Debian's PostgreSQL server, unless there is one. Tests and benchmarks start their own clusters with it.
set -euo pipefail

if [ -n "${DETOUR_POSTGRES_BIN:-}" ] || command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  exit 0
fi
if ! command -v apt-get >/dev/null; then
  echo "Install a PostgreSQL server, such as conda-forge's, and put its initdb on the PATH." >&2
  exit 1
fi
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }
as_root apt-get update -qq
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql
