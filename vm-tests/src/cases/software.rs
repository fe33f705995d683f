//! Cases for databases, local packages, cron, certificate authorities, locales and alternatives.

use serde_json::json;

use super::{Table, case};

/// A shell script that may call the functions in `software.sh` and `packages.sh`.
macro_rules! script {
    ($text:literal) => {
        concat!(
            ". /mnt/source/vm-tests/src/cases/software.sh; . /mnt/source/vm-tests/src/cases/packages.sh\n",
            $text
        )
    };
}

/// Put before a shell script, it provides the functions in `software.sh` and `packages.sh`.
pub const FUNCTIONS: &str = script!("");

/// Of ISRG Root X1, which Debian ships.
const ISRG_ROOT: &str = "96bcec06264976f37460779acf28c5a7cfe8a3c0aae11a8ffcee05c0bddf08c6";

pub fn tables() -> Vec<Table> {
    vec![postgres(), settings()]
}

#[rustfmt::skip]
fn postgres() -> Table {
    let setup = script!("start_postgres; sql postgres 'CREATE ROLE reports LOGIN PASSWORD $$r$$'");
    let snapshot = "cd /; runuser -u postgres -- pg_dumpall | grep -v 'restrict '; files /var/backups/db";
    let reports = |privileges: &[&str]| json!({"database": "shop", "role": "reports", "privileges": privileges});
    Table { setup, snapshot, cases: vec![
        case("", "postgres.create_role", json!({"name": "Web app", "password": true}), "CREATE ROLE \"Web app\" LOGIN;",
            script!(r#"sql_as 'Web app' "it's \\ \"ü\"; --" postgres 'SELECT 1'"#)).typing(r#"it's \ "ü"; --"#)
            .broken_by(script!(r#"sql postgres 'ALTER ROLE "Web app" NOLOGIN'"#), script!(r#"sql postgres 'ALTER ROLE "Web app" LOGIN'"#)),
        case("", "postgres.set_password", json!({"name": "shop"}), "Whoever knows the new password",
            script!("sql_as shop brand-new shop 'SELECT 1'")).typing("brand-new").always_runs(),
        case(script!("sql postgres 'CREATE ROLE old LOGIN CREATEDB CONNECTION LIMIT 3 PASSWORD $$o$$ VALID UNTIL $$2099-01-01$$ IN ROLE shop ADMIN reports'"),
            "postgres.drop_role", json!({"name": "old"}), "the role old: present → absent", script!("! sql postgres 'SET ROLE old'"))
            .broken_by(script!("sql postgres 'CREATE ROLE old'"), script!("sql postgres 'DROP ROLE old'")),
        case("", "postgres.create_database", json!({"name": "user", "owner": "shop"}), "CREATE DATABASE \"user\" OWNER \"shop\"",
            script!("sql_as shop old user 'CREATE TABLE t (); DROP TABLE t'"))
            .broken_by(script!(r#"sql postgres 'ALTER DATABASE "user" OWNER TO reports'"#), script!(r#"sql postgres 'ALTER DATABASE "user" OWNER TO shop'"#)),
        case(script!("sql postgres 'DROP ROLE old'"), "postgres.grant", reports(&["connect", "select", "insert"]), "GRANT SELECT, INSERT ON ALL TABLES",
            script!("sql_as reports r shop 'BEGIN; SELECT count(*) FROM orders; INSERT INTO orders VALUES (0); ROLLBACK'"))
            .broken_by(script!("sql shop 'REVOKE SELECT ON orders FROM reports'"), script!("sql shop 'GRANT SELECT ON orders TO reports'")),
        case(script!("sql shop 'GRANT SELECT, DELETE ON ALL TABLES IN SCHEMA public TO reports'"), "postgres.revoke", reports(&["select"]),
            "REVOKE SELECT ON ALL TABLES", script!("! sql_as reports r shop 'SELECT count(*) FROM orders'"))
            .broken_by(script!("sql shop 'GRANT SELECT ON orders TO PUBLIC'"), script!("sql shop 'REVOKE SELECT ON orders FROM PUBLIC'")),
        case("", "postgres.dump", json!({"database": "shop", "path": "/var/backups/db/shop.dump"}), "which only root can read",
            "pg_restore --list /var/backups/db/shop.dump | grep orders && stat -c %U%a /var/backups/db/shop.dump | grep -x root600").always_runs(),
        case("cd /; runuser -u postgres -- pg_dump shop >/srv/shop.sql", "postgres.restore", json!({"path": "/srv/shop.sql", "database": "copy"}),
            "It reads /srv/shop.sql: text, ", script!("sql_as shop old copy 'SELECT count(*) FROM orders' | grep -x 1234")).always_runs(),
        case("", "postgres.drop_database", json!({"name": "shop"}), "Undo restores a dump", script!("! sql shop 'SELECT 1'"))
            .broken_by(script!("sql postgres 'CREATE DATABASE shop'"), script!("sql postgres 'DROP DATABASE shop'")),
    ] }
}

#[rustfmt::skip]
fn settings() -> Table {
    let setup = script!(r"apt-get -qq install cron locales nano vim-tiny &>/dev/null; become debian; new_authority corp; update-ca-certificates --fresh
        printf '# B\374ro\nMAILTO=ops\n 15  3 * * *\t/usr/bin/true nightly\n#0 0 * * * /usr/bin/true nightly\n@reboot /usr/bin/true boot\n' | crontab -");
    let snapshot = "crontab -l | od -c; crontab -u carol -l || true; locale -a; update-alternatives --query editor; dpkg-query -W
        files /etc/locale.gen /etc/default/locale /etc/ssl/certs /etc/ca-certificates.conf /usr/local/share/ca-certificates /opt/big";
    Table { setup, snapshot, cases: vec![
        case("", "cron.add", json!({"user": "carol", "schedule": "*/5 * * * *", "command": r"date +\%F"}), r"+*/5 * * * * date +\%F",
            "crontab -u carol -l | grep date").broken_by("crontab -u carol -r", r"echo '*/5 * * * * date +\%F' | crontab -u carol -"),
        case("", "cron.change", json!({"user": "root", "containing": "nightly", "schedule": "0 4 * * sun"}), "+0 4 * * sun /usr/bin/true nightly",
            "crontab -l | grep -a '^0 4 . . sun /usr/bin/true nightly'")
            .broken_by("crontab -l | sed s/sun/mon/ | crontab -", "crontab -l | sed s/mon/sun/ | crontab -"),
        case("", "cron.remove", json!({"user": "root", "containing": "true boot"}), "-@reboot /usr/bin/true boot", "! crontab -l | grep -a boot")
            .broken_by("(crontab -l; echo '@daily true boot') | crontab -", "crontab -l | sed '$d' | crontab -"),
        case("", "authority.trust", json!({"name": "corp", "path": "/srv/corp.pem"}), "CN=corp root", "openssl verify /srv/corp-server.pem")
            .broken_by("cd /usr/local/share/ca-certificates; mv corp.crt /root; update-ca-certificates --fresh; mv /root/corp.crt .", "update-ca-certificates"),
        case("", "authority.distrust", json!({"fingerprint": ISRG_ROOT}), "CN=ISRG Root X1",
            "! openssl verify /usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt")
            .broken_by("cp /usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt /etc/ssl/certs/4042bcee.0", "rm /etc/ssl/certs/4042bcee.0"),
        case("", "locale.generate", json!({"name": "de_DE@euro"}), "+de_DE@euro ISO-8859-15", "LC_ALL=de_DE@euro locale mon | grep Januar\\;")
            .broken_by("localedef --delete-from-archive de_DE@euro", "localedef -i de_DE@euro -f ISO-8859-15 de_DE@euro"),
        case("", "locale.set", json!({"name": "fr_FR.UTF-8"}), "+LANG=fr_FR.UTF-8", "su -l carol -c 'locale mon' | grep janvier")
            .broken_by("localedef --delete-from-archive fr_FR.utf8", "localedef -i fr_FR -f UTF-8 fr_FR.UTF-8"),
        case("", "alternative.set", json!({"name": "editor", "path": "/usr/bin/vim.tiny"}), "editor: /bin/nano → /usr/bin/vim.tiny",
            "editor --version | grep VIM").broken_by("ln -sf /bin/nano /usr/bin/editor", "ln -sf /etc/alternatives/editor /usr/bin/editor"),
        case(script!("publish downloads vendor 1.0 hello"), "package.install", json!({"files": ["/srv/downloads/vendor_1.0.deb"]}), "Install hello ",
            "dpkg -s vendor | grep 'ok installed' && hello").broken_by("dpkg --remove vendor", "dpkg --install /srv/downloads/vendor_1.0.deb"),
        case("head -c 20M /dev/urandom >/srv/big; echo old >/opt/big; chmod 640 /opt/big; setfattr -n user.note -v kept /opt/big",
            "file.copy", json!({"from": "/srv/big", "to": "/opt/big"}), "It replaces text, 4 B", "cmp /srv/big /opt/big")
            .broken_by("echo >>/opt/big", "truncate -s 20M /opt/big"),
    ] }
}
