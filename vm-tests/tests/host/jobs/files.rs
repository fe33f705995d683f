mod guards;

use crate::prelude::*;

#[test]
fn job_02_finds_out_why_the_disk_is_full_and_frees_space() {
    let host = TestHost::boot();
    // sysknife's own log is on the disk that fills up.
    host.sh(
        "mkdir /srv/disk /var/log/app; mount -t tmpfs -o size=100m,mode=755 app /srv/disk
        mkdir /srv/disk/app; mount --bind /srv/disk/app /var/log/app",
    );
    host.configure(r#"state_dir = "/srv/disk/sysknife""#);
    host.sh("sysknife doctor; cd /var/log/app
        mkdir old; for n in 1 2 3; do head -c 4M /dev/zero >old/$n.gz; done; touch -d '40 days ago' old/[12].gz
        head -c 20M /dev/zero >core; cat /dev/zero >debug.log || true
        systemd-run -q -u app -p StandardOutput=append:/var/log/app/debug.log \
            bash -c 'while sleep 0.02; do echo alive; done'");
    assert!(!host.holds("echo x >/var/log/app/old/3.gz.new"));

    let mut agent = host.agent();
    let disks = agent.read("system.disks", json!({}));
    let full = disks["disks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|disk| disk["mount_point"] == "/srv/disk")
        .unwrap();
    assert_eq!(full["available_bytes"], 0);
    let usage = agent.read("tree.usage", json!({"path": "/var/log/app"}));
    assert!(usage["bytes"].as_u64() > Some(80 << 20));
    assert_eq!(usage["largest_files"][0]["path"], "/var/log/app/debug.log");
    assert_eq!(usage["largest_files"][1]["path"], "/var/log/app/core");
    assert_eq!(usage["largest_folders"][0]["bytes"], 12 << 20);

    let done = host.job([
        step("file.truncate", json!({"path": "/var/log/app/debug.log"})),
        step("file.discard", json!({"path": "/var/log/app/core"})),
        step(
            "tree.prune",
            json!({"path": "/var/log/app/old", "older_than_days": 30, "pattern": "*.gz"}),
        ),
        step("journal.vacuum", json!({"keep_megabytes": 50})),
        step("journal.limit", json!({"megabytes": 100})),
    ]);
    assert_eq!(
        host.sh("cd /var/log/app; find . -type f -size +1M"),
        "./old/3.gz"
    );
    assert!(host.holds("test $(df --output=avail -k /var/log/app | tail -1) -ge 76800"));
    eventually("the program logs again", || {
        host.holds("grep -q alive /var/log/app/debug.log")
    });
    let journal = agent.read("journal.usage", json!({}));
    assert_eq!(journal["max_on_disk"], "100M");
    assert!(
        journal["on_disk_bytes"].as_u64().unwrap() + journal["in_memory_bytes"].as_u64().unwrap()
            > 0
    );
    assert_mentions(
        agent.show(done["txn"].as_str().unwrap()),
        "Cannot be undone",
    );

    // The log grows between the preview and the run, which does not make the plan stale.
    let txn = agent.plan([step(
        "file.truncate",
        json!({"path": "/var/log/app/debug.log"}),
    )]);
    host.approve(&txn);
    host.sh("head -c 5M /dev/zero >>/var/log/app/debug.log");
    assert_state(&agent.execute(&txn), "succeeded");
    assert!(host.holds("test $(stat -c %s /var/log/app/debug.log) -lt 100000"));
}

#[test]
fn job_23_fixes_ownership_and_modes_under_a_web_root() {
    const STATE: &str = "find /var/www -printf '%p %m %u:%g\n' -type f -exec cat {} + | sort";
    let host = TestHost::boot();
    host.sh("mkdir -p /var/www/site/{img,uploads}; cd /var/www/site; echo hi >index.html; echo png >img/logo.png
        chown -R carol: img; chmod 700 img; chmod 600 index.html; chmod 777 uploads img/logo.png");
    let before = host.sh(STATE);
    assert_ne!(
        host.run_as("www-data", "cat /var/www/site/index.html").code,
        Some(0)
    );

    let listing = host
        .agent()
        .read("file.list", json!({"path": "/var/www/site"}));
    assert_eq!(listing["entries"][0]["owner"], "carol");
    let done = host.job([
        step("file.write", json!({"path": "/var/www/site/robots.txt", "content": "all\n"})),
        step(
            "tree.permissions",
            json!({"path": "/var/www/site", "owner": "root", "group": "www-data", "file_mode": "0640", "folder_mode": "0750"}),
        ),
        step("tree.permissions", json!({"path": "/var/www/site/uploads", "owner": "www-data"})),
    ]);
    let served = host.run_as(
        "www-data",
        "cd /var/www/site; cat index.html img/* robots.txt; test -w uploads -a ! -w img",
    );
    assert_eq!(served.succeeded(), "hi\npng\nall\n");
    assert_eq!(host.sh("find /var/www/site -perm /027"), "");

    host.sh("chmod 604 /var/www/site/index.html");
    let refusal = host
        .agent_of("root")
        .attempt("undo", json!({"txn": done["txn"]}));
    let shown = refusal.map_or_else(
        |refused| refused.to_string(),
        |undo| host.approve(undo["txn"].as_str().unwrap()),
    );
    assert_mentions(
        shown,
        "index.html was root:www-data 0640, and is root:www-data 0604",
    );
    host.sh("chmod 640 /var/www/site/index.html");
    host.undo(&done);
    assert_eq!(host.sh(STATE), before);
}

#[test]
fn every_compression_is_packed_and_unpacked_and_a_missing_program_is_named() {
    let host = TestHost::boot();
    host.sh(
        "mkdir /srv/site; echo page >/srv/site/index.html; cd /srv/site
        python3 -m tarfile --create ../site.tar.bz2 index.html",
    );
    let pack = |kind| {
        step(
            "archive.create",
            json!({"path": "/srv/site", "archive": format!("/srv/site.tar.{kind}")}),
        )
    };
    let unpack = |kind| {
        step(
            "archive.extract",
            json!({"archive": format!("/srv/site.tar.{kind}"), "path": format!("/srv/{kind}")}),
        )
    };
    let mut agent = host.agent();
    assert_mentions(
        agent.try_plan([unpack("bz2")]).unwrap_err(),
        "install the package `bzip2`",
    );
    assert_mentions(
        agent.try_plan([pack("zst")]).unwrap_err(),
        "install the package `zstd`",
    );

    host.sh("apt-get -qq install xz-utils zstd busybox-static; ln -s busybox /usr/bin/bzip2; rm /srv/site.tar.bz2");
    host.job(["bz2", "xz", "zst"].map(pack));
    host.sh(
        "cd /srv; bzip2 -t site.tar.bz2; xz --test site.tar.xz; zstd --quiet --test site.tar.zst",
    );
    host.job(["bz2", "xz", "zst"].map(unpack));
    assert_eq!(
        host.sh("cat /srv/{bz2,xz,zst}/index.html | xargs"),
        "page page page"
    );
}
