//! A booted, throwaway Debian host with sysknife installed.
//!
//! | User | Groups | Plays |
//! |---|---|---|
//! | alice | sysknife, sudo | the administrator whose agent asks |
//! | bob | sysknife, sysknife-approvers | a colleague who may approve, and needs no password since he runs no agent |
//! | carol | sysknife | a colleague who may not |
//! | mallory | none | an outsider |

mod shape;
mod vm;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub use self::shape::Shape;
use self::vm::Vm;
use crate::{Finished, Terminal};

/// alice's.
pub const PASSWORD: &str = "correct-horse";
pub(crate) const BOB_RUNS_NO_AGENT: &str = r#"approval.accounts_without_agents = ["bob"]"#;
const HERE: &str = env!("CARGO_MANIFEST_DIR");
const PATH: &str = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct TestHost {
    machine: Machine,
    pub shape: Shape,
}

enum Machine {
    Container { boot: Child, init: String },
    Virtual(Vm),
}

impl TestHost {
    pub fn boot() -> Self {
        Self::boot_with(&crate::programs())
    }

    pub fn boot_with(programs: &Path) -> Self {
        Self::boot_container(Shape::usual(), &built(programs)).installed()
    }

    pub fn boot_shaped(shape: Shape) -> Self {
        Self::boot_container(shape, &built(&crate::programs())).installed()
    }

    /// Without sysknife and without the checkout. `files` is at /mnt/files, and nobody is in sysknife's groups.
    pub fn boot_fresh(files: &Path) -> Self {
        let host = Self::boot_container(
            Shape::usual(),
            &[format!("--bind-ro={}:/mnt/files", files.display())],
        );
        host.add_people();
        host
    }

    /// With each `RealClient` on everyone's `PATH`.
    pub fn boot_with_clients() -> Self {
        let clients = Finished::of(&mut Command::new(format!("{HERE}/build-clients"))).succeeded();
        let mut options = built(&crate::programs());
        options.push(format!("--bind-ro={}:/opt/clients", clients.trim()));
        let host = Self::boot_container(Shape::usual(), &options).installed();
        host.sh("ln -s /opt/clients/node_modules/.bin/* /usr/local/bin");
        host
    }

    fn boot_container(shape: Shape, options: &[String]) -> Self {
        let mut boot = Command::new(format!("{HERE}/boot-host"))
            .arg(shape.root())
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let init = BufReader::new(boot.stdout.take().unwrap())
            .lines()
            .next()
            .expect("the host did not boot")
            .unwrap();
        Self {
            machine: Machine::Container { boot, init },
            shape,
        }
    }

    /// A virtual machine with a kernel of its own and eight empty disks of 1 GiB, /dev/vda to /dev/vdh. It is emulated,
    /// and so many times slower than a container.
    pub fn boot_vm() -> Self {
        Self::boot_virtual(false)
    }

    /// A virtual machine that enforces Debian's SELinux policy, and has nginx and Podman.
    pub fn boot_vm_with_selinux() -> Self {
        Self::boot_virtual(true)
    }

    fn boot_virtual(has_selinux: bool) -> Self {
        let host = Self {
            machine: Machine::Virtual(Vm::new(&crate::programs(), has_selinux)),
            shape: Shape::Debian,
        };
        host.power_on();
        host.sh("tar -xf /payload.tar -C /mnt");
        let host = host.installed();
        host.sh("sync");
        host
    }

    fn installed(self) -> Self {
        self.sh(
            "/mnt/programs/sysknife install; cp -r /mnt/source/vm-tests/guest /opt/guest; chmod -R a+rX /opt/guest",
        );
        self.add_people();
        self.admit_people();
        self
    }

    fn add_people(&self) {
        self.sh(&format!(
            "useradd -m -s /bin/bash -G {} alice; echo alice:{PASSWORD} | chpasswd
            for user in bob carol mallory; do useradd -m $user; done",
            self.shape.administrators()
        ));
    }

    /// Fills the groups that an installation has made.
    pub fn admit_people(&self) {
        self.sh(
            "gpasswd --members alice,bob,carol sysknife; gpasswd --members bob sysknife-approvers",
        );
        self.sh(&format!(
            "echo '{BOB_RUNS_NO_AGENT}' >/etc/sysknife/daemon.toml; systemctl try-restart sysknifed"
        ));
    }

    /// A program of this machine, for which loopback is the container's.
    pub fn in_its_network(&self, program: &str) -> Command {
        let Machine::Container { init, .. } = &self.machine else {
            panic!("only a container can do this")
        };
        let mut command = Command::new("nsenter");
        command.args(["--target", init, "--net", program]);
        command
    }

