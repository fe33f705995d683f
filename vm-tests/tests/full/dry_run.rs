//! This kernel is older than 6.6, so an ordinary user's writes are kept on disk.

use crate::prelude::*;

#[test]
fn a_dry_run_replaces_folders_and_bounds_the_disk_where_tmpfs_has_no_user_attributes() {
    let host = vm();
    host.sh("mkdir -p /srv/dry/{build,secrets}; cd /srv/dry; echo hunter2 >secrets/db; touch build/old; chown -R mallory: .");

    for user in ["root", "mallory"] {
        let dry_run = |rest: &str| {
            host.run_as(
                user,
                &format!("cd /srv/dry; sysknife dry-run --timeout 120 {rest}"),
            )
        };
        let shown = dry_run(
            "'cat secrets/db && rm -r build && mkdir build && touch build/new && chmod 0 build/new'",
        );
        let shown = shown.succeeded();
        assert_mentions(&shown, "exit code 0; 1 created, 0 modified, 1 deleted");
        assert_omits(&shown, "hunter2");

        let filler =
            "mkdir -p a/b; chmod 0 a; for n in {1..200}; do head -c 500000 /dev/zero >$n; done";
        assert_eq!(
            dry_run(&format!("--json --max-disk 2 '{filler}'")).json()["limit"],
            "disk"
        );
    }
    eventually("the writes are removed", || {
        !host.holds("ls -d /var/tmp/sysknife-dry-run-*")
    });
}
