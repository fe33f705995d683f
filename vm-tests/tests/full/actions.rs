use crate::prelude::*;

#[test]
fn every_change_to_disks_is_previewed_applied_found_unchanged_and_undone() {
    let host = vm();
    for table in cases::disks::tables() {
        table.check(&host);
    }
}

#[track_caller]
fn assert_refused(agent: &mut Agent, action: &str, args: Value, cause: &str) {
    assert_mentions(agent.try_plan([step(action, args)]).unwrap_err(), cause);
}

#[test]
fn data_is_destroyed_only_on_request_and_never_while_in_use() {
    let host = vm();
    host.sh(
        "printf ',100M\n,100M\n' | sfdisk -q --lock --label gpt /dev/vdg; udevadm settle
        mkfs.ext4 -q -L precious /dev/vdg1; mkdir /mnt/held; mount /dev/vdg1 /mnt/held
        vgcreate held /dev/vdg2; udevadm settle",
    );
    let agent = &mut host.agent();
    let mounted = "/dev/vdg1 is in use: it is mounted at /mnt/held";
    assert_refused(
        agent,
        "disk.format",
        json!({"device": "/dev/vdg1", "erase": true}),
        mounted,
    );
    assert_refused(
        agent,
        "disk.partition",
        json!({"disk": "/dev/vdg", "erase": true}),
        mounted,
    );
    assert_refused(
        agent,
        "disk.format",
        json!({"device": "/dev/nvme0n1", "erase": true}),
        "it is mounted at /",
    );
    let group = json!({"group": "other", "devices": ["/dev/vdg2"], "erase": true});
    assert_refused(
        agent,
        "lvm.create_group",
        group,
        "part of the volume group held",
    );
    assert_refused(
        agent,
        "disk.format",
        json!({"device": "/dev/vdh", "label": "precious"}),
        "already has the label",
    );
    let volume = json!({"group": "held", "name": "big", "size": "1G"});
    assert_refused(agent, "lvm.create_volume", volume, "only 96 MiB free");

    host.job([
        step(
            "disk.partition",
            json!({"disk": "/dev/vdg", "number": 3, "purpose": "swap"}),
        ),
        step(
            "disk.format",
            json!({"device": "/dev/vdg3", "file_system": "swap", "label": "spare"}),
        ),
        step("swap.add", json!({"path": "/dev/vdg3"})),
    ]);
    host.sh("findmnt /mnt/held; grep /dev/vdg3 /proc/swaps; umount /mnt/held; vgremove held");
    let swap = json!({"device": "/dev/vdg3", "erase": true});
    assert_refused(agent, "disk.format", swap.clone(), "it is swap space");
    host.sh("swapoff /dev/vdg3");
    assert_refused(agent, "disk.format", swap, "/etc/fstab names it");

    let release = step("swap.remove", json!({"path": "/dev/vdg3"}));
    let format = |erase| step("disk.format", json!({"device": "/dev/vdg", "erase": erase}));
    let refusal = agent
        .try_plan([release.clone(), format(false)])
        .unwrap_err();
    assert_mentions(&refusal, "/dev/vdg holds data");
    assert_mentions(&refusal, "label precious");

    let txn = agent.plan([release, format(true)]);
    assert_mentions(
        host.approve(&txn),
        "Cannot be undone: everything on /dev/vdg1 (100 MiB, ext4, label precious",
    );
    assert_state(&agent.execute(&txn), "succeeded");
    assert_eq!(host.sh("lsblk -rno NAME,FSTYPE /dev/vdg"), "vdg ext4");

    host.job([
        step(
            "disk.partition",
            json!({"disk": "/dev/vdg", "size": "100M", "purpose": "lvm", "erase": true}),
        ),
        step(
            "lvm.create_group",
            json!({"group": "again", "devices": ["/dev/vdg1"]}),
        ),
    ]);
    host.job([
        step("disk.grow_partition", json!({"partition": "/dev/vdg1"})),
        step(
            "lvm.create_volume",
            json!({"group": "again", "name": "all"}),
        ),
    ]);
    assert_eq!(
        host.sh("lvs --noheadings -o lv_size again/all").trim(),
        "1020.00m"
    );
}

#[test]
fn a_clone_is_not_mounted_by_the_uuid_that_it_shares() {
    let host = vm();
    host.sh("cd /var/tmp; mkfs.ext4 -q first.img 8M; cp first.img copy.img");
    let [first, copy] = ["first", "copy"]
        .map(|name| host.sh(&format!("losetup --find --show /var/tmp/{name}.img")));
    host.sh("udevadm settle");
    let agent = &mut host.agent();
    let mount = json!({"device": copy, "path": "/srv/copy"});

    assert_refused(
        agent,
        "mount.add",
        mount.clone(),
        &format!("has the UUID of {first}"),
    );

    host.sh(&format!("losetup --detach {first}; udevadm settle"));
    agent.plan([step("mount.add", mount)]);
    host.sh(&format!("losetup --detach {copy}"));
}

