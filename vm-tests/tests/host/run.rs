//! `sysknife run` for an ordinary user, beside systemd, sudo and sshd.

use crate::prelude::*;

fn in_project(host: &TestHost, script: &str) -> Finished {
    host.run_as(
        "alice",
        &format!("export HOME=~alice; mkdir -p ~/app; cd ~/app; {script}"),
    )
}

#[test]
fn a_confined_script_finds_no_way_out_and_neither_does_one_of_roots() {
    let host = TestHost::boot();
    assert_escapes_are_stopped(&host);
}

#[test]
fn git_pushes_over_ssh_with_a_key_that_serves_nothing_else_and_never_offers_an_approvers() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install --no-install-recommends git; systemctl start ssh
        for name in shop other; do git init -q --bare /srv/$name.git; done; chown -R bob /srv/*.git");
    in_project(
        &host,
        "for name in id_ed25519 id_approver; do ssh-keygen -qt ed25519 -N '' -f ~/.ssh/$name; done
        printf 'IdentityFile ~/.ssh/id_approver\\nIdentityFile ~/.ssh/id_ed25519\\n' >~/.ssh/config
        ssh-keyscan localhost >~/.ssh/known_hosts; git config --global user.name a; git config --global user.email a@b
        git init -qb main; git remote add origin bob@localhost:/srv/shop.git",
    )
    .succeeded();
    host.sh("install -d -o bob ~bob/.ssh; cat ~alice/.ssh/*.pub >~bob/.ssh/authorized_keys");
    let confined = |script: &str| in_project(&host, &format!("sysknife run -- sh -ec '{script}'"));

    confined("echo a >a; git add -A; git commit -qm a; git push -qu origin main; git fetch -q; ! ls ~/.ssh").succeeded();
    assert_eq!(
        host.sh("git -C /srv/shop.git -c safe.directory='*' log --format=%s main"),
        "a"
    );

    assert_mentions(
        confined("git push bob@localhost:/srv/other.git main").failed(),
        "is not for a remote",
    );
    assert_mentions(
        confined("$GIT_SSH_COMMAND bob@localhost id").failed(),
        "is not for a remote",
    );
    confined("git remote add other bob@localhost:/srv/other.git").succeeded();
    assert_mentions(
        confined("git push other main").failed(),
        "is not for a remote",
    );

    host.sh("cat ~alice/.ssh/id_approver.pub >~bob/.ssh/authorized_keys");
    in_project(&host, "git fetch").succeeded();
    assert_mentions(confined("git fetch").failed(), "Permission denied");
}

#[test]
fn a_host_on_the_network_is_reached_only_with_a_grant_also_by_a_program_that_ignores_proxies() {
    let host = TestHost::boot();
    let web = TestHost::boot();
    host.link(("desk", "198.51.100.1"), &web, ("web", "198.51.100.2"));
    web.sh("systemd-run -q python3 -m http.server 8123 -d /etc; until curl -so /dev/null localhost:8123; do sleep 0.1; done");
    let fetch = |options: &str, place: &str| {
        in_project(
            &host,
            &format!("sysknife run {options} -- curl -sm2 --noproxy '*' {place}:8123/hostname"),
        )
    };

    for place in ["web", "198.51.100.2"] {
        assert_mentions(fetch("", place).failed(), &format!("--allow-host {place}"));
        assert_eq!(
            fetch(&format!("--allow-host {place}"), place).succeeded(),
            "testhost\n"
        );
    }
}

/// A test host's files are on overlayfs, as a container's are.
#[test]
fn a_client_and_a_toolchain_work_where_the_home_cannot_hold_an_overlay() {
    let host = TestHost::boot();
    in_project(
        &host,
        r#"mkdir ~/.claude ~/.cargo; echo '"old"' >~/.claude/.credentials.json; echo '{"a": 1}' >~/.claude/settings.json
        echo tool >~/.cargo/tool; printf '#!/bin/sh\ncd ~/.claude; eval "$1"' >claude; chmod +x claude"#,
    )
    .succeeded();
    let as_claude = |script: &str| {
        in_project(&host, &format!("sysknife run -- ./claude '{script}'")).succeeded()
    };

    let first = as_claude(
        r#"cat .credentials.json settings.json ../.cargo/tool; echo \"new\" | tee history >.credentials.json; touch ../.cargo/cache"#,
    );

    assert_eq!(first, "\"old\"\n{\"a\": 1}\ntool\n");
    assert_eq!(as_claude("cat history"), "\"new\"\n");
    assert_eq!(
        host.sh("cat ~alice/.claude/.credentials.json; ls ~alice/.cargo"),
        "\"new\"\ntool"
    );
}
