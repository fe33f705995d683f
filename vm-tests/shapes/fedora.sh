# shellcheck shell=bash
# Arranges Debian's packages as a current Fedora server has them.

apt-get -qq install --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    passwd mount openssh-client dnf5 rpm createrepo-c gnupg firewalld network-manager chrony
rm /etc/os-release
printf '%s\n' 'PRETTY_NAME="Shaped like Fedora"' ID=fedora VERSION_ID=43 >/etc/os-release

ln -s dnf5 /usr/bin/dnf
# Fedora does not install this plug-in by default.
rm /etc/dnf/libdnf5-plugins/local.conf
echo 43 >/etc/dnf/vars/releasever
rpm --initdb

# The repository `fedora`. Each of its packages has Debian's build of the same program installed.
mkdir -p /etc/yum.repos.d /srv/fedora
for names in nginx hello fail2ban python3-systemd podman certbot logrotate nano postgresql-server:postgresql cronie:cron; do
    printf '%s\n' "Name: ${names%:*}" 'Version: 1' 'Release: 1' "Summary: ${names%:*}" 'License: MIT' 'BuildArch: noarch' \
        %description %files '%post -p /usr/bin/bash' "apt-get -qq install --no-install-recommends ${names#*:}" \
        '%postun -p /usr/bin/bash' "apt-get -qq purge --autoremove ${names#*:}" >/tmp/spec
    rpmbuild --quiet -bb --define '_topdir /tmp/build' --define '_rpmdir /srv/fedora' /tmp/spec
done
# A package's scripts need a shell, which only dpkg knows of here.
printf '%s\n' 'Name: bash' 'Version: 1' 'Release: 1' 'Summary: bash' 'License: MIT' 'BuildArch: noarch' \
    'Provides: /usr/bin/bash /bin/sh' %description %files >/tmp/spec
rpmbuild --quiet -bb --define '_topdir /tmp/build' /tmp/spec
rpm --install --nosignature /tmp/build/RPMS/noarch/bash-*
rm -r /tmp/build /tmp/spec
createrepo_c -q /srv/fedora
printf '[fedora]\nname=Fedora\nbaseurl=file:///srv/fedora\ngpgcheck=0\n' >/etc/yum.repos.d/fedora.repo
dnf -q makecache

units=/usr/lib/systemd/system
rename_unit() {
    systemctl --quiet disable "$1.service"
    sed /^Alias=/d "$units/$1.service" >"$units/$2.service"
    rm -f "$units/$1.service" "$units/$1.socket" "/etc/init.d/$1"
    systemctl --quiet enable "$2.service"
}
rename_unit ssh sshd
rename_unit chrony chronyd
echo chronyd.service >/usr/lib/systemd/ntp-units.d/50-chrony.list
# Debian's fail2ban looks for the unit by Debian's name.
install -D -m 644 /dev/stdin /etc/fail2ban/jail.d/unit.conf <<END
[sshd]
journalmatch = _SYSTEMD_UNIT=sshd.service
END

groupmod --new-name wheel sudo
sed -i 's/^%sudo/%wheel/' /etc/sudoers
sed -i 's/unix-group:sudo/unix-group:wheel/' /usr/share/polkit-1/rules.d/*

rm -r /etc/chrony/*
printf '%s\n' '# Public servers.' 'pool 2.ntp.invalid iburst' 'sourcedir /run/chrony-dhcp' 'makestep 1.0 3' >/etc/chrony.conf
# A container shares its machine's clock, which -x leaves alone.
echo 'DAEMON_OPTS="-x -f /etc/chrony.conf"' >/etc/default/chrony
sed -i /^Condition/d $units/chronyd.service

# NetworkManager leaves a container's devices alone unless it is told otherwise.
printf '[main]\nplugins=keyfile\nno-auto-default=*\n[device]\nmatch-device=interface-name:lan0\nmanaged=1\n' \
    >/etc/NetworkManager/NetworkManager.conf
systemctl --quiet mask NetworkManager-wait-online.service
