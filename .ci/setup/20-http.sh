# shellcheck shell=bash
# A real proxy and a real browser, for the keep-alive tests. They start their own, on loopback.
apt_install nginx-light chromium
# The commands in the manual call these.
apt_install curl openssl
export PATH="$PATH:/usr/sbin"