#[test]
fn work_that_was_left_halfway_is_finished_and_a_mount_gets_the_options_of_its_line() {
    let host = vm();
    host.sh("truncate -s 400M /var/tmp/kept.img; mkdir '/srv/kept data'");
    let disk = host.sh("losetup --find --show --partscan /var/tmp/kept.img");
    let partition = format!("{disk}p1");
    host.sh(&format!(
        "echo , | sfdisk -q --lock --label gpt {disk}; udevadm settle; mkfs.xfs -q -d size=320m {partition}
        udevadm settle; partx --delete {partition}"
    ));

    host.job([step("disk.partition", json!({"disk": disk}))]);
    host.sh(&format!("mount -o ro,noexec {partition} '/srv/kept data'"));
    let mount = || {
        step(
            "mount.add",
            json!({"device": partition, "path": "/srv/kept data"}),
        )
    };
    let mounted = host.job([mount()]);
    let options = || host.sh("findmnt -no VFS-OPTIONS '/srv/kept data'");
    assert_eq!(options(), "rw,nosuid,nodev,relatime");
    host.job([step("disk.grow_partition", json!({"partition": partition}))]);
    host.sh("xfs_info '/srv/kept data' | grep '^data .*blocks=10'");

    host.sh("cp /etc/fstab /root; sed -i '$s/nofail/noauto/' /etc/fstab");
    assert_mentions(
        host.agent().try_plan([mount()]).unwrap_err(),
        "a different line",
    );
    host.sh("cp /root/fstab /etc; mount -t tmpfs cover '/srv/kept data'");
    assert_mentions(
        host.agent().try_plan([mount()]).unwrap_err(),
        "something else is mounted over",
    );
    host.sh("umount '/srv/kept data'");
    host.undo(&mounted);
    assert_eq!(options(), "ro,noexec,relatime");
    host.sh(&format!("umount '/srv/kept data'; losetup --detach {disk}"));
}

#[test]
fn mounts_and_swap_files_stay_off_the_system_and_off_sysknife() {
    let host = vm();
    host.sh("mkdir -p /srv/full; touch /srv/full/file; ln -s /etc /srv/link; install -m 600 /etc/hosts /srv/notes");
    let agent = &mut host.agent_of("root");
    for (path, cause) in [
        ("/var/lib/sysknife/audit", "part of sysknife"),
        ("/var/lib", "part of sysknife"),
        ("/etc/cron.d", "belongs to the system"),
        ("/srv/link/cron.d", "could be redirected"),
        ("/home/alice/data", "could be redirected"),
        ("/tmp/data", "could be redirected"),
        ("/srv/a b", "is not an absolute path"),
        ("/srv/../etc", "is not an absolute path"),
    ] {
        assert_refused(
            agent,
            "mount.add",
            json!({"device": "/dev/vdh", "path": path}),
            cause,
        );
        let swap = agent.try_plan([step("swap.add", json!({"path": path, "size": "16M"}))]);
        assert!(swap.is_err(), "{path}: {swap:?}");
    }
    assert_refused(
        agent,
        "mount.add",
        json!({"device": "/dev/nvme0n1", "path": "/srv/root"}),
        "already mounted at /",
    );
    assert_refused(
        agent,
        "mount.remove",
        json!({"path": "/var"}),
        "part of sysknife",
    );
    assert_refused(
        agent,
        "swap.add",
        json!({"path": "/srv/notes", "size": "16M"}),
        "is not a swap file",
    );
    assert_refused(
        agent,
        "swap.remove",
        json!({"path": "/srv/notes", "delete": true}),
        "is not a swap file",
    );
    assert_refused(
        agent,
        "swap.add",
        json!({"path": "/huge", "size": "1T"}),
        "has no room",
    );
    assert_refused(
        agent,
        "kernel.block_module",
        json!({"module": "ext4"}),
        "built into the kernel",
    );
    assert_refused(
        agent,
        "kernel.block_module",
        json!({"module": "virtio"}),
        "is in use",
    );
    assert_refused(
        agent,
        "kernel.load_module",
        json!({"module": "no_such"}),
        "has no module",
    );

    for (path, cause) in [
        ("/srv/full", "is not empty"),
        ("/srv/fresh", "give disk.format a `label`"),
    ] {
        let mount = step("mount.add", json!({"device": "/dev/vdh", "path": path}));
        let format = step("disk.format", json!({"device": "/dev/vdh"}));
        assert_mentions(agent.try_plan([format, mount]).unwrap_err(), cause);
    }
}
