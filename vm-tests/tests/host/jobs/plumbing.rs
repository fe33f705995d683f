//! Jobs about open files, mounts, ACLs, forwarded ports, logs, booting and container networks.

use sysknife_vm_tests::cases::network::LAN;
use sysknife_vm_tests::cases::plumbing::GRUB;
use sysknife_vm_tests::cases::services::{IMAGE, PODMAN};

use crate::prelude::*;

#[track_caller]
fn assert_rated(host: &TestHost, step: Value, risk: &str) {
    // From root no part of a preview is withheld.
    let mut agent = host.agent_of("root");
    let proposal = agent.try_plan([step]).unwrap();
    assert_eq!(proposal["risk"], risk, "{proposal:#}");
    agent.call("cancel", json!({"txn": proposal["txn"]}));
}

fn open_files(args: Value) -> Value {
    step("process.open_files", args)
}

#[test]
fn job_33_finds_who_holds_a_lock_a_deleted_log_and_a_mount() {
    let host = TestHost::boot();
    host.sh(
        "mkdir /mnt/busy; mount -t tmpfs none /mnt/busy; cd /var/log; head -c 5000 /dev/zero >'my app.log'
        systemd-run --unit locker flock -F /run/lock/app.lock sleep 1d
        systemd-run --unit writer -p Type=exec -p 'StandardOutput=append:/var/log/my app.log' sleep 1d
        systemd-run --unit sitter -p Type=exec --uid alice --working-directory /mnt/busy sleep 1d
        rm 'my app.log'; while flock -n /run/lock/app.lock true; do sleep 0.1; done",
    );
    let mut agent = host.agent();
    let mut read = |args| agent.read("process.open_files", args);
    let lock = json!({"path": "/var/lock/app.lock"});
    let deleted = json!({"path": "/var/log", "deleted": true});
    assert_eq!(read(lock.clone())["holders"][0]["unit"], "locker.service");
    assert_eq!(
        read(json!({"path": "/mnt/busy"}))["holders"][0]["as"],
        "working folder"
    );
    let unseen = read(deleted.clone());
    assert_eq!(unseen["holders"], json!([]));
    assert_mentions(&unseen["note"], "could not be looked into");

    assert_rated(&host, open_files(deleted.clone()), "medium");
    let done = host.job([
        open_files(lock),
        open_files(deleted),
        open_files(json!({"locked": true})),
    ]);
    let locker = &done["result"][0]["holders"][0];
    assert_eq!(locker["lock"], "write");
    assert_eq!(
        locker["pid"].to_string(),
        host.sh("systemctl show -P MainPID locker")
    );
    let writer = &done["result"][1]["holders"][0];
    assert_eq!(writer["path"], "/var/log/my app.log");
    assert_eq!(writer["unit"], "writer.service");
    assert_eq!(writer["bytes"], 5000);
    assert_mentions(&done["result"][2], "/run/lock/app.lock");
    assert_omits(&done["result"][2], "my app.log");
}

fn bind(source: &str, path: &str) -> Value {
    step("mount.bind", json!({"source": source, "path": path}))
}

