use serde_json::json;

use super::{Table, case};

/// Installs certbot, and starts Pebble, an ACME authority, at [`ACME_DIRECTORY`]. It validates over port 80.
pub const ACME: &str = r#"apt-get -qq install certbot pebble
    echo '127.0.0.1 shop.test www.shop.test' >>/etc/hosts
    mkdir /opt/pebble && cd /opt/pebble
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=localhost -addext subjectAltName=DNS:localhost
    cat cert.pem >>/etc/ssl/certs/ca-certificates.crt
    echo '{"pebble": {"listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
        "certificate": "cert.pem", "privateKey": "key.pem", "httpPort": 80, "tlsPort": 443}}' >config.json
    systemd-run --same-dir -E PEBBLE_VA_NOSLEEP=1 -E PEBBLE_WFE_NONCEREJECT=0 -E PEBBLE_AUTHZREUSE=0 pebble -config config.json
    curl -sS --retry 30 --retry-delay 1 --retry-connrefused https://localhost:15000/roots/0 >root.pem"#;
pub const ACME_DIRECTORY: &str = "https://localhost:14000/dir";

/// Installs Podman, builds an image of BusyBox and serves it as [`IMAGE`]. The settings let Podman run inside nspawn.
pub const PODMAN: &str = r#"apt-get -qq install podman crun busybox-static netavark aardvark-dns iptables
    cd /etc/containers; rm -rf /var/lib/containers
    printf '[storage]\ndriver="vfs"\nrunroot="/run/containers/storage"\ngraphroot="/var/lib/containers/storage"\n' >storage.conf
    printf '[containers]\ncgroups="disabled"\nkeyring=false\n' >containers.conf
    printf '[[registry]]\nlocation="localhost:5000"\ninsecure=true\n' >registries.conf.d/local.conf
    mkdir -p /opt/image/bin /opt/registry/v2/busybox/{blobs,manifests}; cd /opt/registry/v2/busybox
    cp /bin/busybox /opt/image/bin; tar -C /opt/image -cf /opt/image.tar .
    podman import -q --change STOPSIGNAL=SIGKILL /opt/image.tar localhost/built
    podman push -q localhost/built dir:/opt/pushed; podman rmi localhost/built
    mv /opt/pushed/manifest.json manifests/1
    for blob in /opt/pushed/*; do mv $blob blobs/sha256:${blob##*/}; done
    systemd-run --working-directory=/opt/registry python3 -c 'import http.server as s
s.SimpleHTTPRequestHandler.extensions_map[""] = "application/vnd.oci.image.manifest.v1+json"
s.ThreadingHTTPServer(("127.0.0.1", 5000), s.SimpleHTTPRequestHandler).serve_forever()'
    curl -sS --retry 30 --retry-delay 1 --retry-connrefused localhost:5000/v2/"#;
pub const IMAGE: &str = "localhost:5000/busybox:1";

pub fn tables() -> Vec<Table> {
    vec![units(), timers(), containers()]
}

