# shellcheck shell=bash
# The tests of resumable runs each start a Redis server of their own, on a free loopback port.
command -v redis-server >/dev/null || apt_install redis-server
