//! The dry-run where it takes root to set the scene. These hosts' own root is an overlay.

use crate::prelude::*;

#[track_caller]
fn dry_run(host: &TestHost, user: &str, folder: &str, script: &str) -> (Value, String) {
    let finished = host.run_as(
        user,
        &format!("cd {folder}; sysknife dry-run --json '{script}'"),
    );
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    (finished.json(), finished.stderr)
}

fn rows(outcome: &Value) -> String {
    let row = |change: &Value| {
        format!(
            "{} {}",
            change["change"].as_str().unwrap(),
            change["path"].as_str().unwrap()
        )
    };
    outcome["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn a_dry_run_shadows_mounts_below_the_folder_and_other_users_folders_and_the_root() {
    let host = TestHost::boot();
    host.sh("mkdir -p /srv/app/{src,'a disk'} /root/theirs; cd /srv/app; mount -t tmpfs -o mode=755 tmpfs 'a disk'
        echo old | tee top gone src/a 'a disk/b' /root/theirs/c; echo hunter2 | tee .env 'a disk/.env'; truncate -s 1G big
        chown -R mallory: /srv/app /root/theirs");
    let files = "find /srv /root /etc /home -printf '%p %m %T@\n'";
    let before = host.sh(files);

    for user in ["root", "mallory"] {
        let script = "cat .env */.env; echo new | tee top made src/a; rm gone a?disk/b";
        let (outcome, output) = dry_run(&host, user, "/srv/app", script);
        assert_eq!(
            rows(&outcome),
            "deleted a disk/b, deleted gone, created made, modified src/a, modified top"
        );
        assert_eq!(
            (&outcome["unshadowed"], &*output),
            (&json!(["big"]), "new\n")
        );
    }

    let (outcome, output) = dry_run(
        &host,
        "root",
        "/root/theirs",
        "rm $PWD/c; whoami >/dev/stdout",
    );
    assert_eq!((&*rows(&outcome), &*output), ("deleted c", "mallory\n"));
    assert_eq!(outcome["ran_as"].to_string(), host.sh("id -u mallory"));

    let (outcome, _) = dry_run(&host, "root", "/", "touch made etc/made tmp/scratch");
    assert_eq!(rows(&outcome), "created etc/made, created made");
    let (outcome, _) = dry_run(
        &host,
        "mallory",
        "/",
        "touch made etc/made; rm srv/app/gone",
    );
    assert_eq!(rows(&outcome), "deleted srv/app/gone");
    assert_eq!(host.sh(files), before);
}

#[test]
fn a_dry_run_reaches_no_socket_or_secret_of_the_host_and_runs_nothing_without_namespaces() {
    let host = TestHost::boot();
    // /opt is rebuilt, since it has a mount below it; /srv/odd is overlaid whole.
    host.sh(r#"mkdir -p /srv/{app,odd} /opt/disk; mount -t tmpfs tmpfs /opt/disk; echo old >/opt/file; chmod 666 /opt/file
        cat >/srv/app/reach.py <<END
import socket
for path in "/srv/odd/socket", "/opt/socket", "/opt/disk/socket", "/run/odd":
    print(socket.socket(socket.AF_UNIX).connect_ex(path) == 0)
END
        systemd-run -q --unit odd --socket-property=ListenStream={/srv/odd/socket,/opt/socket,/opt/disk/socket,/run/odd} \
            sleep 600"#);

    for user in ["root", "mallory"] {
        assert_eq!(
            host.run_as(user, "python3 /srv/app/reach.py").succeeded(),
            "True\n".repeat(4)
        );
        assert_eq!(
            dry_run(&host, user, "/srv/app", "python3 reach.py").1,
            "False\n".repeat(4)
        );

        let script =
            "exec 2>&-; echo new >/opt/file; cat /opt/file /etc/shadow; ls -A /var/lib/sysknife";
        assert_eq!(dry_run(&host, user, "/srv/app", script).1, "old\n");

        let confined =
            format!("systemd-run -q --pipe --wait --uid {user} -p RestrictNamespaces=yes");
        let refused = host.run_as(
            "root",
            &format!("{confined} --working-directory /srv/app sysknife dry-run 'touch /tmp/ran'"),
        );
        assert_eq!(refused.code, Some(3));
        assert_mentions(
            refused.stderr,
            "no sandbox can be made here, so nothing ran",
        );
        assert!(!host.exists("/tmp/ran"));
    }
}
