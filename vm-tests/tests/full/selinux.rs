//! Jobs on a virtual machine that enforces Debian's SELinux policy. They take turns on one machine.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::prelude::*;

fn enforcing() -> MutexGuard<'static, TestHost> {
    static VM: LazyLock<Mutex<TestHost>> =
        LazyLock::new(|| Mutex::new(TestHost::boot_vm_with_selinux()));
    let host = VM.lock().unwrap_or_else(PoisonError::into_inner);
    assert_eq!(
        host.agent().read("selinux.status", json!({}))["mode"],
        "enforcing"
    );
    host
}

fn type_of(host: &TestHost, path: &str) -> String {
    host.sh(&format!("stat -c %C {path} | cut -d: -f3"))
}

#[test]
fn every_change_to_selinux_is_previewed_applied_found_unchanged_and_undone() {
    let host = enforcing();
    for table in cases::selinux::tables() {
        table.check(&host);
    }
}

#[test]
fn nginx_serves_files_that_were_written_moved_and_unpacked() {
    let host = enforcing();
    host.sh("mkdir -p /root/site /var/www/by-hand; cd /root; echo tree >site/index.html; echo file >page; tar --selinux -cf site.tar -C site .
        chcon -t httpd_sys_rw_content_t /var/www/by-hand");
    host.job([
        write_file("/var/www/html/new/index.html", "new\n"),
        write_file("/var/www/by-hand/upload", ""),
        step(
            "file.move",
            json!({"from": "/root/page", "to": "/var/www/html/page"}),
        ),
        step(
            "file.move",
            json!({"from": "/root/site", "to": "/var/www/html/site"}),
        ),
        step(
            "archive.extract",
            json!({"archive": "/root/site.tar", "path": "/var/www/html/unpacked"}),
        ),
        step(
            "ssh_key.add",
            json!({"user": "carol", "key": cases::accounts::KEY}),
        ),
    ]);
    assert_eq!(
        host.sh("curl -s localhost/{new/,page,site/,unpacked/} | xargs"),
        "new file tree tree"
    );
    assert_eq!(
        type_of(&host, "/var/www/by-hand/upload"),
        "httpd_sys_rw_content_t"
    );
    assert_eq!(
        type_of(&host, "/home/carol/.ssh/authorized_keys"),
        "ssh_home_t"
    );
}

#[test]
fn sshd_gets_a_free_port_and_not_another_services() {
    let host = enforcing();
    let moved = |port| [step("sshd.configure", json!({"ports": [port]}))];
    assert_mentions(host.refusal(moved(443)), "http_port_t");

    // Nobody can log in anew here, to confirm it.
    let on_trial = host.carry_out(moved(2299));

    assert_state(&on_trial, "awaiting_confirmation");
    assert_mentions(
        host.sh("ps -o label= -p $(systemctl show -P MainPID ssh)"),
        "sshd_t",
    );
    assert_mentions(host.sh("head -n1 </dev/tcp/127.0.0.1/2299"), "SSH-2.0");
    host.sh(&format!("sysknife deny {}", on_trial["txn"]));
}

#[test]
fn a_containers_volume_is_labelled_for_it() {
    let host = enforcing();
    host.sh("mkdir -p /opt/image/bin; cp /bin/busybox /opt/image/bin; tar -C /opt/image -cf /opt/image.tar .
        podman import -q --change STOPSIGNAL=SIGKILL /opt/image.tar localhost/busybox:1");
    let container = json!({
        "name": "web",
        "image": "localhost/busybox:1",
        "command": ["/bin/busybox", "tail", "-f", "/www/index.html"],
        "volumes": ["/srv/site:/www:ro"],
    });
    let done = host.job([
        write_file("/srv/site/index.html", "Open\n"),
        step("container.run", container),
    ]);

    assert_eq!(type_of(&host, "/srv/site/index.html"), "container_file_t");
    assert_mentions(host.sh("ps -o label= -C busybox"), "container_t");
    assert_eq!(host.sh("podman logs web"), "Open");
    host.undo(&done);
    assert_omits(host.sh("matchpathcon /srv/site"), "container_file_t");
}
