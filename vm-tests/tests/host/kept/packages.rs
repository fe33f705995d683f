//! Packages and repositories as people keep them.

use crate::packages::vendor;
use crate::prelude::*;

fn on(action: &str, name: &str) -> Value {
    step(action, json!({"names": [name]}))
}

fn remove_repository(name: &str) -> Value {
    step("repository.remove", json!({"name": name}))
}

/// The message of a plan that has nothing to do.
#[track_caller]
pub fn unchanged(host: &TestHost, step: Value) -> String {
    let answer = host.agent().try_plan([step]).unwrap();
    assert_state(&answer, "unchanged");
    answer["message"].as_str().unwrap().to_owned()
}

/// Why a plan is turned down before anyone is asked.
#[track_caller]
pub fn refused(host: &TestHost, step: Value) -> String {
    host.agent().try_plan([step]).unwrap_err()["error"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// A shell command that marks the file at `$file` immutable, as `chattr +i` does.
pub const MAKE_IMMUTABLE: &str = "python3 -c 'import fcntl, struct, sys
fcntl.ioctl(open(sys.argv[1]), 0x40086602, struct.pack(\"l\", 0x10))' $file";

fn installed_version(host: &TestHost, name: &str) -> Value {
    host.agent()
        .read("package.status", json!({"names": [name]}))["packages"][0]["installed"]
        .take()
}

/// `toy` provides `plaything`, and neither is installed.
fn a_provided_or_misspelt_name_is_no_all_clear(host: &TestHost) {
    assert_mentions(
        &host.job([on("package.install", "plaything")])["message"],
        "plaything is provided by toy",
    );
    assert_mentions(
        unchanged(host, on("package.install", "plaything")),
        "plaything is provided by toy",
    );
    assert_mentions(
        refused(host, on("package.remove", "plaything")),
        "plaything is still provided by toy",
    );
    assert_mentions(
        unchanged(host, on("package.remove", "Toy")),
        "is named Toy, but toy is installed",
    );
}

#[test]
fn apt_takes_a_name_with_an_architecture_and_names_what_else_answers_to_it() {
    let host = TestHost::boot();
    vendor(
        &host,
        "become debian; dpkg --add-architecture i386; ARCHITECTURE=i386 publish base foreign 1.0
        PROVIDES=plaything publish base toy 1.0; add hello cowsay foreign; apt-mark hold libssl3",
    );
    let native = |name| format!("{name}:{}", host.sh("dpkg --print-architecture"));
    for name in [
        &native("libc6"),
        "libc6:native",
        "cowsay:all",
        "foreign:i386",
    ] {
        assert!(installed_version(&host, name).is_string(), "{name}");
    }

    let done = host.job([
        on("package.hold", &native("libc6")),
        on("package.hold", "foreign:i386"),
        on("package.unhold", &native("libssl3")),
        on("package.remove", &native("hello")),
        on("package.remove", "cowsay:all"),
    ]);

    assert_eq!(host.sh("apt-mark showhold | xargs"), "foreign:i386 libc6");
    assert!(!host.holds("dpkg -s hello cowsay | grep 'ok installed'"));
    assert_mentions(
        refused(&host, on("package.remove", "foreign")),
        "still provided by foreign:i386",
    );
    assert_mentions(
        refused(&host, on("package.unhold", "foreign")),
        "foreign:i386 is held",
    );
    host.undo(&done);
    assert_eq!(
        host.sh("apt-mark showhold; hello"),
        "libssl3\nHello, world!"
    );
    unchanged(&host, on("package.install", "hello:native"));
    unchanged(&host, on("package.remove", "hello:i386"));
    a_provided_or_misspelt_name_is_no_all_clear(&host);

    // A pin on a repository lets updates in, and one on a version does not.
    let pin = |pin: &str| {
        host.sh(&format!(
            "printf 'Package: to*\nPin: {pin}\nPin-Priority: 900\n' >/etc/apt/preferences.d/p"
        ))
    };
    pin("release a=base");
    unchanged(&host, on("package.unhold", "toy"));
    pin("version 1.0*");
    host.sh("apt-mark hold toy");
    let pinned = "a pin in /etc/apt/preferences.d/p keeps toy at its version";
    assert_mentions(&host.job([on("package.unhold", "toy")])["message"], pinned);
    assert_mentions(refused(&host, on("package.unhold", "toy")), pinned);
}

#[test]
fn dnf_takes_a_name_with_an_architecture_and_names_what_else_holds_a_package_or_lists_a_repository()
{
    let host = TestHost::boot();
    vendor(
        &host,
        "become fedora; PROVIDES=plaything publish base toy 1.0; publish base lib 1.0; add lib",
    );
    let native = format!("lib.{}", host.sh("rpm --eval '%{_arch}'"));
    assert_eq!(installed_version(&host, &native), "1.0-1");
    host.job([on("package.hold", "lib.noarch")]);
    assert_mentions(
        unchanged(&host, on("package.install", "lib.noarch")),
        "lib is held at its version",
    );
    host.job([on("package.unhold", &native), on("package.remove", &native)]);
    assert!(!host.holds("rpm -q lib || dnf -qC versionlock list | grep lib"));
    a_provided_or_misspelt_name_is_no_all_clear(&host);

    host.sh("echo 'to*-1.0' >/etc/dnf/plugins/versionlock.list");
    assert_mentions(
        refused(&host, on("package.unhold", "toy")),
        "a pattern in /etc/dnf/plugins/versionlock.list",
    );
    vendor(
        &host,
        ": >/etc/dnf/plugins/versionlock.list; publish base toy 2.0; echo exclude=toy >>/etc/yum.repos.d/base.repo; refresh",
    );
    assert_mentions(
        refused(&host, on("package.unhold", "toy")),
        "hides an update of toy",
    );

    host.sh(r"cd /etc/yum.repos.d; section='[copr:jo]\r\nbaseurl=file:///srv/base/\r\n'
        printf $section >first.repo; printf '# B\xfcro\r\n[kept]\nenabled=0\n'$section >second.repo");
    assert_mentions(
        refused(&host, remove_repository("first")),
        "/etc/yum.repos.d/first.repo (as copr:jo)",
    );
    let done = host.job([remove_repository("copr:jo")]);
    assert_mentions(
        &done["message"],
        "/etc/yum.repos.d/base.repo (as base) still lists the same address",
    );
    assert_eq!(
        host.sh("cd /etc/yum.repos.d; ls; cat -v second.repo"),
        "base.repo\nsecond.repo\n# BM-|ro^M\n[kept]\nenabled=0"
    );
}

#[test]
fn pacman_names_what_provides_a_package_and_its_settings_keep_their_bytes() {
    let host = TestHost::boot();
    vendor(
        &host,
        "become arch; PROVIDES=plaything=1 publish base toy 1.0; refresh",
    );
    a_provided_or_misspelt_name_is_no_all_clear(&host);

    host.sh(
        r"sed -i 's/^HoldPkg.*/&\n# B\xfcro\n\tIgnorePkg=a  toy b \r/' /etc/pacman.conf
        sed 's/ toy b/ b/' /etc/pacman.conf | head -n -4 >/root/expected",
    );
    assert_mentions(
        refused(&host, remove_repository("options")),
        "pacman's own settings",
    );
    host.job([on("package.unhold", "toy"), remove_repository("base")]);
    host.sh("cmp /etc/pacman.conf /root/expected");
}

#[test]
fn a_repository_goes_by_the_name_that_is_listed_and_another_file_that_lists_it_is_named() {
    let host = TestHost::boot();
    host.sh(
        "cd /etc/apt/sources.list.d; echo 'deb [trusted=yes] copy:/srv/repo ./' >home:jo.list
        echo 'deb [trusted=yes] file:/srv/acme/debian ./' >archive_uri.list",
    );

    let done = host.job([remove_repository("home:jo")]);

    assert!(!host.exists("/etc/apt/sources.list.d/home:jo.list"));
    assert_mentions(
        &done["message"],
        "/etc/apt/sources.list (as sources.list) still lists the same address",
    );
    unchanged(&host, remove_repository("home:jo"));
    for name in ["acme", "archive_uri.list"] {
        assert_mentions(
            refused(&host, remove_repository(name)),
            "/etc/apt/sources.list.d/archive_uri.list",
        );
    }
    assert_mentions(
        unchanged(&host, remove_repository("archive-uri")),
        "archive_uri, of a similar name, stays",
    );

    let key = vendor(
        &host,
        "become debian; new_key vendor; publish vendor app 1.0",
    );
    let add = |url| {
        step(
            "repository.add",
            json!({"name": "vendor", "url": url, "suite": "./", "key": key}),
        )
    };
    assert_mentions(
        refused(&host, add("file:///srv/acme/debian/")),
        "archive_uri.list (as archive_uri) already lists",
    );
    host.sh("echo 'deb broken' >/etc/apt/sources.list.d/old.list");
    assert_mentions(
        &host.job([add("file:///srv/vendor")])["message"],
        "the faults that it found before",
    );
}

#[test]
fn what_the_scripts_of_a_package_that_fails_may_have_done_is_in_the_signed_outcome() {
    let host = TestHost::boot();
    vendor(
        &host,
        "become debian; PREINST='useradd intruder; exit 1' publish base unwilling 1.0
        PRERM='systemctl stop ssh; exit 1' publish base clinging 1.0
        POSTINST='touch /run/good' publish base good 1.0; POSTINST='exit 1' publish base bad 1.0; add clinging",
    );
    let assert_leaves = |step: Value, remainder: &str| {
        let outcome = host.carry_out([step]);
        assert_state(&outcome, "failed");
        let signed = host.events("ended").pop().unwrap();
        assert_omits(&signed["message"], "nothing was changed");
        assert_mentions(&signed["left"], remainder);
    };

    assert_leaves(
        on("package.install", "unwilling"),
        "started on unwilling, and what package scripts did may remain",
    );
    assert!(host.holds("id intruder"));

    assert_leaves(
        on("package.remove", "clinging"),
        "started on clinging, and what package scripts did may remain",
    );
    assert!(!host.holds("systemctl is-active ssh"));
    assert_eq!(
        host.sh("dpkg --get-selections clinging | xargs"),
        "clinging install"
    );

    host.sh("dpkg --unpack /srv/base/{good,bad}_1.0.deb");
    assert_leaves(
        step("package.repair", json!({})),
        "unfinished packages are set up",
    );
    assert!(host.exists("/run/good"));
}

#[test]
fn after_a_kill_in_a_script_an_undo_is_offered_exactly_when_it_can_be_planned() {
    let host = TestHost::boot();
    vendor(
        &host,
        "become debian; POSTINST=$STALL publish base slow 1.0; refresh",
    );
    let mut agent = host.agent();
    let txn = agent.plan([on("package.install", "slow")]);
    host.approve(&txn);
    agent.poke(&txn);
    eventually("the script runs", || host.exists("/run/stalled"));

    host.sh(&format!(
        "systemctl kill --signal KILL sysknife-worker-{txn}"
    ));

    let stopped = agent.execute(&txn);
    assert_state(&stopped, "unknown");
    assert_mentions(&stopped["left"], "what package scripts did may remain");
    assert_mentions(&stopped["hint"], "package.repair");
    assert_omits(&stopped["hint"], "undo");
    assert_mentions(
        agent.attempt("undo", json!({"txn": txn})).unwrap_err(),
        "package.repair",
    );

    host.job([step("package.repair", json!({}))]);
    assert_mentions(&agent.show(&txn)["hint"], &format!("undo {txn}"));
    assert_mentions(host.undo(&stopped), "what package scripts did may remain");
    assert!(!host.holds("dpkg -s slow"));
}

#[test]
fn a_clean_or_a_refresh_whose_effect_does_not_show_fails() {
    let host = TestHost::boot();
    host.sh(&format!(
        "mkdir /srv/cache; mount -t tmpfs cache /srv/cache; rm -r /var/cache/apt/archives; ln -s /srv/cache $_
        file=/srv/cache/stuck.deb; touch $file /srv/cache/loose.deb; {MAKE_IMMUTABLE}
        echo 'APT::Update::Post-Invoke {{ \"rm /var/lib/apt/lists/_srv*\"; }};' >/etc/apt/apt.conf.d/tidy"
    ));
    let mut agent = host.agent();

    let txn = agent.plan([step("package.clean", json!({}))]);
    assert_mentions(host.approve(&txn), "stuck.deb is immutable");
    let cleaned = agent.execute(&txn);
    assert_state(&cleaned, "failed");
    assert_mentions(&cleaned["left"], "package files are deleted");

    let refreshed = host.carry_out([step("package.refresh", json!({}))]);
    assert_state(&refreshed, "failed");
    assert_mentions(
        &refreshed["message"],
        "apt has no package list for /etc/apt/sources.list:1",
    );
}
