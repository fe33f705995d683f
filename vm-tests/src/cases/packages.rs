use serde_json::{Value, json};

use super::{Table, case};
use crate::Shape;

/// A shell script that may call the functions in `packages.sh`.
macro_rules! script {
    ($text:literal) => {
        concat!(". /mnt/source/vm-tests/src/cases/packages.sh\n", $text)
    };
}

/// Put before a shell script, it provides the functions in `packages.sh`.
pub const FUNCTIONS: &str = script!("");

const KEY: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----

mDMEXgvhABYJKwYBBAHaRw8BAQdARPLIdjPDJK8lU9wydXudeJu8yX02xO3iY/0+
Kvs51Ba0GUVtcHR5IDxlbXB0eUBleGFtcGxlLm9yZz6IkAQTFggAOBYhBGgV4SFL
dyL5esxnuYQmhh9Pd8jOBQJeC+EAAhsDBQsJCAcCBhUKCQgLAgQWAgMBAh4BAheA
AAoJEIQmhh9Pd8jO55gBALeKonUe2mvLKn0+5uP1NTq4ocP3xYfX8i+oiJ5jiKUw
AP9+LH3tmd0MndJIhnL4X51bzFauG3sZURKoTLwoWsIXDg==
=9ts4
-----END PGP PUBLIC KEY BLOCK-----";
const FINGERPRINT: &str = "6815 E121 4B77 22F9 7ACC 67B9 8426 861F 4F77 C8CE";

pub fn tables() -> Vec<Table> {
    match Shape::usual() {
        Shape::Debian => vec![apt(), dnf(), pacman()],
        Shape::Ubuntu => vec![apt(), pacman()],
        Shape::Fedora => vec![dnf5()],
    }
}

fn named(name: &str) -> Value {
    json!({"names": [name]})
}

fn empty_repository(suite: Option<&str>) -> Value {
    json!({"name": "empty", "url": "file:///srv/empty", "suite": suite, "key": KEY})
}

