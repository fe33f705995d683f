use serde_json::json;

use super::{Table, case};

#[rustfmt::skip]
pub fn tables() -> Vec<Table> {
    let setup = "mkdir /srv/t; echo old >/srv/t/kept; chown carol:adm /srv/t/kept
        setfattr -n user.note -v mine /srv/t/kept; setfacl -m u:bob:rw /srv/t/kept";
    let snapshot = "files /srv/t";
    vec![Table { setup, snapshot, cases: vec![
        case("", "file.write", json!({"path": "/srv/t/a/b/new", "content": "x\n", "mode": "0640", "owner": "bob", "group": "adm"}),
            "Create /srv/t/a/b: a folder", "test \"$(stat -c '%a %U %G %s' /srv/t/a/b/new)\" = '640 bob adm 2'")
            .broken_by("chmod o+r /srv/t/a/b/new", "chmod o-r /srv/t/a/b/new"),
        case("", "file.write", json!({"path": "/srv/t/kept", "content": "new\n"}),
            "-old\n", "test $(cat /srv/t/kept) = new")
            .broken_by("echo odd >/srv/t/kept", "echo new >/srv/t/kept"),
        case("", "file.replace", json!({"path": "/srv/t/kept", "old": "ol", "new": "bol"}),
            "+bold", "test $(cat /srv/t/kept) = bold")
            .broken_by("echo old >/srv/t/kept", "echo bold >/srv/t/kept"),
        case("", "file.delete", json!({"path": "/srv/t/kept"}), "Delete /srv/t/kept", "! test -e /srv/t/kept")
            .broken_by("touch /srv/t/kept", "rm /srv/t/kept"),
        case("head -c 9000 /dev/urandom >/srv/t/binary", "file.delete", json!({"path": "/srv/t/binary"}),
            "binary and is not shown", "! test -e /srv/t/binary")
            .broken_by("mkdir /srv/t/binary", "rmdir /srv/t/binary"),
        case("ln -s kept /srv/t/link", "file.delete", json!({"path": "/srv/t/link"}),
            "a link to kept", "test ! -L /srv/t/link -a -f /srv/t/kept")
            .broken_by("ln -s nowhere /srv/t/link", "rm /srv/t/link"),
        case("install -d -o bob -m 751 /srv/t/empty", "file.delete", json!({"path": "/srv/t/empty"}),
            "a folder (bob:root 0751)", "! test -e /srv/t/empty")
            .broken_by("touch /srv/t/empty", "rm /srv/t/empty"),
        case("", "file.directory", json!({"path": "/srv/t/x/y", "mode": "2775", "group": "adm"}),
            "a folder (root:adm 2775)", "test \"$(stat -c '%a %G' /srv/t/x/y)\" = '2775 adm'")
            .broken_by("chmod g-s /srv/t/x/y", "chmod g+s /srv/t/x/y"),
        case("", "file.directory", json!({"path": "/srv/t", "owner": "1001"}),
            "→ a folder (bob:root 0755)", "test $(stat -c %U /srv/t) = bob")
            .broken_by("chown carol /srv/t", "chown bob /srv/t"),
        case("", "file.link", json!({"path": "/srv/t/link", "target": "/etc/hosts"}),
            "→ a link to /etc/hosts", "test $(readlink /srv/t/link) = /etc/hosts")
            .broken_by("ln -sfn /etc/./hosts /srv/t/link", "ln -sfn /etc/hosts /srv/t/link"),
        case("", "file.set_line", json!({"path": "/srv/t/kept", "line": "more"}), "+more", "grep -qx more /srv/t/kept")
            .broken_by("printf 'old\\n#more\\n' >/srv/t/kept", "printf 'old\\nmore\\n' >/srv/t/kept"),
        case("printf '# c\\r\\nPort = 1 # why\\r\\n' >/srv/t/conf", "file.set_line", json!({"path": "/srv/t/conf", "key": "port", "value": "2"}),
            "+Port = 2 # why", "grep -q '^Port = 2 # why.$' /srv/t/conf")
            .broken_by("sed -i 's/^Port/#&/' /srv/t/conf", "sed -i 's/^#Port/Port/' /srv/t/conf"),
        case("", "file.copy", json!({"from": "/srv/t/binary", "to": "/srv/t/c/copy"}),
            "It is binary data, 9 kB, SHA-256 ", "cmp /srv/t/binary /srv/t/c/copy")
            .broken_by("echo >>/srv/t/binary", "truncate -s 9000 /srv/t/binary"),
        case("", "file.move", json!({"from": "/srv/t/kept", "to": "/srv/t/m/moved"}),
            "Delete /srv/t/kept", "test ! -e /srv/t/kept && getfacl -p /srv/t/m/moved | grep -q user:bob:rw")
            .broken_by("touch /srv/t/kept", "rm /srv/t/kept"),
        case("", "file.permissions", json!({"path": "/srv/t/kept", "mode": "0604", "owner": "bob"}),
            "carol:adm 0664 → bob:adm 0604", "test $(stat -c %U%a /srv/t/kept) = bob604")
            .broken_by("chown carol /srv/t/kept", "chown bob /srv/t/kept"),
        case("install -m 4755 /dev/null /srv/t/suid", "file.permissions", json!({"path": "/srv/t/suid", "mode": "0755"}),
            "(root:root 4755) → a file of 0 B (root:root 0755)", "test ! -u /srv/t/suid")
            .broken_by("chmod u+s /srv/t/suid", "chmod u-s /srv/t/suid"),
    ] }, trees()]
}

