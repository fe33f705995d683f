# shellcheck shell=bash
# Arranges Debian's packages as a current Ubuntu server has them.

apt-get -qq install --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    passwd mount openssh-client sudo-rs rust-coreutils netplan.io systemd-resolved chrony apparmor ufw
rm /etc/os-release
printf '%s\n' 'PRETTY_NAME="Shaped like Ubuntu"' ID=ubuntu ID_LIKE=debian 'VERSION_ID="26.04"' >/etc/os-release

replace() {
    dpkg-divert --quiet --local --no-rename --divert "$1.original" --add "$1"
    cp -a "$1" "$1.original"
    ln -sfn "$2" "$1"
}
replace /usr/bin/sudo /usr/lib/cargo/bin/sudo
replace /usr/sbin/visudo /usr/lib/cargo/bin/visudo
# Ubuntu keeps GNU's cp, mv and rm.
for name in $(coreutils --list | grep -vxE 'cp|mv|rm|kill|hostname|uptime|more'); do
    [ ! -e "/usr/bin/$name" ] || replace "/usr/bin/$name" coreutils
done

systemctl --quiet disable ssh.service
systemctl --quiet enable ssh.socket systemd-networkd.service
systemctl --quiet mask systemd-networkd-wait-online.service

# What cloud-init leaves at the first boot.
echo 'PasswordAuthentication yes' | install -m 600 /dev/stdin /etc/ssh/sshd_config.d/50-cloud-init.conf
install -D -m 600 /dev/stdin /etc/netplan/50-cloud-init.yaml <<END
network:
  version: 2
  ethernets:
    ens3:
      dhcp4: true
END
install -D -m 644 /dev/stdin /etc/cloud/cloud.cfg <<END
preserve_hostname: false
END

sed -i '/^pool/d' /etc/chrony/chrony.conf
echo 'pool 1.ntp.invalid iburst maxsources 1 nts prefer' >/etc/chrony/sources.d/ubuntu-ntp-pools.sources
# A container shares its machine's clock, which -x leaves alone.
echo 'DAEMON_OPTS="-x"' >/etc/default/chrony
mkdir /etc/systemd/system/chrony.service.d
printf '[Unit]\nConditionVirtualization=\nConditionCapability=\n' >/etc/systemd/system/chrony.service.d/container.conf
