use crate::prelude::*;

/// Runs a script that may call the functions in `cases/packages.sh`.
#[track_caller]
pub fn vendor(host: &TestHost, script: &str) -> String {
    host.sh(&format!("{}{script}", cases::packages::FUNCTIONS))
}

fn plain(action: &str) -> Value {
    step(action, json!({}))
}

fn install(name: &str) -> Value {
    step("package.install", json!({"names": [name]}))
}

/// Adds a version of the package `toy` to the host's repository, without refreshing apt's lists.
fn publish(host: &TestHost, version: &str, postinst: &str) {
    host.sh(&format!(
        "cd $(mktemp -d); mkdir -m 755 DEBIAN; chmod 755 .
        printf 'Package: toy\nVersion: {version}\nArchitecture: all\nInstalled-Size: 2000\nMaintainer: none\nDescription: toy\n' >DEBIAN/control
        printf '#!/bin/sh\n{postinst}\n' >DEBIAN/postinst; chmod 755 DEBIAN/postinst
        deb=/srv/repo/toy_{version}.deb; dpkg-deb -b . $deb
        (cat DEBIAN/control; echo Filename: ./${{deb##*/}}; stat -c 'Size: %s' $deb; echo SHA256: $(sha256sum <$deb | cut -c-64); echo) >>/srv/repo/Packages"
    ));
}

#[test]
fn apts_lock_is_waited_for_and_its_holder_named() {
    let host = TestHost::boot();
    let mut holder = holding(&host, "root", "hold_apt_lock.py");
    let mut agent = host.agent();
    let txn = agent.plan([install("hello")]);
    host.approve(&txn);

    eventually("the holder is named", || {
        agent.poke(&txn)["message"]
            .as_str()
            .unwrap()
            .contains("lock, which night-updates (pid ")
    });
    holder.type_line("\x04").succeeds();

    assert_state(&agent.execute(&txn), "succeeded");
}

#[test]
fn a_refresh_lets_the_same_plan_install_what_the_old_lists_lacked() {
    let host = TestHost::boot();
    publish(&host, "1.0", "");
    assert_mentions(
        host.agent().try_plan([install("toy")]).unwrap_err(),
        "Unable to locate package toy",
    );

    let done = host.carry_out([step("package.refresh", json!({})), install("toy")]);

    assert_state(&done, "succeeded");
    assert_mentions(host.undo(&done), "Remove toy 1.0 (2.0 MB)");
    assert!(!host.holds("dpkg -s toy"));
}

#[test]
fn an_upgrade_is_listed_previewed_and_undone() {
    let host = TestHost::boot();
    publish(&host, "1.0", "");
    host.sh("apt-get -qq update; apt-get -qq install toy");
    publish(&host, "2.0", "");
    assert_state(
        &host.carry_out([step("package.refresh", json!({}))]),
        "succeeded",
    );
    let update = json!({"name": "toy", "installed": "1.0", "available": "2.0", "security": false});
    assert_eq!(
        host.agent().read("package.updates", json!({})),
        json!({"updates": [update]})
    );

    let done = host.carry_out([install("toy")]);

    assert_mentions(host.undo(&done), "Replace toy 2.0 → 1.0");
    assert_eq!(host.sh("dpkg-query -W toy"), "toy\t1.0");
}

#[test]
fn a_package_whose_script_fails_is_taken_out_again_with_its_own_words() {
    let host = TestHost::boot();
    publish(&host, "1.0", "echo the toy is broken >&2; exit 1");
    host.sh("apt-get -qq update");

    let outcome = host.carry_out([install("hello"), install("toy")]);

    assert_state(&outcome, "rolled_back");
    assert_mentions(&outcome["detail"], "the toy is broken");
    assert!(!host.holds("dpkg -s toy") && !host.holds("hello"));
    assert_eq!(host.sh("dpkg --audit"), "");
}

#[test]
fn a_later_step_is_previewed_without_what_an_earlier_one_brings() {
    let host = TestHost::boot();
    let mut agent = host.agent();
    let txn = agent.plan([install("libtext-charwidth-perl"), install("cowsay")]);

    assert_eq!(
        host.approve(&txn)
            .matches("Install libtext-charwidth-perl")
            .count(),
        1
    );
    let done = agent.execute(&txn);
    host.undo(&done);
    assert!(!host.holds("dpkg -s libtext-charwidth-perl"));
}

#[test]
fn undo_does_not_take_along_a_package_that_someone_added_since() {
    let host = TestHost::boot();
    let done = host.carry_out([install("libtext-charwidth-perl")]);
    host.sh("apt-get -qq install cowsay");

    assert_mentions(
        host.agent()
            .attempt("undo", json!({"txn": done["txn"]}))
            .unwrap_err(),
        "the package cowsay",
    );
}

#[test]
fn names_are_exact_and_essential_packages_stay() {
    let host = TestHost::boot();
    let mut agent = host.agent();

    assert_mentions(
        agent.try_plan([install("hell.")]).unwrap_err(),
        "Unable to locate",
    );
    assert_mentions(
        agent
            .try_plan([step("package.remove", json!({"names": ["bash"]}))])
            .unwrap_err(),
        "Essential",
    );
    let remove = |name| step("package.remove", json!({"names": [name]}));
    for name in ["polkitd", "libpolkit-gobject-1-0"] {
        assert_mentions(
            agent.try_plan([remove(name)]).unwrap_err(),
            "the package polkitd is part of sysknife",
        );
    }
    for name in ["openssh-server", "openssh-client"] {
        assert_warns(&mut agent, remove(name), TRIAL);
    }

    // After an install, only apt-mark can tell whether there is such a package.
    let held = host.carry_out([
        install("hello"),
        step("package.hold", json!({"names": ["bas."]})),
    ]);
    assert_state(&held, "rolled_back");
    assert_eq!(host.sh("apt-mark showhold"), "");
}

/// Asks the same of each package manager, and expects the same answers.
fn reads_holds_and_upgrades(family: &str, manager: &str) -> TestHost {
    let host = TestHost::boot();
    vendor(
        &host,
        &format!(
            "become {family}; publish base old-lib 1.0; publish base old-toy 1.0 old-lib; publish base kept 1.0
            add old-toy kept; publish base new-lib 1.0; publish base old-lib 2.0 new-lib; publish base kept 2.0; refresh"
        ),
    );
    let mut agent = host.agent();
    let mut read = |action, args| agent.read(action, args);
    assert_eq!(
        read(
            "package.status",
            json!({"names": ["old-lib", "new-lib", "no-such"]})
        )["packages"],
        json!([{"name": "old-lib", "installed": "1.0-1", "available": "2.0-1"},
            {"name": "new-lib", "installed": null, "available": "1.0-1"},
            {"name": "no-such", "installed": null, "available": null}])
    );
    assert_eq!(
        read("package.list", json!({"containing": "OLD-"})),
        json!({"manager": manager, "packages": [
            {"name": "old-lib", "version": "1.0-1", "automatic": true, "held": false},
            {"name": "old-toy", "version": "1.0-1", "automatic": false, "held": false}]})
    );
    let found = read("package.search", json!({"word": "PlayThing"}));
    assert_eq!(found["matches"], 4);
    assert_eq!(
        found["packages"][0],
        json!({"name": "kept", "summary": "The kept plaything"})
    );
    assert_eq!(
        read("package.owner", json!({"path": "/opt/kept/version"}))["packages"],
        json!(["kept"])
    );
    assert_eq!(
        read("package.owner", json!({"path": "/opt/kept/*"}))["packages"],
        json!([])
    );
    let repositories = read("repository.list", json!({}))["repositories"].take();
    let base = repositories
        .as_array()
        .unwrap()
        .iter()
        .find(|repository| repository["name"] == "base")
        .unwrap();
    assert_eq!(
        (&base["enabled"], &base["checks_signatures"]),
        (&json!(true), &json!(false))
    );
    assert_mentions(agent.try_plan([install("no-such")]).unwrap_err(), "no-such");

    let done = host.job([
        step("package.hold", json!({"names": ["kept"]})),
        plain("package.upgrade"),
    ]);

    assert_eq!(
        host.sh("cat /opt/{kept,old-lib,new-lib}/version | xargs"),
        "1.0 2.0 1.0"
    );
    assert_eq!(
        agent.read("package.list", json!({"held": true}))["packages"][0]["name"],
        "kept"
    );
    assert_eq!(
        agent.read("package.list", json!({"containing": "old-lib"}))["packages"][0]["automatic"],
        true
    );
    assert_mentions(&done["message"], "updates remain for kept (held)");
    let again = agent.try_plan([plain("package.upgrade")]).unwrap();
    assert_state(&again, "unchanged");
    assert_mentions(&again["message"], "updates remain for kept (held)");
    assert_mentions(host.undo(&done), "Replace old-lib 2.0-1 → 1.0-1");
    assert!(host.holds("grep 1.0 /opt/old-lib/version") && !host.exists("/opt/new-lib"));
    assert_eq!(
        agent.read("package.updates", json!({}))["updates"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    host
}

/// Installs `new-lib` while `holder` has the manager's lock, and waits at a question.
fn waits_for(host: &TestHost, holder: &str, question: &str, message: &str) {
    let mut agent = host.agent();
    let txn = agent.plan([install("new-lib")]);
    host.approve(&txn);
    let mut holder = Terminal::run(host.command("root", holder));
    holder.wait_for(question);

    eventually("the holder is named", || {
        agent.poke(&txn)["message"]
            .as_str()
            .unwrap()
            .contains(message)
    });
    holder.type_line("n").succeeds();

    assert_state(&agent.execute(&txn), "succeeded");
}

#[test]
fn apt_answers_reads_and_upgrades_all_but_what_is_held() {
    let host = reads_holds_and_upgrades("debian", "apt");
    for path in ["/bin/ls", "/usr/bin/ls"] {
        assert_eq!(
            host.agent().read("package.owner", json!({"path": path}))["packages"],
            json!(["coreutils"])
        );
    }

    host.sh("echo ID=gentoo >/etc/os-release");
    assert_mentions(
        host.agent().try_plan([install("hello")]).unwrap_err(),
        "apt, dnf or pacman",
    );
}

#[test]
fn dnf_answers_reads_upgrades_all_but_what_is_held_and_is_waited_for() {
    let host = reads_holds_and_upgrades("fedora", "dnf");
    let is_dnf5 = host.shape == Shape::Fedora;
    if is_dnf5 {
        waits_for(
            &host,
            "dnf remove kept || true",
            "[y/N]",
            "dnf's lock, which dnf (pid ",
        );
    } else {
        let hold = "import dnf.lock\nwith dnf.lock.build_rpmdb_lock('/var/lib/dnf', True): input('holding')";
        waits_for(
            &host,
            &format!("python3 -c \"{hold}\""),
            "holding",
            "dnf's lock, which python3 (pid ",
        );
    }

    vendor(&host, "security_update kept 3.0");
    host.job([
        plain("package.refresh"),
        step("package.upgrade", json!({"security_only": true})),
    ]);
    assert_eq!(
        host.sh("cat /opt/{kept,old-lib}/version | xargs"),
        "3.0 1.0"
    );

    // The newer rpm of the other shapes takes no key that has not signed itself, as these have not.
    if host.shape == Shape::Debian {
        let [trusted, namesake]: [String; 2] =
            serde_json::from_str(&host.sh("python3 /opt/guest/colliding_keys.py")).unwrap();
        host.sh(&format!(
            "echo '{trusted}' >/root/key; rpmkeys --import /root/key"
        ));
        let add = |key| {
            [step(
                "repository.add",
                json!({"name": "other", "url": "file:///srv/other", "key": key}),
            )]
        };
        assert_mentions(
            host.agent().try_plan(add(namesake)).unwrap_err(),
            "cannot tell them apart",
        );
        host.agent().plan(add(trusted));
    }

    let one_version = json!({"names": ["kept-3.0"]});
    assert_mentions(
        host.agent()
            .try_plan([step("package.unhold", one_version)])
            .unwrap_err(),
        "name it as kept",
    );

    // `unchanged` would say what is in a list that alice cannot read.
    host.sh("find /etc/dnf -name versionlock.list -o -name versionlock.toml | xargs chmod 600");
    let unhold = || [step("package.unhold", json!({"names": ["kept"]}))];
    assert_state(
        &host.agent_of("root").try_plan(unhold()).unwrap(),
        "unchanged",
    );
    assert_state(&host.agent().try_plan(unhold()).unwrap(), "proposed");
}

#[test]
fn pacman_answers_reads_upgrades_all_but_what_is_held_and_is_waited_for() {
    let host = reads_holds_and_upgrades("arch", "pacman");
    waits_for(
        &host,
        "pacman -R kept || true",
        "[Y/n]",
        "pacman's lock, which pacman (pid ",
    );

    let security = step("package.upgrade", json!({"security_only": true}));
    assert_mentions(
        host.agent().try_plan([security]).unwrap_err(),
        "without `security_only`",
    );
    host.sh("sed -i '/^HoldPkg/a IgnorePkg = kept' /etc/pacman.conf");
    assert_mentions(
        host.agent().try_plan([install("kept")]).unwrap_err(),
        "package.unhold",
    );
}

#[test]
fn after_dpkg_is_killed_nothing_is_planned_without_a_repair() {
    let host = TestHost::boot();
    vendor(
        &host,
        "become debian; publish base lib 1.0; PREINST=$STALL publish base toy 1.0 lib; refresh",
    );
    vendor(&host, "kill_dpkg_installing toy");
    assert_mentions(host.sh("dpkg -s toy"), "reinstreq half-installed");

    let names = json!({"names": ["sudo"]});
    let by_name = ["package.install", "package.remove", "package.hold"]
        .map(|action| step(action, names.clone()));
    for change in [
        "package.refresh",
        "package.upgrade",
        "package.autoremove",
        "package.clean",
    ]
    .map(plain)
    .into_iter()
    .chain(by_name)
    {
        assert_mentions(
            &host.agent().try_plan([change]).unwrap_err()["error"],
            "package.repair",
        );
    }

    host.job([plain("package.repair"), install("hello")]);
    assert_eq!(
        host.sh("dpkg --audit; cat /opt/{lib,toy}/version | xargs; hello"),
        "1.0 1.0\nHello, world!"
    );
}

#[test]
fn a_package_that_cannot_be_finished_can_be_given_up() {
    let host = TestHost::boot();
    vendor(
        &host,
        "become debian; POSTINST='exit 1' publish base toy 1.0; add toy || true",
    );
    assert_state(&host.carry_out([plain("package.repair")]), "failed");
    let give_up = |name| step("package.repair", json!({"remove": [name]}));
    assert_mentions(
        host.agent().try_plan([give_up("sudo")]).unwrap_err(),
        "sudo is not unfinished",
    );

    host.job([give_up("toy")]);

    assert!(host.sh("dpkg --audit").is_empty() && !host.exists("/opt/toy"));
}

#[test]
fn a_reboot_follows_a_new_kernel_and_waits_for_the_rest_of_the_plan() {
    let host = TestHost::boot();
    let reboot = step(
        "system.reboot",
        json!({"if_required": true, "delay_seconds": 5}),
    );
    assert_state(
        &host.agent().try_plan([reboot.clone()]).unwrap(),
        "unchanged",
    );
    publish(&host, "1.0", "sleep 7; touch /run/installed");
    // A container does not come back from a reboot, so the unit records its turn instead.
    host.sh("apt-get -qq update; touch /boot/vmlinuz-9; mkdir /run/systemd/system/scheduled-reboot.service.d
        printf '[Service]\nExecStart=\nExecStart=cp /run/installed /run/rebooted\n' >$_/record.conf");

    host.job([reboot, install("toy")]);

    eventually("the reboot has had its turn", || {
        host.exists("/run/rebooted")
    });
}

/// `successor` replaces `retired`, and `app` 2.0 takes in `plugin`.
fn an_upgrade_replaces_packages(family: &str) -> TestHost {
    let host = TestHost::boot();
    vendor(
        &host,
        &format!(
            "become {family}; for name in retired app plugin; do publish base $name 1.0; done; add retired app plugin
            REPLACES=retired publish base successor 1.0; REPLACES=plugin CONFLICTS=plugin publish base app 2.0; refresh"
        ),
    );
    let installed = || host.sh("cd /opt; grep . */version | xargs");
    let before = installed();
    let mut agent = host.agent();

    let txn = agent.plan([plain("package.upgrade")]);
    let screen = host.approve(&txn);
    for line in [
        "Replace app 1.0-1 → 2.0-1",
        "Remove plugin 1.0-1",
        "Remove retired 1.0-1",
        "Install successor 1.0-1",
    ] {
        assert_mentions(&screen, line);
    }
    let done = agent.execute(&txn);
    assert_state(&done, "succeeded");
    assert_eq!(installed(), "app/version:2.0 successor/version:1.0");

    host.undo(&done);
    assert_eq!(installed(), before);

    let failing = step(
        "check.tcp",
        json!({"host": "127.0.0.1", "port": 9, "timeout_seconds": 1}),
    );
    let failed = host.carry_out([plain("package.refresh"), plain("package.upgrade"), failing]);
    assert_state(&failed, "rolled_back");
    assert_eq!(installed(), before);

    let is_pending = || host.agent().read("system.info", json!({}))["reboot_required"].take();
    assert_eq!(is_pending(), false);
    vendor(&host, "publish base glibc 1.0; refresh");
    let reboot = step(
        "system.reboot",
        json!({"if_required": true, "delay_seconds": 3600}),
    );
    host.job([install("glibc"), reboot]);
    assert_eq!(is_pending(), true);
    assert!(host.holds("systemctl is-active scheduled-reboot.timer"));
    host
}

#[test]
fn dnf_previews_and_undoes_replacements_and_names_its_own_packages() {
    let host = an_upgrade_replaces_packages("fedora");
    let ping = step("check.ping", json!({"host": "127.0.0.1"}));
    assert_mentions(host.agent().attempt("read", ping).unwrap_err(), "`iputils`");
}

#[test]
fn pacman_previews_and_undoes_replacements_and_conflicts() {
    let host = an_upgrade_replaces_packages("arch");
    vendor(
        &host,
        "CONFLICTS='retired<1.0' publish base friend 1.0; CONFLICTS='retired>=1.0' publish base rival 1.0; refresh",
    );
    let mut agent = host.agent();
    assert_omits(agent.try_plan([install("friend")]).unwrap(), "Remove");
    assert_mentions(
        agent.try_plan([install("rival")]).unwrap(),
        "Remove retired 1.0-1",
    );
    let done = host.job([install("rival")]);
    assert!(!host.exists("/opt/retired"));
    assert_mentions(host.undo(&done), "Remove rival 1.0-1");
    assert!(host.exists("/opt/retired"));

    vendor(&host, "CONFLICTS=glibc publish base app 3.0; refresh");
    assert_mentions(
        agent.try_plan([plain("package.upgrade")]).unwrap_err(),
        "the new app conflicts with glibc",
    );
}
