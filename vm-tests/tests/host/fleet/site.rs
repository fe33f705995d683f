//! A controller with Ansible, PostgreSQL and rsyslog, and a cable from it to each of three hosts. alice works on the
//! controller, and logs in to the hosts as alice; the approving key is enrolled as ann's.

use std::process::Command;
use std::thread;

use sysknife_vm_tests::installation::packages;
use tempfile::TempDir;

use crate::prelude::*;

pub const NAMES: [&str; 3] = ["web1", "web2", "web3"];
/// Of every role in the database. It has what a shell, a URL and a unit's environment file each treat specially.
const DATABASE_PASSWORD: &str = r#"p@ss "w\ord" $HOME #%41"#;

const DATABASE: &str = r#"
cd /srv/site
certificate() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$1 -keyout $1.key -out $1.pem "${@:2}"; }
echo 127.0.0.1 controller >>/etc/hosts
certificate authority
certificate stranger
certificate controller -CA authority.pem -CAkey authority.key -addext subjectAltName=DNS:controller -addext basicConstraints=CA:FALSE
chown postgres controller.key
pg_createcluster $(ls /usr/lib/postgresql) main --locale C.UTF-8 -o listen_addresses='*' -o ssl=on \
    -o ssl_cert_file=$PWD/controller.pem -o ssl_key_file=$PWD/controller.key -- --no-sync
