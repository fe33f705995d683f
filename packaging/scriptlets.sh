# shellcheck shell=sh
# What the rpm and pacman packages do on a host. The names are pacman's. rpm expands macros here, so no percent signs.

# Returns 0 in a chroot or an image, where there is nothing to tell.
tell_systemd() {
    [ ! -d /run/systemd/system ] || systemctl "$@"
}

create_accounts_and_folders() {
    systemd-sysusers sysknife.conf
    systemd-tmpfiles --create sysknife.conf
}

# The daemon works without the profile, and `sysknife doctor` says if it is missed.
apparmor_profile() {
    sh /usr/lib/sysknife/apparmor.sh "$1" || true
}

# pacman ignores the result, but stops earlier: that installation's polkit policy is a conflicting file.
pre_install() {
    [ -e /usr/local/lib/systemd/system/sysknifed.service ] || return 0
    echo "error: sysknife is installed in /usr/local, and systemd would go on running that copy" >&2
    echo "hint: sudo /usr/local/bin/sysknife uninstall, which keeps the log, the key and the configuration" >&2
    return 1
}

post_install() {
    create_accounts_and_folders
    apparmor_profile add
    systemctl enable --quiet sysknifed.socket sysknifed.service
    tell_systemd daemon-reload
    tell_systemd start sysknifed.socket
    echo "next: sudo usermod -aG sysknife,systemd-journal ${SUDO_USER:-USER}, log in again, and run \`sysknife setup\`"
}

# A worker is a unit of its own, and carries on.
post_upgrade() {
    create_accounts_and_folders
    apparmor_profile add
    tell_systemd daemon-reload
    tell_systemd try-restart sysknifed.service sysknife-forward.service
}

pre_remove() {
    apparmor_profile remove
    tell_systemd stop sysknife-ship.timer sysknife-forward.service sysknifed.socket sysknifed.service
    systemctl disable --quiet sysknife-ship.timer sysknife-forward.service sysknifed.socket sysknifed.service
}

post_remove() {
    tell_systemd daemon-reload
    echo "sysknife's log and its key stay in /var/lib/sysknife."
    echo "A client that still has the hook \`sysknife hook\` in its settings may now deny every call: delete it there."
}
