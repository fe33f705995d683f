//! Files that have a checker go through it, whichever action writes them.

use crate::prelude::*;

#[test]
fn a_file_that_its_checker_rejects_leaves_the_old_one_in_place() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install nginx; systemctl stop ssh; mkdir /srv/data");

    for (path, good, bad, complaint) in [
        (
            "/etc/sudoers.d/team",
            "carol ALL=(ALL) ALL\n",
            "carol ALL=(ALL ALL\n",
            "/etc/sudoers.d/team:1:",
        ),
        (
            "/etc/ssh/sshd_config.d/team.conf",
            "MaxAuthTries 4\n",
            "MaxAuthTrees 4\n",
            "Bad configuration option",
        ),
        (
            "/etc/fstab",
            "tmpfs /srv/data tmpfs defaults 0 0\n",
            "UUID=no-such /srv/data ext4 defaults 0 2\n",
            "no-such",
        ),
        (
            "/etc/fstab",
            "tmpfs /srv/data tmpfs size=1m 0 0\n",
            "tmpfs\n",
            "parse error",
        ),
        (
            "/etc/nftables.conf",
            "table inet t {}\n",
            "table inet t { chian }\n",
            "syntax error",
        ),
        (
            "/etc/nginx/conf.d/team.conf",
            "gzip_vary on;\n",
            "gzip_vary maybe;\n",
            "invalid value",
        ),
        (
            "/etc/systemd/system/team.service",
            "[Service]\nExecStart=/bin/true\n",
            "[Service]\nExecStrat=/bin/true\n",
            "no ExecStart",
        ),
        (
            "/etc/systemd/system/team.service.d/x.conf",
            "[Service]\nNice=1\n",
            "[Service]\nExecStart=/bin/false\n",
            "more than one",
        ),
    ] {
        host.job([write_file(path, good)]);

        let outcome = host.carry_out([write_file(path, bad)]);

        assert!(
            outcome["state"] == "failed" || outcome["state"] == "rolled_back",
            "{outcome:#}"
        );
        assert_mentions(&outcome["detail"], complaint);
        assert_eq!(host.sh(&format!("cat {path}")), good.trim_end());
    }
}

#[test]
fn files_that_only_make_sense_together_are_checked_together_before_the_reload() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install nginx");
    let mut agent = host.agent();
    let txn = agent.plan([
        write_file(
            "/etc/nginx/conf.d/site.conf",
            "server { listen 81; include snippets/later.conf; }\n",
        ),
        write_file("/etc/nginx/snippets/later.conf", "return 204;\n"),
        unit("service.reload", "nginx"),
    ]);

    assert_mentions(
        host.approve(&txn),
        "Check with: nginx -t\n   Run: systemctl reload",
    );
    assert_state(&agent.execute(&txn), "succeeded");
}

#[test]
fn a_link_cannot_bring_in_what_was_not_checked() {
    let host = TestHost::boot();
    let link = step(
        "file.link",
        json!({"path": "/etc/ssh/sshd_config.d/mine.conf", "target": "/home/alice/mine"}),
    );

    assert_mentions(
        host.agent().try_plan([link]).unwrap_err(),
        "checked before it goes live",
    );
}

#[test]
fn undo_puts_back_even_a_file_that_was_broken() {
    let host = TestHost::boot();
    host.sh("echo broken >/etc/sudoers.d/team");
    let done = host.job([write_file("/etc/sudoers.d/team", "# mended\n")]);

    host.undo(&done);

    assert_eq!(host.sh("cat /etc/sudoers.d/team"), "broken");
}