printf 'local all postgres peer\nhostssl audit all all scram-sha-256\n' >$(echo /etc/postgresql/*/main/pg_hba.conf)
pg_ctlcluster $(ls /usr/lib/postgresql) main start
runuser -u postgres createdb audit
"#;

const KEYS: &str = r#"
for name in web1 web2 web3; do echo $name $(cat /etc/ssh/ssh_host_ed25519_key.pub); done >/etc/ssh/ssh_known_hosts
ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
runuser -u alice -- sh -ec 'for key in id_ed25519 id_approver; do mkdir -p ~/.ssh; ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/$key; done
    mkdir -p ~/.config/sysknife; echo "groups.web = [\"web1\", \"web2\", \"web3\"]" >~/.config/sysknife/hosts.toml'
cp ~alice/.ssh/id_approver.pub /srv/site/ann.pub
"#;

/// The example playbook, but for the database's name, and for web3, which gets bare programs.
const PLAYBOOK: &str = r#"
cd /srv/site
cp -r /mnt/files/ansible/* .
ln -s /mnt/files/1/*.deb sysknife.deb
sed -i -e s/db.example.org/controller/ -e '/sysknife_package:/d' playbook.yml
printf '%s sysknife_package=sysknife.deb\n' web1 web2 >inventory
echo web3 sysknife_programs=/usr/bin sysknife_approvers="'[\"bob\"]'" sysknife_auditors="'[\"carol\"]'" >>inventory
printf '[defaults]\ninventory=inventory\ninterpreter_python=/usr/bin/python3\n[connection]\npipelining=true\n' >ansible.cfg
"#;

pub struct Site {
    pub controller: TestHost,
    pub hosts: [TestHost; 3],
    _files: TempDir,
}

impl Site {
    /// The hosts do not have sysknife yet.
    pub fn boot() -> Self {
        let files = packages("deb", &["1"]);
        let packaging = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");
        let mut copy = Command::new("cp");
        Finished::of(
            copy.current_dir(packaging)
                .args(["-r", "ansible", "rsyslog"])
                .arg(files.path()),
        )
        .succeeded();
        let (controller, hosts) = thread::scope(|scope| {
            let hosts = NAMES.map(|_| scope.spawn(|| TestHost::boot_fresh(files.path())));
            let controller = TestHost::boot_fresh(files.path());
            controller.sh("mkdir -p /srv/site /etc/postgresql-common
                echo create_main_cluster = false >/etc/postgresql-common/createcluster.conf");
            install(
                &controller,
                "ansible-core postgresql rsyslog /mnt/files/1/*.deb",
            );
            (controller, hosts.map(|booting| booting.join().unwrap()))
        });
        let site = Self {
            controller,
            hosts,
            _files: files,
        };
        site.controller.sh(&[DATABASE, KEYS, PLAYBOOK].concat());
        site.add_roles();
        for (at, host) in site.hosts.iter().enumerate() {
            site.controller.link(
                ("controller", "10.9.0.1"),
                host,
                (NAMES[at], &format!("10.9.0.1{at}")),
            );
            for user in ["root", "alice"] {
                let key = site
                    .controller
                    .sh(&format!("cat ~{user}/.ssh/id_ed25519.pub"));
                host.run_as(
                    user,
                    &format!("cd ~{user}; mkdir -p .ssh; echo {key} >.ssh/authorized_keys"),
                )
                .succeeded();
            }
        }
        site
    }

    fn add_roles(&self) {
        self.sql(&self.controller.sh("sysknife audit schema"));
        for (role, kind) in NAMES
            .map(|name| (name, "shipper"))
            .into_iter()
            .chain([("ann", "auditor")])
        {
            self.sql(&format!(
                "create role {role} login password '{DATABASE_PASSWORD}' in role sysknife_{kind}"
            ));
        }
        let variables = json!({"database_password": DATABASE_PASSWORD});
        self.controller.sh(&format!(
            "cd /srv/site; mkdir group_vars; echo '{variables}' >group_vars/all.json"
        ));
    }

    pub fn ansible(&self, options: &str) -> Finished {
        let script = format!(
            "cd /srv/site; HOME=/root LC_ALL=C.UTF-8 ansible-playbook playbook.yml {options}"
        );
        self.controller.run_as("root", &script)
    }

    pub fn alice(&self, script: &str) -> Finished {
        self.controller.run_as("alice", script)
    }

    /// Proposes on every host, and starts one roll-out, which the caller sees to its end.
    pub fn rollout(&self, plan: &str) -> Terminal {
        self.alice(&format!("sysknife plan {plan} --host web"))
            .succeeded();
        let mut terminal = self
            .controller
            .terminal("alice", "sysknife approve --host web");
        terminal.type_the_word();
        terminal
    }

    /// As the database's administrator.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        let mut psql = self
            .controller
            .command("postgres", r#"cd /; psql audit -qAt -c "$SQL""#);
        Finished::of(psql.env("SQL", statement))
            .succeeded()
            .trim_end()
            .into()
    }

    /// On the controller, with `role`'s login to the database, over TLS, in `SYSKNIFE_DATABASE`.
    pub fn as_role(&self, role: &str, script: &str) -> Finished {
        let url =
            format!("postgresql://{role}@controller/audit?sslrootcert=/srv/site/authority.pem");
        let mut command = self
            .controller
            .command("carol", &format!("cd /srv/site; {script}"));
        command
            .env("SYSKNIFE_DATABASE", url)
            .env("PGPASSWORD", DATABASE_PASSWORD)
            .env("HOME", "/home/carol");
        Finished::of(&mut command)
    }

    pub fn database(&self, verb: &str) {
        self.controller.sh(&format!(
            "pg_ctlcluster $(ls /usr/lib/postgresql) main {verb}"
        ));
    }

    /// The auditor's verdict on the database: the exit code, and each host's status.
    #[track_caller]
    pub fn assert_verdict(&self, options: &str, code: i32, statuses: [&str; 3]) {
        let verified = self.as_role(
            "ann",
            &format!("sysknife audit verify --json --database --keys keys {options}"),
        );
        let found = verified.json();
        assert_eq!(column(&found["hosts"], "host"), NAMES, "{found:#}");
        assert_eq!(column(&found["hosts"], "status"), statuses, "{found:#}");
        assert_eq!(verified.code, Some(code), "{found:#}");
    }

    pub fn ship_all(&self) {
        for host in self.hosts.iter() {
            assert!(ships(host));
        }
    }
}

/// Runs the unit now, as its timer would. A run that is under way may have missed the latest rows, so it is ended.
pub fn ships(host: &TestHost) -> bool {
    host.holds("systemctl reset-failed; systemctl restart sysknife-ship")
}

pub fn install(host: &TestHost, packages: &str) {
    host.sh(&format!(
        "DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends {packages}"
    ));
}

/// One field of each object in a list.
#[track_caller]
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| item[field].as_str().unwrap_or_default())
        .collect()
}

/// Adds as many rows to the host's log.
pub fn add_rows(host: &TestHost, count: usize) {
    let mut agent = host.agent_of("root");
    for _ in 0..count {
        agent.read("file.read", json!({"path": "/etc/hostname"}));
    }
}