#[rustfmt::skip]
fn trees() -> Table {
    let setup = "mkdir -p /srv/t/site/a/b /srv/t/logs; cd /srv/t/site; echo one >index; echo two >a/b/$'odd \\n\\xff'; ln index a/twin
        echo three >a/own; ln -s ../index a/link; chown -hR carol:adm a; chmod 2770 a/b; chmod 600 a/own
        setfattr -n user.note -v mine a/own; setfacl -m u:bob:rw a/own; setfacl -d -m u:bob:rx a/b /srv/t
        tar -C /srv/t -czf /srv/site.tgz site";
    let snapshot = "files /srv/t";
    Table { setup, snapshot, cases: vec![
        case("", "tree.permissions", json!({"path": "/srv/t/site", "owner": "www-data", "group": "www-data", "file_mode": "0640", "folder_mode": "0750"}),
            "which changes 3 folders, 2 files, 10 B", "test $(find /srv/t/site -user www-data \\( -perm 640 -o -perm 750 \\) -printf x) = xxxxx")
            .broken_by("chmod 644 /srv/t/site/a/own", "chmod 640 /srv/t/site/a/own"),
        case("", "tree.delete", json!({"path": "/srv/t/site"}), "3 folders, 4 files, 1 link, 18 B", "! test -e /srv/t/site")
            .broken_by("mkdir /srv/t/site", "rmdir /srv/t/site"),
        case("", "file.move", json!({"from": "/srv/t/site", "to": "/srv/t/old/site"}),
            "Move /srv/t/site to /srv/t/old/site", "test -f /srv/t/old/site/index -a ! -e /srv/t/site")
            .broken_by("mkdir /srv/t/site", "rmdir /srv/t/site"),
        case("", "archive.create", json!({"path": "/srv/t/site", "archive": "/srv/t/backups/site.tar.gz"}),
            "which only root can read", "cd /srv/t; test $(stat -c %U%a backups/site.tar.gz) = root600 && tar -C site -dzf backups/site.tar.gz")
            .broken_by("cp -p /srv/t/site/index /srv; echo two >/srv/t/site/index", "cp -p /srv/index /srv/t/site"),
        case("", "archive.extract", json!({"archive": "/srv/site.tgz", "path": "/srv/t/new/app", "owner": "bob", "strip_top_folder": true}),
            "Unpack /srv/site.tgz into the new folder", "cd /srv/t; diff -r site new/app && test $(stat -c %U%a new/app/a/b) = bob750")
            .broken_by("cp -p /srv/t/new/app/index /srv; echo three >/srv/t/new/app/index", "cp -p /srv/index /srv/t/new/app"),
        case("cd /srv/t/logs; touch -d '9 days ago' a.gz b.log; touch c.gz", "tree.prune", json!({"path": "/srv/t", "older_than_days": 7, "pattern": "*.gz"}),
            "/srv/t/logs/a.gz", "test \"$(ls /srv/t/logs | xargs)\" = 'b.log c.gz'").cannot_be_undone()
            .broken_by("touch -d '9 days ago' /srv/t/logs/e.gz", "rm /srv/t/logs/e.gz"),
        case("truncate -s 1G /srv/t/logs/b.log", "file.truncate", json!({"path": "/srv/t/logs/b.log"}),
            "Empty /srv/t/logs/b.log, now 1.1 GB", "test -f /srv/t/logs/b.log -a ! -s /srv/t/logs/b.log").cannot_be_undone()
            .broken_by("echo >>/srv/t/logs/b.log", ": >/srv/t/logs/b.log"),
        case("truncate -s 1G /srv/t/logs/c.gz", "file.discard", json!({"path": "/srv/t/logs/c.gz"}),
            "Delete /srv/t/logs/c.gz, now 1.1 GB", "! test -e /srv/t/logs/c.gz").cannot_be_undone()
            .broken_by("touch /srv/t/logs/c.gz", "rm /srv/t/logs/c.gz"),
        case("truncate -s 1G /srv/t/logs/d", "tree.delete", json!({"path": "/srv/t/logs", "discard": true}),
            "/srv/t/logs/d (1.1 GB)", "! test -e /srv/t/logs").cannot_be_undone()
            .broken_by("mkdir /srv/t/logs", "rmdir /srv/t/logs"),
    ] }
}
