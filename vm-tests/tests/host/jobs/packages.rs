use crate::packages::vendor;
use crate::prelude::*;

#[test]
fn job_03_updates_are_applied_and_the_host_reboots_only_if_that_is_required() {
    let host = TestHost::boot();
    vendor(
        &host,
        "become debian; publish base crypto 1.0; publish base core 1.0; add crypto core
        POSTINST='touch /run/reboot-required' publish base core 2.0; refresh; security_update crypto 1.1",
    );
    let update = |security_only: bool| {
        host.job([
            step("package.refresh", json!({})),
            step("package.upgrade", json!({"security_only": security_only})),
            step(
                "system.reboot",
                json!({"if_required": true, "delay_seconds": 3600}),
            ),
        ])
    };
    let versions = || host.sh("dpkg-query -W -f '${Version} ' core crypto");
    assert_eq!(
        host.agent().read("package.updates", json!({}))["updates"],
        json!([{"name": "core", "installed": "1.0-1", "available": "2.0-1", "security": false}])
    );

    update(true);
    assert_eq!(versions(), "1.0-1 1.1-1");
    assert!(!host.holds("systemctl is-active scheduled-reboot.timer"));

    update(false);
    assert_eq!(versions(), "2.0-1 1.1-1");
    assert!(host.holds("systemctl is-active scheduled-reboot.timer"));
    assert_mentions(
        host.sh("systemctl show -P ExecStart scheduled-reboot"),
        "systemctl reboot",
    );
    host.assert_log_verifies();
}

/// `installed` and `trusted` are shell conditions on the package and on the vendor's key.
fn a_vendors_repository(family: &str, suite: Option<&str>, installed: &str, trusted: &str) {
    let host = TestHost::boot();
    let key = vendor(
        &host,
        &format!("become {family}; new_key vendor; publish vendor app 1.0"),
    );
    let wrong_key = vendor(&host, "new_key stranger; publish base other 1.0; refresh");
    let fingerprint = vendor(
        &host,
        "gpg --fingerprint vendor@example.org | sed -n 2p | xargs",
    );
    let steps = |key: &str| {
        [
            step(
                "repository.add",
                json!({"name": "vendor", "url": "file:///srv/vendor", "suite": suite, "key": key}),
            ),
            step("package.install", json!({"names": ["app"]})),
        ]
    };
    let listed = || {
        let all = host.agent().read("repository.list", json!({}))["repositories"].take();
        all.as_array()
            .unwrap()
            .iter()
            .find(|repository| repository["name"] == "vendor")
            .cloned()
    };

    assert_state(&host.carry_out(steps(&wrong_key)), "rolled_back");
    assert!(listed().is_none() && !host.holds(installed) && !host.holds(trusted));
    // pacman 6.0 crashes on a signature by a key that it does not know, and leaves its lock behind.
    if host.exists("/var/lib/pacman/db.lck") {
        host.job([step("package.repair", json!({}))]);
    }

    let mut agent = host.agent();
    let txn = agent.plan(steps(&key));
    assert_mentions(host.approve(&txn), &fingerprint);
    assert_state(&agent.execute(&txn), "succeeded");
    assert!(host.holds(installed) && host.holds(trusted));
    assert_eq!(listed().unwrap()["checks_signatures"], true);

    let removed = host.job([step("repository.remove", json!({"name": "vendor"}))]);
    assert!(listed().is_none() && !host.holds(trusted));
    host.undo(&removed);
    assert!(host.holds(trusted));
    host.undo(&json!({"txn": txn}));
    assert!(listed().is_none() && !host.holds(installed) && !host.holds(trusted));
}

#[test]
fn job_18_a_vendors_repository_is_added_with_its_key_and_installed_from_with_apt() {
    a_vendors_repository(
        "debian",
        Some("./"),
        "dpkg -s app",
        "test -e /etc/apt/keyrings/vendor.asc",
    );
}

#[test]
fn job_18_a_vendors_repository_is_added_with_its_key_and_installed_from_with_dnf() {
    a_vendors_repository("fedora", None, "rpm -q app", "rpm -q gpg-pubkey");
}

#[test]
fn job_18_a_vendors_repository_is_added_with_its_key_and_installed_from_with_pacman() {
    a_vendors_repository(
        "arch",
        None,
        "pacman -Q app",
        "pacman-key --list-keys | grep 'full.*vendor'",
    );
}
