use sysknife_vm_tests::ratings;

use crate::prelude::*;

const MIB: u64 = 1 << 20;

#[test]
fn job_11_adds_swap_and_sets_swappiness() {
    let host = vm();
    let mut agent = host.agent();
    assert_omits(agent.read("swap.list", json!({})), "/swapfile");
    assert_eq!(
        agent.read("sysctl.get", json!({"key": "vm.swappiness"}))["value"],
        "60"
    );
    host.job([
        step("swap.add", json!({"path": "/swapfile", "size": "128M"})),
        step("sysctl.set", json!({"key": "vm.swappiness", "value": "10"})),
    ]);
    let listed = agent.read("swap.list", json!({}));
    assert_eq!(
        item(&listed["swap"], "path", "/swapfile")["bytes"],
        128 * MIB - 4096
    );

    host.reboot();
    assert_mentions(host.sh("swapon --show --raw"), "/swapfile file 128M");
    assert_eq!(
        host.sh("sysctl -n vm.swappiness; stat -c %a /swapfile"),
        "10\n600"
    );

    host.job([step(
        "swap.remove",
        json!({"path": "/swapfile", "delete": true}),
    )]);
    assert!(!host.exists("/swapfile") && !host.holds("grep /swapfile /etc/fstab /proc/swaps"));
    ratings::assert_all_listed();
}

#[test]
fn job_12_grows_a_logical_volume_and_its_file_system() {
    let host = vm();
    host.job([
        step(
            "lvm.create_group",
            json!({"group": "app", "devices": ["/dev/vde"]}),
        ),
        step(
            "lvm.create_volume",
            json!({"group": "app", "name": "db-1", "size": "320M"}),
        ),
        step(
            "disk.format",
            json!({"device": "/dev/app/db-1", "file_system": "xfs"}),
        ),
        step(
            "mount.add",
            json!({"device": "/dev/app/db-1", "path": "/srv/db"}),
        ),
    ]);
    host.sh("echo rows >/srv/db/table");

    let mut agent = host.agent();
    let disks = agent.read("system.disks", json!({}));
    assert_eq!(
        item(&disks["disks"], "mount_point", "/srv/db")["device"],
        "/dev/mapper/app-db--1"
    );
    let lvm = agent.read("lvm.list", json!({}));
    assert_eq!(item(&lvm["groups"], "name", "app")["free_bytes"], 700 * MIB);
    assert_eq!(
        item(&lvm["volumes"], "device", "/dev/app/db-1")["bytes"],
        320 * MIB
    );
    assert_eq!(item(&lvm["devices"], "device", "/dev/vde")["group"], "app");
    let grow = |size| {
        step(
            "lvm.grow_volume",
            json!({"group": "app", "name": "db-1", "size": size}),
        )
    };
    host.job([grow("800M")]);

    assert_eq!(
        host.sh("lvs --noheadings -o lv_size app/db-1").trim(),
        "800.00m"
    );
    host.sh("test $(df -m --output=size /srv/db | tail -n1) -gt 700; grep rows /srv/db/table");
    assert_mentions(agent.try_plan([grow("500M")]).unwrap_err(), "never shrunk");
    ratings::assert_all_listed();
}

#[test]
fn job_13_partitions_formats_and_mounts_a_new_disk() {
    let host = vm();
    let fstab = host.sh("cat /etc/fstab");
    let disks = host.agent().read("disk.list", json!({}));
    let disk = item(&disks["disks"], "device", "/dev/vdf");
    assert!(
        disk["bytes"] == 1024 * MIB && disk["holds"].is_null() && disk["children"].is_null(),
        "{disk}"
    );
    let steps = [
        step("disk.partition", json!({"disk": "/dev/vdf"})),
        step(
            "disk.format",
            json!({"device": "/dev/vdf1", "file_system": "ext4", "label": "data"}),
        ),
        step(
            "mount.add",
            json!({"device": "/dev/vdf1", "path": "/srv/data"}),
        ),
    ];
    host.job(steps.clone());
    host.sh("echo kept >/srv/data/file");
    assert!(host.sh("cat /etc/fstab").starts_with(&fstab));

    host.reboot();
    // With nofail, the boot does not wait for it.
    eventually("it is mounted", || host.holds("findmnt /srv/data"));
    assert_eq!(
        host.sh("findmnt -rno SOURCE,FSTYPE /srv/data; cat /srv/data/file"),
        "/dev/vdf1 ext4\nkept"
    );
    let mut agent = host.agent();
    let disks = agent.read("disk.list", json!({}));
    let partition = &item(&disks["disks"], "device", "/dev/vdf")["children"][0];
    assert!(
        partition["mount_point"] == "/srv/data" && partition["label"] == "data",
        "{partition}"
    );
    assert_state(&agent.try_plan(steps).unwrap(), "unchanged");
    ratings::assert_all_listed();
}
