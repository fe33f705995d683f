#!/bin/sh
# Puts the AppArmor profile beside this script into force, or takes it away. Every kind of installation runs it.
#   apparmor.sh add|remove
#
# The profile is not simply installed in /etc/apparmor.d, because AppArmor 3 cannot parse it and would then fail at each
# boot. That version does not restrict user namespaces, and so needs no profile.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin

shipped=$(dirname "$0")/apparmor.profile
active=/etc/apparmor.d/sysknife

# An administrator's own profile of that name stays as it is.
if [ -e $active ] && ! grep -q '^# Installed by sysknife' $active; then
    exit 0
fi

# Not so in a container or an image, where the next boot loads what is in the folder.
can_load() {
    aa-enabled --quiet 2>/dev/null && [ -w /sys/kernel/security/apparmor/.replace ]
}

case ${1:-} in
add)
    apparmor_parser --skip-kernel-load --skip-cache --quiet "$shipped" >/dev/null 2>&1 || exit 0
    install -m 644 "$shipped" $active
    if can_load; then
        apparmor_parser --replace --skip-read-cache $active
    fi
    ;;
remove)
    [ -e $active ] || exit 0
    if can_load; then
        # It may never have been loaded.
        apparmor_parser --remove $active 2>/dev/null || true
    fi
    rm $active
    ;;
*)
    echo "usage: $0 add|remove" >&2
    exit 2
    ;;
esac