#[rustfmt::skip]
fn units() -> Table {
    let demo = || json!({"unit": "demo"});
    let setup = "printf '[Service]\nExecStart=sleep infinity\nExecReload=touch /run/demo-reloaded\n[Install]\nWantedBy=multi-user.target\n' \
        >/etc/systemd/system/demo.service";
    let snapshot = "files /etc/systemd/system /etc/unit-environment
        systemctl show -p LoadState,Restart,MemoryMax,TasksMax,EnvironmentFiles demo app fstrim; systemctl is-active demo || true";
    Table { setup, snapshot, cases: vec![
        case("", "service.start", demo(), "demo.service: inactive → active", "systemctl is-active demo")
            .broken_by("systemctl kill -s KILL demo; while systemctl is-active demo; do sleep 0.1; done", "systemctl start demo"),
        case("", "service.restart", demo(), "Cannot be fully undone", "systemctl is-active demo").always_runs(),
        case("systemctl start demo", "service.stop", demo(), "active → inactive", "! systemctl is-active demo")
            .broken_by("systemctl start demo", "systemctl stop demo"),
        case("", "service.reload", demo(), "Run: systemctl reload", "test -e /run/demo-reloaded").always_runs(),
        case("", "service.enable", demo(), "at boot: disabled → enabled", "systemctl is-enabled demo")
            .broken_by("rm /etc/systemd/system/multi-user.target.wants/demo.service", "systemctl enable demo"),
        case("systemctl enable demo", "service.disable", demo(), "enabled → disabled", "! systemctl is-enabled demo")
            .broken_by("cd /etc/systemd/system; ln -s $PWD/demo.service multi-user.target.wants", "systemctl disable demo"),
        case("echo -e '[Unit]\\nDescription=Edited' >>/etc/systemd/system/demo.service", "service.reload_units", json!({}),
            "daemon-reload", "systemctl show demo | grep Description=Edited").always_runs(),
        case("", "service.mask", json!({"unit": "fstrim"}), "not masked → masked", "systemctl is-enabled fstrim | grep masked")
            .broken_by("systemctl unmask fstrim", "systemctl mask fstrim"),
        case("systemctl mask fstrim", "service.unmask", json!({"unit": "fstrim"}), "masked → not masked",
            "systemctl is-enabled fstrim | grep static")
            .broken_by("systemctl mask --runtime fstrim", "systemctl unmask --runtime fstrim"),
        case("! systemd-run --wait --unit broken false", "service.reset_failed", json!({"unit": "broken"}),
            "failed → not failed", "! systemctl is-failed broken").leaves_nothing_to_undo()
            .broken_by("! systemd-run --wait --unit broken false", "systemctl reset-failed"),
        case("", "unit.create", json!({"name": "app", "command": ["/bin/sleep", "1 d"], "user": "carol", "restart": "always"}),
            r#"This runs new code as carol: /bin/sleep "1 d""#, "systemctl show app | grep -x User=carol")
            .broken_by("/opt/guest/override app.service [Service] User=root", "/opt/guest/override app.service"),
        case("", "unit.override", json!({"unit": "demo", "settings": ["Restart=always"], "unit_settings": ["After=ssh.service"]}),
            "+Restart=always", "systemctl show demo | grep -x Restart=always && systemctl show -P After demo | grep ssh")
            .broken_by("/opt/guest/override demo.service [Service] Restart=no", "/opt/guest/override demo.service"),
        case("", "unit.limit", json!({"unit": "demo", "memory_mib": 64, "cpu_percent": 50, "tasks": 9}), "+MemoryMax=64M",
            "systemctl show demo | grep -cxE 'MemoryMax=67108864|CPUQuotaPerSecUSec=500ms|TasksMax=9' | grep 3")
            .broken_by("/opt/guest/override demo.service [Service] TasksMax=99", "/opt/guest/override demo.service"),
        case("", "unit.limit", json!({"unit": "user-1002.slice", "memory_mib": 64}), "+[Slice]",
            "systemctl show -P MemoryMax user-1002.slice | grep 67108864")
            .broken_by("/opt/guest/override user-1002.slice [Slice] MemoryMax=1G", "/opt/guest/override user-1002.slice"),
        case("", "unit.set_environment", json!({"unit": "demo", "variables": ["PORT=80"]}), "root:root 0600",
            "grep PORT= $(systemctl show -P EnvironmentFiles demo | cut -d' ' -f1) /dev/null")
            .broken_by("/opt/guest/override demo.service [Service] EnvironmentFile=", "/opt/guest/override demo.service"),
        case("mkdir /etc/systemd/system/demo.service.d; cd $_; printf '[Service]\nRestart=always\n' >override.conf; systemctl daemon-reload",
            "unit.remove_override", demo(), "-Restart=always", "systemctl show demo | grep -x Restart=no")
            .broken_by("cd /etc/systemd/system/demo.service.d; printf '[Service]\nRestart=always\n' >override.conf
                systemctl daemon-reload; rm override.conf", "systemctl daemon-reload"),
        case("", "unit.delete", demo(), "Delete /etc/systemd/system/demo.service.d/override.conf",
            "! systemctl is-active demo && ! find /etc/systemd -name 'demo*' | grep .")
            .broken_by("systemd-run -q --unit demo sleep 1d", "systemctl stop demo"),
        case("cp /bin/sleep '/opt/hog(1)'; systemd-run -p Type=exec --unit hog '/opt/hog(1)' 1d", "process.signal", json!({"name": "hog(1)"}),
            "of root, in hog.service: /opt/hog(1) 1d", "! pgrep hog && systemctl is-active demo").cannot_be_undone()
            .broken_by("systemd-run -q -p Type=exec --unit hog '/opt/hog(1)' 1d", "systemctl stop hog"),
    ] }
}

#[rustfmt::skip]
fn timers() -> Table {
    let setup = "cd /etc/systemd/system
        printf '[Service]\nExecStart=true\n' >old.service
        printf '[Timer]\nOnCalendar=daily\n[Install]\nWantedBy=timers.target\n' >old.timer; systemctl enable --now old.timer";
    let snapshot = "files /etc/systemd
        systemctl show -p ActiveState,TimersCalendar old.timer new.timer | cut -d';' -f1";
    Table { setup, snapshot, cases: vec![
        case("", "timer.create", json!({"name": "new", "schedule": "sun 3:00", "command": ["/bin/true"]}), "+OnCalendar=Sun *-*-* 03:00:00",
            "systemctl is-enabled new.timer && systemctl show -P NextElapseUSecRealtime new.timer | grep 'Sun .* 03:00'")
            .broken_by("/opt/guest/override new.timer [Timer] OnCalendar= OnCalendar=05:00", "/opt/guest/override new.timer"),
        case("", "timer.reschedule", json!({"name": "old", "schedule": "04:15"}), "+OnCalendar=*-*-* 04:15:00",
            "systemctl show -P NextElapseUSecRealtime old.timer | grep 04:15")
            .broken_by("/opt/guest/override old.timer [Timer] OnCalendar= OnCalendar=05:00", "/opt/guest/override old.timer"),
        case("", "timer.delete", json!({"name": "old.timer"}), "Delete /etc/systemd/system/old.service",
            "! systemctl is-active old.timer && ! find /etc/systemd -name 'old.*' | grep .")
            .broken_by("systemd-run -q --unit old --on-calendar=daily true", "systemctl stop old.timer"),
    ] }
}

#[rustfmt::skip]
fn containers() -> Table {
    let snapshot = "files /etc/systemd/system /etc/unit-environment; podman images -q; podman ps --all --format '{{.Names}}'";
    Table { setup: PODMAN, snapshot, cases: vec![
        case("", "container.pull", json!({"image": IMAGE}), "absent → present", "podman image exists localhost:5000/busybox:1")
            .broken_by("podman tag localhost:5000/busybox:1 spare; podman untag spare localhost:5000/busybox:1",
                "podman tag spare localhost:5000/busybox:1; podman rmi spare"),
        case("", "container.run", json!({"name": "idle", "image": IMAGE, "command": ["/bin/busybox", "sleep", "1d"], "variables": ["A=b c"]}),
            "+ExecStart=/usr/bin/podman run", "podman exec idle /bin/busybox env | grep -x 'A=b c'")
            .broken_by("systemctl stop container-idle", "systemctl start container-idle"),
        case(r#"cat >/etc/systemd/system/container-old.service <<END
[Service]
Type=notify
NotifyAccess=all
Environment=PODMAN_SYSTEMD_UNIT=%n
ExecStart=podman run -d --sdnotify=conmon --name old localhost:5000/busybox:1 /bin/busybox sleep 1d
ExecStopPost=podman rm -f old
ExecStop=podman stop old
END
            systemctl start container-old"#, "container.remove", json!({"name": "old"}), "outside its volumes is lost",
            "! podman container exists old && ! systemctl is-failed container-old && ! systemctl cat container-old")
            .broken_by("podman create --name old localhost:5000/busybox:1 /bin/busybox", "podman rm old"),
    ] }
}