    /// Joins two containers by a cable of their own. Each end has an address, and the other's name.
    pub fn link(
        &self,
        (name, address): (&str, &str),
        other: &Self,
        (other_name, other_address): (&str, &str),
    ) {
        let Machine::Container { init, .. } = &other.machine else {
            panic!("only a container can do this")
        };
        let network = File::open(format!("/proc/{init}/ns/net")).unwrap();
        let add =
            format!("ip link add {other_name} type veth peer name {name} netns /proc/self/fd/0");
        Finished::of(self.command("root", &add).stdin(network)).succeeded();
        for (host, own, peer, peer_name) in [
            (self, address, other_address, other_name),
            (other, other_address, address, name),
        ] {
            host.sh(&format!(
                "ip address add {own} peer {peer} dev {peer_name}; ip link set {peer_name} up
                echo {peer} {peer_name} >>/etc/hosts"
            ));
        }
    }

    /// Shuts a virtual machine down in good order, and boots it again.
    pub fn reboot(&self) {
        // The connection may close before the command has ended.
        self.run_as("root", "systemctl reboot");
        self.vm().await_shutdown();
        self.power_on();
    }

    /// Stops a virtual machine at once, losing what it has not flushed to disk, and boots it again.
    pub fn power_cut(&self) {
        self.vm().cut_power();
        self.power_on();
    }

    fn power_on(&self) {
        self.vm().power_on();
        // A unit that failed is for the test to find.
        self.run_as("root", "systemctl is-system-running --wait");
    }

    fn vm(&self) -> &Vm {
        let Machine::Virtual(vm) = &self.machine else {
            panic!("only a virtual machine can do this")
        };
        vm
    }

    /// Runs `words` inside, as root.
    fn enter(&self, words: &[&str], on_terminal: bool) -> Command {
        match &self.machine {
            Machine::Container { init, .. } => {
                let mut command = Command::new("nsenter");
                command
                    .args(["--target", init, "--all"])
                    .args(words)
                    .env_clear()
                    .env("PATH", PATH);
                command
            }
            Machine::Virtual(vm) => vm.enter(words, on_terminal),
        }
    }

    /// A shell script, run as `user` with no terminal.
    pub fn command(&self, user: &str, script: &str) -> Command {
        let become_user = [
            "setsid",
            "--wait",
            "setpriv",
            "--reuid",
            user,
            "--regid",
            user,
            "--init-groups",
        ];
        self.enter(
            &[&become_user[..], &["bash", "-ec", script]].concat(),
            false,
        )
    }

    pub fn run_as(&self, user: &str, script: &str) -> Finished {
        Finished::of(&mut self.command(user, script))
    }

    /// As root; it must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run_as("root", script)
            .succeeded()
            .trim_end()
            .to_owned()
    }

    pub fn holds(&self, condition: &str) -> bool {
        self.run_as("root", condition).code == Some(0)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.holds(&format!("test -e {path} -o -L {path}"))
    }

    /// A real login of `user`, on a terminal.
    pub fn terminal(&self, user: &str, script: &str) -> Terminal {
        if matches!(&self.machine, Machine::Virtual(vm) if vm.has_selinux) {
            // Debian's policy does not let a terminal be handed to systemd.
            let script = format!("export NO_COLOR=1; {script}");
            return Terminal::run(self.enter(&["runuser", "--login", user, "-c", &script], true));
        }
        let login = [
            "systemd-run",
            "--quiet",
            "--pty",
            "--wait",
            "--collect",
            "--property=PAMName=login",
        ];
        let words = [
            &login[..],
            &["--setenv=NO_COLOR=1", "--uid", user, "bash", "-ec", script],
        ]
        .concat();
        Terminal::run(self.enter(&words, true))
    }
}

/// The options that show a container the checkout and the programs built from it.
fn built(programs: &Path) -> Vec<String> {
    vec![
        format!("--bind-ro={HERE}/..:/mnt/source"),
        format!("--bind-ro={}:/mnt/programs", programs.display()),
    ]
}

impl Drop for TestHost {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                self.run_as("root", "journalctl -q -n 25 -u 'sysknife*' -u polkit")
                    .stdout
            );
        }
        if let Machine::Container { boot, .. } = &mut self.machine {
            drop(boot.stdin.take());
            let _ = boot.wait();
        }
        if !std::thread::panicking() {
            crate::ratings::assert_all_listed();
        }
    }
}
