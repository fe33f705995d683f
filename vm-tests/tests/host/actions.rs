use sysknife_catalogue::Kind;
use sysknife_vm_tests::cases::{self, accounts::KEY};

use crate::prelude::*;

#[test]
fn every_change_action_has_a_case() {
    let tested: Vec<_> = cases::all()
        .into_iter()
        .flat_map(|table| table.cases)
        .map(|case| case.step["action"].clone())
        .collect();
    for action in sysknife_catalogue::actions()
        .iter()
        .filter(|action| action.kind() == Kind::Change)
    {
        assert!(
            tested.contains(&action.name.into()),
            "{} has no case",
            action.name
        );
    }
}

/// `cases::disks` and `cases::selinux` need a virtual machine, and are checked in `tests/full`.
macro_rules! tables {
    ($($test:ident: $domain:ident,)*) => {$(
        #[test]
        fn $test() {
            for table in cases::$domain::tables() { table.check(&TestHost::boot()); }
        }
    )*};
}

tables! {
    every_change_to_files_is_previewed_applied_found_unchanged_and_undone: files,
    every_change_to_packages_is_previewed_applied_found_unchanged_and_undone: packages,
    every_change_to_services_is_previewed_applied_found_unchanged_and_undone: services,
    every_change_to_accounts_is_previewed_applied_found_unchanged_and_undone: accounts,
    every_change_to_network_is_previewed_applied_found_unchanged_and_undone: network,
    every_change_to_the_system_is_previewed_applied_found_unchanged_and_undone: system,
    every_change_to_plumbing_is_previewed_applied_found_unchanged_and_undone: plumbing,
    every_change_to_software_is_previewed_applied_found_unchanged_and_undone: software,
}

#[test]
fn one_plan_creates_a_user_and_then_builds_on_it() {
    let host = TestHost::boot();
    let done = host.carry_out([
        step("user.create", json!({"name": "dave"})),
        step("ssh_key.add", json!({"user": "dave", "key": KEY})),
        step("user.join_group", json!({"name": "dave", "group": "sudo"})),
        step(
            "file.write",
            json!({"path": "/home/dave/notes", "content": "", "owner": "dave", "group": "dave"}),
        ),
    ]);
    assert_state(&done, "succeeded");
    assert_eq!(
        host.sh("cd /home/dave; stat -c '%U:%G %a' .ssh .ssh/* notes | xargs"),
        "dave:dave 700 dave:dave 600 dave:dave 644"
    );

    assert_mentions(
        host.undo(&done),
        "/home/dave is deleted with all that is in it",
    );
    assert!(!host.holds("id dave") && !host.exists("/home/dave"));
}

#[test]
fn one_plan_writes_a_unit_and_then_starts_it() {
    let host = TestHost::boot();
    let text = "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n";
    let done = host.carry_out([
        write_file("/etc/systemd/system/app.service", text),
        step("service.reload_units", json!({})),
        unit("service.enable", "app"),
        unit("service.start", "app"),
    ]);
    assert_state(&done, "succeeded");
    assert!(host.holds("systemctl is-active app && systemctl is-enabled app"));

    host.undo(&done);
    assert_eq!(
        host.sh("systemctl show -P LoadState app; find /etc/systemd -name 'app.*'"),
        "not-found"
    );
}
