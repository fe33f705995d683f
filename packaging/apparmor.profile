# Installed by sysknife, and replaced when it is upgraded. Put your own rules into local/sysknife.
#
# From 24.04 on, Ubuntu gives an unprivileged program a usable user namespace only if its profile says so.
# `sysknife run`, `dry-run` and `try` need one. This profile grants that to the copy that only root can replace, and
# restricts nothing.

abi <abi/4.0>,
include <tunables/global>

profile sysknife /usr/bin/sysknife flags=(unconfined) {
  userns,

  include if exists <local/sysknife>
}