#[rustfmt::skip]
fn apt() -> Table {
    let setup = script!("become debian; empty_repository; publish base lib 1.0; publish base toy 1.0 lib; refresh");
    let snapshot = "dpkg-query -W -f '${Package} ${Version} ${db:Status-Status}\\n'; apt-mark showauto; apt-mark showhold
        files /etc/apt/sources.list.d /etc/apt/keyrings";
    Table { setup, snapshot, cases: vec![
        case("", "package.install", json!({"names": ["hello", "cowsay"]}), "Install libtext-charwidth-perl ",
            "dpkg -s hello cowsay | grep -c 'ok installed' | grep 2 && hello")
            .broken_by("dpkg --remove hello", "dpkg --install /srv/repo/hello_*"),
        case("apt-get -qq install cowsay", "package.remove", named("libtext-charwidth-perl"), "Remove cowsay ",
            "! dpkg -s libtext-charwidth-perl cowsay | grep 'ok installed'")
            .broken_by("dpkg --install /srv/repo/libtext-charwidth-perl_*", "dpkg --remove libtext-charwidth-perl"),
        case("apt-get -qq install hello", "package.remove", json!({"names": ["hello"], "purge": true}),
            "data of removed packages are deleted", "! dpkg -s hello")
            .broken_by("dpkg --install /srv/repo/hello_*", "dpkg --purge hello"),
        case("rm /var/lib/apt/lists/*Packages*", "package.refresh", json!({}), "Run: apt-get update",
            "apt-cache show cowsay | grep ^Filename").always_runs().leaves_nothing_to_undo(),
        case(script!("add toy; publish base lib 2.0; refresh"), "package.upgrade", json!({}), "Replace lib 1.0-1 → 2.0-1",
            "dpkg-query -W lib | grep 2.0 && apt-mark showauto | grep -x lib")
            // apt's cache misses a change to dpkg's records that keeps their size and comes within a second.
            .broken_by("dpkg --install /srv/base/lib_1.0.deb; apt-get clean", "dpkg --install /srv/base/lib_2.0.deb; apt-get clean"),
        case("", "package.hold", named("lib"), "lib: not held → held", "apt-mark showhold | grep -x lib")
            .broken_by("echo lib install | dpkg --set-selections", "apt-mark hold lib"),
        case("apt-mark hold lib", "package.unhold", named("lib"), "lib: held → not held", "apt-get -s upgrade | grep '^Inst lib '")
            .broken_by("printf 'Package: lib\nPin: version 1.*\nPin-Priority: 1001\n' >/etc/apt/preferences", "rm /etc/apt/preferences"),
        case("apt-mark unhold lib; dpkg --purge toy", "package.autoremove", json!({}), "Remove lib 1.0-1",
            "! apt-get -s autoremove | grep ^Remv")
            .broken_by("apt-mark auto hello", "apt-mark manual hello"),
        case("apt-get -qq install --download-only toy", "package.clean", json!({}), "filled → empty",
            "! ls /var/cache/apt/archives/*.deb").cannot_be_undone()
            .broken_by("cp /srv/base/toy_1.0.deb /var/cache/apt/archives", "apt-get clean"),
        case(script!("POSTINST=$STALL publish base slow 1.0; refresh; kill_dpkg_installing slow"), "package.repair", json!({}),
            "left slow unfinished", "dpkg -s slow | grep 'ok installed' && apt-get check").cannot_be_undone()
            .broken_by("dpkg --unpack /srv/base/slow_1.0.deb", "dpkg --configure slow"),
        case("", "repository.add", empty_repository(Some("./")), FINGERPRINT,
            "apt-get indextargets --no-release-info | grep /srv/empty && ls /var/lib/apt/lists/_srv_empty_._InRelease")
            .broken_by("rm /var/lib/apt/lists/_srv_empty_*", "apt-get -qq update"),
        case("echo 'deb [signed-by=/etc/apt/keyrings/old.asc] file:/srv/empty ./' >/etc/apt/sources.list.d/old.list
            touch /etc/apt/keyrings/old.asc", "repository.remove", json!({"name": "old"}), "Delete /etc/apt/keyrings/old.asc",
            "! apt-get indextargets --no-release-info | grep /srv/empty")
            .broken_by("echo 'deb [signed-by=/etc/apt/keyrings/old.asc] file:/srv/empty ./' >/etc/apt/sources.list.d/copy.list",
                "rm /etc/apt/sources.list.d/copy.list"),
        case("", "system.reboot", json!({"delay_seconds": 3600}), "the reboot: not scheduled → scheduled",
            "systemctl list-timers | grep 'min .*scheduled-reboot'").cannot_be_undone()
            .broken_by("systemctl stop scheduled-reboot.timer", "systemd-run --unit scheduled-reboot --on-active=50min true"),
    ] }
}

