//! These need a virtual machine, and use its disks /dev/vda to /dev/vdd.

use serde_json::json;

use super::{Table, case};

#[rustfmt::skip]
pub fn tables() -> Vec<Table> {
    let disks = Table {
        setup: r"printf '\n# kept as it is \r\n\n' >>/etc/fstab",
        snapshot: "files /etc/fstab /srv/case /case.swap | grep -v 'case.swap$'; findmnt -rno TARGET,SOURCE | grep /srv/ || :; swapon --show=NAME,PRIO",
        cases: vec![
            case("", "disk.partition", json!({"disk": "/dev/vda", "size": "100M"}), "label: gpt",
                "test $(blockdev --getsize64 /dev/vda1) = 104857600").cannot_be_undone()
                .broken_by("udevadm settle; partx --delete /dev/vda1", "partx --add /dev/vda; udevadm settle"),
            case("", "disk.format", json!({"device": "/dev/vda1", "label": "case"}), "/dev/vda1 (100 MiB) is overwritten",
                "test \"$(blkid -p -o value -s LABEL -s TYPE /dev/vda1 | xargs)\" = 'case ext4'").cannot_be_undone()
                .broken_by("e2label /dev/vda1 other", "e2label /dev/vda1 case; udevadm settle"),
            case("", "mount.add", json!({"device": "/dev/vda1", "path": "/srv/case"}), "/srv/case ext4 nodev,nosuid,nofail 0 2",
                "findmnt -M /srv/case -S /dev/vda1 | grep nosuid && findmnt --fstab -M /srv/case -S UUID=$(blkid -o value -s UUID /dev/vda1)")
                .broken_by("mount -o remount,suid /srv/case", "mount -o remount,nosuid /srv/case"),
            case("mkdir /srv/case; echo 'LABEL=\"case\"\t/srv/case/  ext4 noatime,nofail' >>/etc/fstab; mount /srv/case",
                "disk.grow_partition", json!({"partition": "/dev/vda1"}), "resize2fs /dev/vda1",
                "test $(df -m --output=size /srv/case | tail -n1) -gt 900").cannot_be_undone()
                .broken_by("umount /srv/case; mkfs.ext4 -qF -L case /dev/vda1 100M; mount /dev/vda1 /srv/case -o noatime",
                    "resize2fs /dev/vda1"),
            case("", "mount.remove", json!({"path": "/srv/case"}), "/srv/case: mounted → not mounted",
                "! findmnt /srv/case && ! findmnt --fstab /srv/case && ! systemctl is-enabled srv-case.mount")
                .broken_by("printf '[Mount]\nWhat=/dev/vda1\nWhere=/srv/case\n[Install]\nWantedBy=local-fs.target\n' \
                    >/etc/systemd/system/srv-case.mount; systemctl enable srv-case.mount",
                    "rm /etc/systemd/system/{,*/}srv-case.mount; systemctl daemon-reload"),
            case("", "swap.add", json!({"path": "/case.swap", "size": "32M"}), "+/case.swap none swap",
                "swapon --show | grep ^/case.swap && test $(stat -c %a:%s /case.swap) = 600:33554432")
                .broken_by("swapoff /case.swap", "swapon /case.swap"),
            case("mkswap -q /dev/vdd; swapon -p 7 /dev/vdd; echo UUID=$(blkid -p -o value -s UUID /dev/vdd) none swap nofail >>/etc/fstab",
                "swap.remove", json!({"path": "/dev/vdd"}), "in use → not in use",
                "! swapon --show | grep /dev/vdd && ! findmnt --fstab --evaluate --types swap | grep 'vdd\\|by-path'")
                .broken_by("echo $(find -L /dev/disk/by-path -samefile /dev/vdd | head -1) none swap nofail >>/etc/fstab",
                    "sed -i /by-path/d /etc/fstab"),
        ],
    };
    let volumes = Table {
        setup: "",
        snapshot: "pvs -o pv_name,vg_name,lv_name,seg_size; wipefs /dev/vdb /dev/vdc -O DEVICE,TYPE",
        cases: vec![
            case("", "lvm.create_group", json!({"group": "case", "devices": ["/dev/vdb"]}), "volume group case: missing → exists",
                "vgs case").broken_by("vgrename case other", "vgrename other case"),
            case("vgcreate case /dev/vdb", "lvm.extend_group", json!({"group": "case", "devices": ["/dev/vdc"]}), "vgextend case /dev/vdc",
                "test $(vgs --noheadings -o pv_count case) = 2")
                .broken_by("vgreduce case /dev/vdc", "vgextend case /dev/vdc"),
            case("", "lvm.create_volume", json!({"group": "case", "name": "a-b", "size": "101M"}), "--size=104m",
                "lvs case/a-b && test -b /dev/case/a-b")
                .broken_by("lvchange -an case/a-b", "lvchange -ay case/a-b"),
            case("lvcreate -y -n idle -L 40m case; mkfs.ext4 -q /dev/case/idle",
                "lvm.grow_volume", json!({"group": "case", "name": "idle", "size": "79M"}), "from 40 MiB to 80 MiB",
                "dumpe2fs -h /dev/case/idle | grep 'Block count: *81920'").cannot_be_undone()
                .broken_by("resize2fs -f /dev/case/idle 40M", "resize2fs -f /dev/case/idle"),
        ],
    };
    let modules = Table {
        setup: "",
        snapshot: "files /etc/modprobe.d /etc/modules-load.d; grep -oE '^(dummy|nlmon) ' /proc/modules || :",
        cases: vec![
            case("printf 'blacklist nlmon\\ninstall nlmon /bin/false\\n' >/etc/modprobe.d/sysknife-nlmon.conf",
                "kernel.load_module", json!({"module": "nlmon"}), "more rights than root",
                "test -d /sys/module/nlmon && grep -rx nlmon /etc/modules-load.d && modprobe -bD nlmon | grep insmod")
                .broken_by("echo blacklist nlmon >/etc/modprobe.d/other.conf", "rm /etc/modprobe.d/other.conf"),
            case("modprobe dummy", "kernel.block_module", json!({"module": "dummy"}), "loaded → not loaded",
                "! test -d /sys/module/dummy && modprobe -D dummy | grep 'install /bin/false'")
                .broken_by("echo install dummy modprobe --ignore-install dummy >/etc/modprobe.d/a.conf", "rm /etc/modprobe.d/a.conf"),
        ],
    };
    let shares = Table {
        setup: "apt-get -qq install nfs-kernel-server; mkdir /srv/export; echo hello >/srv/export/page
            exportfs -o rw,fsid=7 127.0.0.1:/srv/export",
        snapshot: "files /etc/fstab /srv/share; findmnt -rno TARGET | grep /srv/ || :",
        cases: vec![
            case("", "mount.nfs", json!({"source": "127.0.0.1:/srv/export", "path": "/srv/share", "read_only": true}),
                "+127.0.0.1:/srv/export /srv/share nfs ro,nodev,nosuid,nofail,_netdev 0 0",
                "grep hello /srv/share/page && systemctl show -P WantedBy srv-share.mount | grep remote-fs")
                .broken_by("umount /srv/share", "mount /srv/share"),
        ],
    };
    vec![disks, volumes, modules, shares]
}