#[test]
fn job_38_binds_a_folder_now_and_at_boot_and_removes_it() {
    let host = TestHost::boot();
    host.sh(
        "mkdir -p /srv/disk; mount -t tmpfs -o noexec,mode=755 none /srv/disk; cd /srv/disk
        mkdir 'my data' hers; echo hello >'my data/page'; ln -s /etc link
        install -o alice /bin/true hers/run; install -d -o alice /srv/alice /srv/alice/sub",
    );
    let uploads = bind("/srv/disk/my data", "/var/www/up-loads");
    assert_rated(&host, uploads.clone(), "medium");
    let name = r"var-www-up\x2dloads.mount";
    host.job([
        uploads,
        unit("service.enable", name),
        unit("service.start", name),
    ]);
    assert_mentions(host.sh("findmnt /var/www/up-loads"), "noexec");
    host.sh("umount /var/www/up-loads; systemctl restart local-fs.target");
    eventually("the boot's target has mounted it", || {
        host.exists("/var/www/up-loads/page")
    });

    let removed = host.job([step("mount.remove", json!({"path": "/var/www/up-loads"}))]);
    assert!(!host.holds("findmnt /var/www/up-loads || grep up-loads /etc/fstab"));
    host.undo(&removed);
    assert_eq!(host.sh("cat /var/www/up-loads/page"), "hello");

    for (source, why) in [
        ("/etc", "belongs to the system"),
        ("/var/lib/sysknife", "part of sysknife"),
        ("/srv/disk/link", "is a link"),
        ("/srv/alice/sub", "could be redirected"),
        ("/srv/nothing", "does not exist"),
    ] {
        assert_mentions(host.refusal([bind(source, "/srv/new")]), why);
    }
    let run_it = step(
        "unit.create",
        json!({"name": "app", "command": ["/opt/app/run"]}),
    );
    assert_mentions(
        host.refusal([bind("/srv/disk/hers", "/opt/app"), run_it]),
        "the requester can change it",
    );
}

#[test]
fn a_share_that_cannot_be_mounted_leaves_no_line_in_fstab() {
    let host = TestHost::boot();
    let share = |options: &[&str]| {
        step(
            "mount.nfs",
            json!({"source": "127.0.0.1:/export", "path": "/srv/share", "options": options}),
        )
    };
    assert_mentions(host.refusal([share(&[])]), "nfs-common");
    assert_mentions(host.refusal([share(&["suid"])]), "is not one of");

    host.sh("apt-get -qq install nfs-common");
    let mut agent = host.agent();
    let txn = agent.plan([share(&["vers=4.2"])]);
    assert_mentions(
        host.approve(&txn),
        "+127.0.0.1:/export /srv/share nfs vers=4.2,nodev,nosuid,nofail,_netdev 0 0",
    );
    let failed = agent.execute(&txn);
    assert_state(&failed, "rolled_back");
    assert_mentions(&failed, "mount.nfs");
    assert!(!host.holds("grep share /etc/fstab || test -e /srv/share"));
}

#[test]
fn later_steps_foresee_the_units_that_earlier_ones_generate() {
    let host = TestHost::boot();
    // This Podman is too old for quadlets, so a generator stands in that makes a unit of each in the same way.
    host.sh(
        r#"mkdir -p /etc/systemd/system-generators /srv/data; cd /etc/systemd/system-generators; touch /etc/fstab
        cat >quadlet <<'END'
#!/bin/sh
test -e /etc/containers/systemd/web.container || exit 0
printf '[Service]\nExecStart=sleep 1d\n' >$1/web.service
mkdir -p $1/multi-user.target.wants; ln -s ../web.service $1/multi-user.target.wants
END
        chmod +x quadlet"#,
    );
    let timer =
        json!({"name": "tick", "schedule": "daily", "command": ["/usr/bin/touch", "/run/ticked"]});
    let done = host.job([
        write_file("/etc/fstab", "/srv/data /srv/shown/ none bind,nofail 0 0\n"),
        unit("service.start", "srv-shown.mount"),
        unit("service.enable", "srv-shown.mount"),
        write_file(
            "/etc/containers/systemd/web.container",
            "[Container]\nImage=example.org/web\n",
        ),
        unit("service.enable", "web"),
        unit("service.start", "web"),
        step("timer.create", timer),
        unit("service.enable", "tick.timer"),
        unit("service.start", "tick"),
    ]);
    assert!(host.holds("findmnt /srv/shown && systemctl is-active web && test -e /run/ticked"));
    host.undo(&done);
    assert!(
        !host.holds("findmnt /srv/shown || systemctl cat web || systemctl cat srv-shown.mount")
    );

    let by_hand = write_file("/etc/fstab", "/srv/data /srv/shown none bind,noauto 0 0\n");
    assert_mentions(
        host.refusal([by_hand.clone(), unit("service.enable", "srv-shown.mount")]),
        "does not have it start at boot",
    );
    assert_mentions(
        host.refusal([by_hand, unit("service.start", "srv-other.mount")]),
        "there is no unit",
    );
}

