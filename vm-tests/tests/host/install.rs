//! The .deb and `sysknife install`. The slower ways of installing are in the full run.

use sysknife_vm_tests::installation::*;

use crate::prelude::*;

#[test]
fn the_deb_installs_does_the_main_job_upgrades_and_is_removed_and_purged() {
    let packages = packages("deb", &["1", "2"]);
    let host = TestHost::boot_fresh(packages.path());
    let apt = |words: &str| host.sh(&format!("SUDO_USER=alice apt-get -qq {words} </dev/null"));

    assert_mentions(
        apt("install /mnt/files/1/*.deb"),
        "sudo usermod -aG sysknife",
    );
    host.sh(
        "cd /usr/share; ls man/man1/sysknife{,-setup,-audit-verify}.1.gz man/man8/sysknifed.8.gz
        ls zsh/vendor-completions/_sysknife fish/vendor_completions.d/sysknife.fish
        . bash-completion/completions/sysknife; complete -p sysknife",
    );
    assert_mentions(
        host.sh("cat /usr/lib/sysknife/apparmor.profile"),
        "profile sysknife /usr/bin/sysknife ",
    );
    does_the_main_job(&host, "/usr");
    for verb in ["install", "uninstall"] {
        assert_mentions(
            host.run_as("root", &format!("sysknife {verb}")).stderr,
            "is installed as a package",
        );
    }

    upgrade_keeps_everything(&host, || drop(apt("install /mnt/files/2/*.deb")));
    assert_mentions(host.sh("dpkg-query -W sysknife"), "-2");

    removal_keeps_the_log_and_the_key(&host, || {
        assert_mentions(apt("remove sysknife"), "still has the hook")
    });
    assert!(host.exists("/etc/sysknife/daemon.toml"));
    reinstalling_continues_the_log(&host, || drop(apt("install /mnt/files/2/*.deb")));

    removal_keeps_the_log_and_the_key(&host, || drop(apt("purge sysknife")));
    assert_eq!(host.sh("find /etc -name '*sysknife*'"), "");
}

#[test]
fn the_apparmor_profile_is_put_in_force_only_where_the_parser_takes_it_and_never_over_anothers() {
    const ACTIVE: &str = "/etc/apparmor.d/sysknife";
    let host = TestHost::boot_fresh(&programs());
    let install_with_parser = |exit_code: u8| {
        host.sh(&format!(
            "mkdir -p /etc/apparmor.d; printf '#!/bin/sh\nexit {exit_code}\n' >/usr/sbin/apparmor_parser
            chmod +x /usr/sbin/apparmor_parser; /mnt/files/sysknife install"
        ))
    };

    install_with_parser(1);
    assert!(!host.exists(ACTIVE));
    install_with_parser(0);
    assert_mentions(
        host.sh(&format!("cat {ACTIVE}")),
        "profile sysknife /usr/local/bin/sysknife flags=(unconfined) {\n  userns,",
    );
    host.sh("/mnt/files/sysknife uninstall");
    assert!(!host.exists(ACTIVE) && !host.exists("/usr/local/lib/sysknife"));

    host.sh(&format!("echo '# mine' >{ACTIVE}"));
    install_with_parser(0);
    host.sh("/mnt/files/sysknife uninstall");
    assert_eq!(host.sh(&format!("cat {ACTIVE}")), "# mine");
}

#[test]
fn without_a_package_it_installs_only_where_root_alone_can_write_and_upgrades_and_uninstalls() {
    let host = TestHost::boot_fresh(&programs());
    let install = || drop(host.sh("/mnt/files/sysknife install"));
    assert_mentions(
        host.run_as("alice", "/mnt/files/sysknife install").stderr,
        "install needs root",
    );
    let refused = host.run_as(
        "root",
        "chown alice /usr/local/bin; /mnt/files/sysknife install",
    );
    assert_mentions(
        refused.stderr,
        "users other than root can write to /usr/local/bin",
    );
    host.sh("rmdir /usr/local/bin; mkdir ~alice/bin; ln -s ~alice/bin /usr/local/bin");
    assert_mentions(
        host.run_as("root", "/mnt/files/sysknife install").stderr,
        "can write to /home/alice",
    );
    let alone = host.run_as(
        "root",
        "rm /usr/local/bin; cp /mnt/files/sysknife /root; /root/sysknife install",
    );
    assert_mentions(alone.stderr, "cannot read /root/sysknifed");
    assert_eq!(host.sh("find /usr/local /etc -name '*sysknife*'"), "");

    install();
    host.admit_people();
    upgrade_keeps_everything(&host, install);

    removal_keeps_the_log_and_the_key(&host, || drop(host.sh("sysknife uninstall")));
    assert_eq!(
        host.sh("find /etc -path '*sysknife*'"),
        "/etc/sysknife\n/etc/sysknife/daemon.toml"
    );
    assert_mentions(host.sh("/mnt/files/sysknife uninstall"), "is not installed");
    reinstalling_continues_the_log(&host, install);
}

#[test]
fn where_systemd_is_not_running_it_makes_the_groups_and_the_daemon_is_started_by_hand() {
    let host = TestHost::boot_fresh(&programs());

    let said = host.sh(
        "unshare --mount sh -ec 'mount -t tmpfs tmpfs /run/systemd; /mnt/files/sysknife install'",
    );

    assert_mentions(said, "have /usr/local/bin/sysknifed started at boot");
    host.admit_people();
    host.sh("setsid --fork /usr/local/bin/sysknifed >/dev/null 2>&1");
    eventually("the daemon answers", || host.holds("sysknife pending"));
    host.job([write_file("/srv/mark", "")]);
    assert!(host.exists("/srv/mark"));
}
