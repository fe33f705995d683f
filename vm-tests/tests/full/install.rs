//! The ways of installing that take long to prepare. These boot containers, not the virtual machine.

use std::path::Path;
use std::process::Command;

use sysknife_vm_tests::installation::*;

use crate::prelude::*;

#[test]
fn lintian_finds_no_error_in_the_deb() {
    let packages = packages("deb", &["1"]);
    let deb = packages
        .path()
        .join("1")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();

    Finished::of(
        Command::new("lintian")
            .args(["--allow-root", "--fail-on", "error"])
            .arg(deb),
    )
    .succeeded();
}

#[test]
fn the_deb_refuses_to_install_beside_a_copy_that_systemd_would_prefer() {
    let packages = packages("deb", &["1"]);
    let host = TestHost::boot_fresh(packages.path());
    host.sh("dpkg-deb --extract /mnt/files/1/*.deb /root/unpacked; /root/unpacked/usr/bin/sysknife install");
    host.admit_people();

    assert_mentions(
        host.run_as("root", "dpkg --install /mnt/files/1/*.deb")
            .stderr,
        "/usr/local/bin/sysknife uninstall",
    );

    host.job([write_file("/srv/still-works", "")]);
    reinstalling_continues_the_log(&host, || {
        drop(host.sh("sysknife uninstall; dpkg --force-confold --install /mnt/files/1/*.deb"))
    });
}

#[test]
fn the_rpm_installs_with_dnf_does_the_main_job_upgrades_and_is_removed() {
    let packages = packages("rpm", &["1", "2"]);
    let host = TestHost::boot_fresh(packages.path());
    let dnf = |words: &str| host.sh(&format!("dnf --assumeyes --releasever 1 {words} 2>&1"));
    host.sh("apt-get -qq install dnf rpm");
    let needs = host.sh("rpm --query --requires --package /mnt/files/1/*.rpm");
    for needed in ["\npolkit\n", "\nsystemd", "libpolkit-gobject-1.so.0"] {
        assert_mentions(&needs, needed);
    }
    // This host has all of that from Debian's packages, of which rpm must be told.
    host.sh(r"cd /root; printf 'Name: base\nVersion: 1\nRelease: 1\nSummary: s\nLicense: MIT\n' >base.spec
        rpm --query --requires --package /mnt/files/1/*.rpm | sed '/^rpmlib\|^config/d; s/^/Provides: /' >>base.spec
        printf '%%description\n%%files\n' >>base.spec; HOME=/root rpmbuild --quiet -bb base.spec");
    dnf("install /root/rpmbuild/RPMS/*/*.rpm");

    assert_mentions(
        dnf("install /mnt/files/1/*.rpm"),
        "sudo usermod -aG sysknife",
    );
    does_the_main_job(&host, "/usr");
    upgrade_keeps_everything(&host, || {
        assert_mentions(dnf("upgrade /mnt/files/2/*.rpm"), "Upgraded:")
    });
    removal_keeps_the_log_and_the_key(&host, || drop(dnf("remove --noautoremove sysknife")));
    assert_eq!(host.sh("find /etc -name '*sysknife*' ! -type d"), "");
    reinstalling_continues_the_log(&host, || {
        dnf("install /mnt/files/2/*.rpm");
        // rpm has moved the edited settings aside.
        host.admit_people();
    });
}

/// The host has no compiler, so makepkg is handed the built programs and does everything else.
#[test]
fn the_pkgbuild_makes_a_package_that_pacman_installs_upgrades_and_removes() {
    let sources = packages("pkgbuild", &["1", "2"]);
    for name in ["sysknife", "sysknifed", "sysknife-authorize"] {
        std::fs::copy(programs().join(name), sources.path().join(name)).unwrap();
    }
    let host = TestHost::boot_fresh(sources.path());
    host.sh("apt-get -qq install pacman-package-manager makepkg libarchive-tools fakeroot; mkdir -p /var/lib/pacman");
    let makepkg = "export HOME=~alice PKGEXT=.pkg.tar; for revision in 1 2; do
        cp -r /mnt/files/$revision ~; cd ~/$revision; makepkg --nodeps --nobuild --noprepare
        (cd src/sysknife-*/; install -D -t target/release /mnt/files/sysknife*); makepkg --nodeps --repackage; done";
    host.run_as("alice", makepkg).succeeded();
    let pacman = |words: &str| host.sh(&format!("pacman --noconfirm --nodeps --nodeps {words}"));

    assert_mentions(
        pacman("--upgrade ~alice/1/*.pkg.tar"),
        "sudo usermod -aG sysknife",
    );
    does_the_main_job(&host, "/usr");
    upgrade_keeps_everything(&host, || {
        assert_mentions(pacman("--upgrade ~alice/2/*.pkg.tar"), "upgrading sysknife")
    });
    removal_keeps_the_log_and_the_key(&host, || drop(pacman("--remove sysknife")));
}

#[test]
fn after_cargo_install_from_git_root_runs_only_its_own_copies() {
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/build-from-git"));
    // sudo may have taken the toolchain off the PATH.
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    let built = Finished::of(build.env(
        "PATH",
        format!("{toolchain}:{}", std::env::var("PATH").unwrap()),
    ))
    .succeeded();
    let host = TestHost::boot_fresh(Path::new(built.trim()));
    host.run_as("alice", "install -D -t ~alice/.cargo/bin /mnt/files/*")
        .succeeded();
    let sudo = |verb: &str| {
        let line = format!(r#"PATH=~alice/.cargo/bin:$PATH; sudo "$(command -v sysknife)" {verb}"#);
        let mut terminal = host.terminal(
            "alice",
            &format!("sudo -k; export SUDO_PROMPT='Password: '; {line}"),
        );
        terminal.type_password(PASSWORD).succeeds()
    };

    assert_mentions(
        sudo("install"),
        "sudo usermod -aG sysknife,systemd-journal alice",
    );
    host.sh("mv ~alice/.cargo /root/gone");

    does_the_main_job(&host, "/usr/local");
    assert_eq!(
        host.sh(r"find /usr /etc -path '*sysknife*' ! -type l \( ! -user root -o -perm /022 \)"),
        ""
    );
    removal_keeps_the_log_and_the_key(&host, || {
        assert_mentions(sudo("uninstall"), "stay in /var/lib/sysknife")
    });
}