#[rustfmt::skip]
fn dnf() -> Table {
    let setup = script!("become fedora; empty_repository; publish base lib 1.0; publish base toy 1.0 lib");
    let snapshot = "rpm -qa | sort; dnf -qC --disablerepo='*' repoquery --userinstalled; grep '^[a-z]' /etc/dnf/plugins/versionlock.list || true
        files /etc/yum.repos.d /etc/pki";
    Table { setup, snapshot, cases: vec![
        case("", "package.refresh", json!({}), "Run: dnf makecache", "dnf -qC repoquery toy | grep toy")
            .always_runs().leaves_nothing_to_undo(),
        case("", "package.install", named("toy"), "Install lib 1.0-1 (4 B)", "rpm -q toy lib")
            .broken_by("rpm -e toy", "rpm -i /srv/base/toy*.rpm"),
        case(script!("add toy"), "package.remove", named("lib"), "Remove toy 1.0-1 (4 B)", "! rpm -q toy && ! rpm -q lib")
            .broken_by("rpm -i /srv/base/lib*.rpm", "rpm -e lib"),
        case("", "package.hold", named("lib"), "lib: not held → held", "dnf -qC versionlock list | grep ^lib-0:1.0")
            .broken_by("sed -i '/^enabled/s/1/0/' /etc/dnf/plugins/versionlock.conf",
                "sed -i '/^enabled/s/0/1/' /etc/dnf/plugins/versionlock.conf"),
        case("rpm -e toy", "package.autoremove", json!({}), "Remove lib 1.0-1", "! dnf -qC repoquery --unneeded | grep .")
            .broken_by("rpm -i /srv/base/lib*.rpm; dnf -qC mark remove lib", "rpm -e lib"),
        case("install -Dt $(echo /var/cache/dnf/base-*/)packages /srv/base/toy*.rpm",
            "package.clean", json!({}), "filled → empty", "! find /var/cache/dnf -name '*.rpm' | grep .").cannot_be_undone()
            .broken_by("cp /srv/base/toy*.rpm /var/cache/dnf/base-*/packages", "dnf -q clean packages"),
        case("", "repository.add", empty_repository(None), FINGERPRINT,
            "rpm -q gpg-pubkey && dnf -qC --setopt=skip_if_unavailable=False --repo empty repoquery")
            .broken_by("rm -r /var/cache/dnf/empty*", "dnf -q makecache"),
        case("", "repository.remove", json!({"name": "base"}), "Delete /etc/yum.repos.d/base.repo", "! dnf -qC repolist | grep ^base")
            .broken_by("printf '[base]\nbaseurl=file:///srv/base\n' >>/etc/dnf/dnf.conf", "sed -i '/^\\[base/,$d' /etc/dnf/dnf.conf"),
    ] }
}

/// For a host that is shaped like Fedora.
#[rustfmt::skip]
fn dnf5() -> Table {
    let setup = script!("become fedora; empty_repository; publish base lib 1.0; publish base toy 1.0 lib");
    let snapshot = "rpm -qa | sort; dnf -q repoquery --userinstalled; dnf -q versionlock list | grep -v '^#' || true
        files /etc/yum.repos.d /etc/pki";
    Table { setup, snapshot, cases: vec![
        case("", "package.refresh", json!({}), "Run: dnf makecache", "dnf -qC repoquery toy | grep toy")
            .always_runs().leaves_nothing_to_undo(),
        case("", "package.install", named("toy"), "Install lib 1.0-1 (4 B)", "rpm -q toy lib")
            .broken_by("rpm -e toy", "rpm -i --nosignature /srv/base/toy*.rpm"),
        case(script!("add toy"), "package.remove", named("lib"), "Remove toy 1.0-1 (4 B)", "! rpm -q toy && ! rpm -q lib")
            .broken_by("rpm -i --nosignature /srv/base/lib*.rpm", "rpm -e lib"),
        case(script!("publish base lib 2.0; refresh"), "package.upgrade", json!({}), "Replace lib 1.0-1 → 2.0-1", "rpm -q lib-2.0")
            .broken_by("dnf -qy downgrade lib", "dnf -qy upgrade lib"),
        case("", "package.hold", named("lib"), "lib: not held → held", "! dnf -qC check-upgrade | grep ^lib")
            .broken_by("sed -i /^comparator/s/=.$/'>=\"'/ /etc/dnf/versionlock.toml", "sed -i 's/>=/=/' /etc/dnf/versionlock.toml"),
        case("dnf -q versionlock add lib", "package.unhold", named("lib"), "lib: held → not held", "dnf -qC repoquery --upgrades | grep ^lib")
            .broken_by("echo exclude=lib >>/etc/dnf/dnf.conf", "sed -i /^exclude/d /etc/dnf/dnf.conf"),
        case("rpm -e toy", "package.autoremove", json!({}), "Remove lib 1.0-1", "! dnf -qC repoquery --unneeded | grep .")
            .broken_by("dnf -qy install lib; dnf -qy mark dependency lib", "rpm -e lib"),
        case("install -Dt $(echo /var/cache/libdnf5/base-*/)packages /srv/base/toy*.rpm",
            "package.clean", json!({}), "filled → empty", "! find /var/cache/libdnf5 -name '*.rpm' | grep .").cannot_be_undone()
            .broken_by("install -Dt $(echo /var/cache/libdnf5/base-*/)packages /srv/base/toy*.rpm", "dnf -q clean packages"),
        case("", "repository.add", empty_repository(None), FINGERPRINT,
            "rpm -q gpg-pubkey && dnf -qC --setopt=skip_if_unavailable=False --repo empty repoquery")
            .broken_by("rm -r /var/cache/libdnf5/empty*", "dnf -q makecache"),
        case("", "repository.remove", json!({"name": "base"}), "Delete /etc/yum.repos.d/base.repo", "! dnf -qC repolist | grep ^base")
            .broken_by("printf '[base]\nbaseurl=file:///srv/base\n' >>/etc/dnf/dnf.conf", "sed -i '/^\\[base/,$d' /etc/dnf/dnf.conf"),
    ] }
}