#[test]
fn job_39_gives_a_new_group_a_web_root_and_follows_no_link() {
    let host = TestHost::boot();
    host.sh(
        "mkdir -p /var/www/shop/img; cd /var/www/shop; echo a >index.html; echo b >img/logo; install /bin/hostname cgi
        echo secret >/srv/secret; chmod 600 /srv/secret; chown -R mallory .
        ln /srv/secret hard; ln -s /srv/secret soft; ln -s /srv away; chown -h mallory soft away
        setfacl -m u:bob:rw,m::r index.html",
    );
    let lists = "getfacl -RPp /var/www/shop /srv/secret /srv";
    let before = host.sh(lists);
    let grant = |path| {
        let args = json!({"path": path, "group": "editors", "permissions": "rwX", "recursive": true, "default": true});
        step("acl.grant", args)
    };
    let done = host.job([
        step("group.create", json!({"name": "editors"})),
        step(
            "user.join_group",
            json!({"name": "carol", "group": "editors"}),
        ),
        grant("/var/www/shop"),
    ]);

    let can = |user, script| {
        host.run_as(user, &format!("cd /var/www/shop; {script}"))
            .code
            == Some(0)
    };
    assert!(can(
        "carol",
        "echo more >>index.html; echo more >>img/logo; ./cgi; test ! -x index.html"
    ));
    assert!(!can("carol", "cat hard || cat soft || touch away/new"));
    assert!(
        !can("bob", "test -w index.html"),
        "the wider mask must not revive his entry"
    );
    assert!(can("mallory", "umask 077; touch img/new") && can("carol", "test -w img/new"));
    let shown = host
        .agent()
        .read("acl.show", json!({"path": "/var/www/shop/img"}));
    let real = host.sh("getfacl -cp /var/www/shop/img");
    assert_eq!(shown["entries"], json!(real.lines().collect::<Vec<_>>()));
    for path in ["/var/www/shop/away", "/var/www/shop/away/repo"] {
        assert_mentions(host.refusal([grant(path)]), "link");
    }

    assert_mentions(host.undo(&done), "1 other file(s)");
    host.sh("rm /var/www/shop/img/new");
    assert_eq!(host.sh(lists), before);

    host.sh("install -D /bin/true /opt/job/run
        printf '[Service]\nExecStart=/opt/job/run\n' >/etc/systemd/system/job.service");
    let hers =
        json!({"path": "/opt/job", "user": "alice", "permissions": "rwX", "recursive": true});
    assert_mentions(
        host.refusal([step("acl.grant", hers)]),
        "the requester can change it",
    );
}

/// A third machine, 10.9.0.2, that has no route to the clients and listens on 7000.
const BEHIND: &str = "lan address; lan listen 8080 8081; sysctl net.ipv4.ip_forward=0
    ip netns add back; ip link add back0 type veth peer name eth0 netns back
    ip address add 10.9.0.1/24 dev back0; ip link set back0 up
    nsenter --net=/run/netns/back sh -c 'ip address add 10.9.0.2/24 dev eth0; ip link set eth0 up; lan listen 7000'";

/// `close` leaves the firewall on with 8080 closed, and `boot` loads it afresh from its files.
fn forwards_and_stops(close: &str, boot: &str) {
    let host = TestHost::boot();
    host.sh(&format!("{LAN}{BEHIND}\n{close}"));
    let open = || {
        host.sh("for at in 10.7.0.1 10.8.0.1 [fd07::1]; do echo $(lan open $at 80 2000 8080),; done | xargs")
    };
    let forward = |args| step("firewall.forward", args);
    let both = [
        forward(json!({"port": 80, "to_port": 8080})),
        forward(
            json!({"port": 2000, "to_address": "10.9.0.2", "to_port": 7000, "from": "10.7.0.9/24"}),
        ),
        forward(json!({"port": 53, "protocol": "udp", "to_port": 5353})),
    ];
    let first = host.job(both.clone());
    assert_eq!(open(), "80 2000, 80, 80,");
    host.undo(&first);
    assert_eq!(open(), ", , ,");
    assert_eq!(host.sh("sysctl -n net.ipv4.ip_forward"), "0");

    host.job(both.clone());
    host.sh(&format!(
        "sysctl net.ipv4.ip_forward=0; systemctl restart systemd-sysctl; {boot}"
    ));
    assert_eq!(open(), "80 2000, 80, 80,");
    let mut root = host.agent_of("root");
    assert_state(&root.try_plan(both).unwrap(), "unchanged");
    assert_eq!(
        root.read("firewall.status", json!({}))["forwards"]
            .as_array()
            .unwrap()
            .len(),
        3
    );

    host.job([
        forward(json!({"port": 80, "to_port": 8081, "from": "10.8.0.0/24"})),
        step("firewall.deny", json!({"port": 23})),
    ]);
    assert_eq!(open(), "2000, 80, ,");

    let remove = |port| step("firewall.remove_forward", json!({"port": port}));
    let removed = host.job([remove(80), remove(2000)]);
    assert_eq!(open(), ", , ,");
    host.sh(boot);
    assert_eq!(open(), ", , ,");
    host.undo(&removed);
    assert_eq!(open(), "2000, 80, ,");
}

#[test]
fn job_40_forwards_ports_with_ufw() {
    forwards_and_stops(
        "apt-get -qq install ufw; ufw --force enable",
        "ufw reload; /lib/ufw/ufw-init stop; nft flush ruleset; /lib/ufw/ufw-init start",
    );
}

#[test]
#[ignore = "firewalld's programs take minutes, so `scripts/test --full` runs this"]
fn job_40_forwards_ports_with_firewalld() {
    forwards_and_stops(
        "apt-get -qq install firewalld; firewall-cmd --state
        firewall-cmd --permanent --add-forward-port=port=80:proto=tcp:toport=9; firewall-cmd --reload",
        "systemctl restart firewalld; firewall-cmd --state",
    );
}

#[test]
fn job_40_forwards_ports_with_hand_written_nftables() {
    forwards_and_stops(
        "sed -i -e '/hook input/a policy drop; meta l4proto 58 accept' -e '/hook forward/a policy drop;' /etc/nftables.conf
        systemctl enable --now nftables",
        "systemctl restart nftables",
    );
}

#[test]
fn a_forward_passes_the_firewall_that_an_earlier_or_a_later_step_turns_on() {
    let host = TestHost::boot();
    host.sh(&format!("{LAN}{BEHIND}"));
    let forward = |port| step("firewall.forward", json!({"port": port, "to_port": 8080}));
    host.job([
        forward(80),
        step("firewall.enable", json!({"ports": [22]})),
        forward(81),
    ]);
    assert_eq!(host.sh("lan open 10.7.0.1 80 81 8080"), "80 81");
    host.sh("systemctl restart nftables");
    assert_eq!(host.sh("lan open 10.7.0.1 80 81 8080"), "80 81");

    assert_mentions(
        &host.agent().try_plan([forward(22)]).unwrap()["preview"],
        TRIAL,
    );
    host.job([step(
        "firewall.forward",
        json!({"port": 53, "protocol": "udp", "to_port": 5353}),
    )]);
    host.sh("apt-get -qq install socat; systemd-run socat -u UDP-RECV:5353 CREATE:/run/heard");
    eventually("a datagram is forwarded", || {
        host.holds("lan peer bash -c 'echo hello >/dev/udp/10.7.0.1/53'; grep hello /run/heard")
    });

    assert_mentions(host.refusal([forward(8080)]), "to itself");
    let to_own = step(
        "firewall.forward",
        json!({"port": 90, "to_address": "10.9.0.1"}),
    );
    assert_mentions(host.refusal([to_own]), "own address");
}

fn messages(log: &Value) -> Vec<&str> {
    let entries = log["entries"].as_array().unwrap();
    entries
        .iter()
        .map(|entry| entry["message"].as_str().unwrap())
        .collect()
}

#[test]
fn job_43_reads_the_logs_of_the_kernel_and_of_containers() {
    let host = TestHost::boot();
    host.sh(PODMAN);
    // A container has no kernel of its own, so journald gets the kernel's records from a pipe.
    host.sh(&format!(
        "test ! -e /dev/kmsg; mkfifo /dev/kmsg; exec 3<>/dev/kmsg; systemctl restart systemd-journald
        for record in $(seq 30); do
            echo \"3,$record,1,-;Out of memory: Killed process 7\" >&3; sleep 0.5
            if journalctl -k | grep 'Killed process 7$'; then break; fi
        done; logger Out of memory, says a user
        podman run --name plain --network none --log-driver k8s-file {IMAGE} /bin/busybox sh -c 'echo out; sleep 0.2; echo err >&2'"
    ));
    let script = "echo started with $TOKEN; exec /bin/busybox sleep 1d";
    let web = json!({"name": "web", "image": IMAGE, "command": ["/bin/busybox", "sh", "-c", script], "secrets": ["TOKEN"]});
    let mut agent = host.agent();
    let txn = agent.plan([step("container.run", web)]);
    host.approve_typing(&txn, &["typed-by-bob"]);
    assert_state(&agent.execute(&txn), "succeeded");

    let kernel = json!({"pattern": "out of memory", "limit": 1});
    assert_mentions(
        &agent.read("kernel.log", kernel.clone())["note"],
        "step of a plan",
    );
    let logs = |args| step("container.logs", args);
    assert_rated(&host, step("kernel.log", json!({})), "medium");
    assert_rated(&host, logs(json!({"name": "web"})), "medium");
    let done = host.job([
        step("kernel.log", kernel),
        logs(json!({"name": "plain"})),
        logs(json!({"name": "web", "containing": "STARTED"})),
    ]);
    assert_eq!(
        messages(&done["result"][0]),
        ["Out of memory: Killed process 7"]
    );
    assert_eq!(messages(&done["result"][1]), ["out", "err"]);
    assert_mentions(&done["result"][2], "started with");
    assert_omits(&done, "typed-by-bob");

    let as_root = host
        .agent_of("root")
        .read("container.logs", json!({"name": "web"}));
    assert_mentions(as_root, "started with");
    assert_mentions(
        host.refusal([logs(json!({"name": "nobody"}))]),
        "there is no container",
    );
}

fn add_parameters(parameters: &[&str]) -> Value {
    step("boot.add_parameters", json!({"parameters": parameters}))
}

#[test]
fn job_44_adds_a_boot_parameter_and_turns_on_unattended_upgrades() {
    let host = TestHost::boot();
    host.sh(GRUB);
    let hugepages = add_parameters(&["transparent_hugepage=madvise"]);
    assert_rated(&host, hugepages.clone(), "medium");
    assert_rated(&host, add_parameters(&["mitigations=off"]), "high");
    let done = host.job([
        hugepages,
        step("package.install", json!({"names": ["unattended-upgrades"]})),
        step("upgrades.enable", json!({})),
    ]);
    assert_mentions(&done, "a reboot is needed");
    let mut agent = host.agent_of("root");
    assert_mentions(
        &agent.read("boot.parameters", json!({}))["next_boot"],
        "transparent_hugepage=madvise",
    );
    assert_eq!(agent.read("upgrades.status", json!({}))["enabled"], true);
    let origins = host.sh("unattended-upgrade --dry-run --debug | grep 'Allowed origins'");
    assert_mentions(&origins, "-security");
    assert_omits(&origins, "label=Debian");

    for parameter in [
        "init=/bin/sh",
        "systemd.debug-shell",
        "LD_PRELOAD=/tmp/x.so",
        "rd.break",
    ] {
        assert_mentions(
            host.refusal([add_parameters(&[parameter])]),
            "as root at boot",
        );
    }
    assert_mentions(
        host.refusal([add_parameters(&["a=$(id)"])]),
        "is not a parameter",
    );
    assert_mentions(
        host.refusal([add_parameters(&["systemd.mask=sysknifed.socket"])]),
        "part of sysknife",
    );

    host.undo(&done);
    assert!(!host.holds(
        "grep madvise /boot/grub/grub.cfg || test -e /etc/apt/apt.conf.d/zz-sysknife-upgrades"
    ));
}

#[test]
fn boot_parameters_and_upgrades_follow_the_ways_of_red_hat() {
    let host = TestHost::boot();
    // Debian has dnf-automatic's code but not its timer, and no grubby.
    host.sh(
        r"apt-get -qq install dnf; rm /etc/os-release; echo ID=fedora >/etc/os-release; cd /usr/lib/systemd/system
        printf '[Service]\nExecStart=true\n' >dnf-automatic.service
        printf '[Timer]\nOnCalendar=daily\n[Install]\nWantedBy=timers.target\n' >dnf-automatic.timer
        install /opt/guest/grubby /usr/sbin; mkdir -p /boot/loader/entries; cd /boot/loader/entries
        echo ro console=tty0 loglevel=3 quiet >new; echo ro loglevel=4 >old",
    );
    let state = "cat /boot/loader/entries/* | tr ' ' '\n' | sort; cat /etc/dnf/automatic.conf";
    let before = host.sh(state);
    let done = host.job([
        add_parameters(&["loglevel=7", "console=ttyS0"]),
        step("boot.remove_parameters", json!({"parameters": ["quiet"]})),
        step("upgrades.enable", json!({})),
    ]);
    assert_eq!(
        host.sh("sort -u /boot/loader/entries/*"),
        "ro console=tty0 loglevel=7 console=ttyS0"
    );
    let asked = "from dnf.automatic.main import AutomaticConfig as C; c = C().commands; print(c.apply_updates, c.upgrade_type)";
    assert_eq!(host.sh(&format!("python3 -c '{asked}'")), "True security");

    let off = host.job([step("upgrades.disable", json!({}))]);
    assert!(!host.holds("systemctl is-enabled dnf-automatic.timer"));
    host.undo(&off);
    host.undo(&done);
    assert_eq!(host.sh(state), before);
}

#[test]
fn job_45_runs_two_containers_on_one_network() {
    let host = TestHost::boot();
    host.sh(PODMAN);
    let run = |name, network, command: &[&str]| {
        step(
            "container.run",
            json!({"name": name, "image": IMAGE, "network": network, "command": command}),
        )
    };
    let idle = ["/bin/busybox", "sleep", "1d"];
    assert_mentions(
        host.refusal([run("app", "shop", &idle)]),
        "container.create_network",
    );
    assert_mentions(host.refusal([run("app", "host", &idle)]), "not a mode");

    let done = host.job([
        step("container.create_network", json!({"name": "shop"})),
        run(
            "store",
            "shop",
            &["/bin/busybox", "httpd", "-f", "-h", "/etc"],
        ),
        run("app", "shop", &idle),
        unit("service.enable", "container-app"),
        unit("service.start", "container-app"),
        step(
            "program.run",
            json!({"command": ["/usr/bin/podman", "exec", "app", "/bin/busybox", "wget", "-O", "/hosts", "http://store/hosts"],
                   "undo": ["/usr/bin/podman", "exec", "app", "/bin/busybox", "unlink", "/hosts"]}),
        ),
    ]);
    assert_mentions(host.sh("podman exec app /bin/busybox cat /hosts"), "store");
    let listed = host.agent().read("container.list", json!({}));
    assert_eq!(listed["containers"][0]["networks"], json!(["shop"]));
    let remove = step("container.remove_network", json!({"name": "shop"}));
    assert_mentions(host.refusal([remove]), "runs its container on shop");

    host.undo(&done);
    assert!(!host.holds("podman network exists shop"));
}