#[rustfmt::skip]
fn pacman() -> Table {
    let setup = script!("become arch; empty_repository; publish base lib 1.0; publish base toy 1.0 lib");
    let snapshot = "pacman -Q || true; pacman -Qd || true; pacman-key --list-keys | grep ^uid; files /etc/pacman.conf /etc/pacman.d/keys";
    Table { setup, snapshot, cases: vec![
        case("", "package.refresh", json!({}), "Run: pacman --sync --refresh", "pacman -Si toy").always_runs().leaves_nothing_to_undo(),
        case("", "package.install", named("toy"), "Install lib 1.0-1 (2 kB)", "pacman -Q toy lib")
            .broken_by("pacman -R --noconfirm toy", "pacman -S --noconfirm toy"),
        case(script!("add toy; rm /var/cache/pacman/pkg/toy*"), "package.remove", named("lib"), "Remove toy 1.0-1 (2 kB)",
            "! pacman -Q toy && ! pacman -Q lib")
            .broken_by("pacman -S --noconfirm lib", "pacman -R --noconfirm lib"),
        case("", "package.hold", named("lib"), "+IgnorePkg = lib", "pacman-conf IgnorePkg | grep -x lib")
            .broken_by("sed -i 's/^IgnorePkg = lib/#&/' /etc/pacman.conf", "sed -i '/^#IgnorePkg = lib/s/#//' /etc/pacman.conf"),
        case("touch /etc/pacman.more; sed -i '/^HoldPkg/a IgnorePkg = a lib\\nInclude = /etc/pacman.more' /etc/pacman.conf",
            "package.unhold", named("lib"), "+IgnorePkg = a", "test \"$(pacman-conf IgnorePkg)\" = a")
            .broken_by("echo 'IgnorePkg = li*' >/etc/pacman.more", ": >/etc/pacman.more"),
        case("sed -i /^IgnorePkg/d /etc/pacman.conf; pacman -D --asdeps toy", "package.autoremove", json!({}), "Remove lib 1.0-1",
            "! pacman -Qdt")
            .broken_by("pacman -S --noconfirm --asdeps lib", "pacman -R --noconfirm lib"),
        case("", "package.clean", json!({}), "the way to undo earlier upgrades", "! ls /var/cache/pacman/pkg/*").cannot_be_undone()
            .broken_by("cp /srv/base/lib*.gz /var/cache/pacman/pkg", "rm /var/cache/pacman/pkg/*"),
        case("sleep 2 | timeout -s KILL 1 pacman -R toy || true", "package.repair", json!({}), "left its database locked",
            "pacman -D --asdeps toy").cannot_be_undone()
            .broken_by("touch /var/lib/pacman/db.lck", "rm /var/lib/pacman/db.lck"),
        case("", "repository.add", empty_repository(None), FINGERPRINT,
            "pacman-key --list-keys | grep 'full.*Empty' && ! pacman -Sl empty 2>&1 | grep .")
            .broken_by("rm /var/lib/pacman/sync/empty.db", "pacman -Sy"),
        case("", "repository.remove", json!({"name": "base"}), "-[base]", "! pacman -Si toy")
            .broken_by("printf '[base]\nSigLevel = Never\nServer = file:///srv/base\n[options]\n' >/etc/pacman.more", ": >/etc/pacman.more"),
    ] }
}
