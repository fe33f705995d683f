//! The small root that the tour changes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{chroot, getgid, getuid};

const PROGRAMS: [&str; 2] = ["sysknife", "sysknifed"];

pub struct Scratch {
    /// `/` in a namespace.
    pub root: PathBuf,
    programs: PathBuf,
}

/// Ends the process when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Scratch {
    pub fn in_folder(folder: PathBuf) -> io::Result<Self> {
        Self {
            root: folder.canonicalize()?,
            programs: own_folder()?,
        }
        .furnished()
    }

    /// Makes this process root of a file system that only it and its children can see, and that ends with them.
    pub fn in_namespace() -> io::Result<Self> {
        // Opened first, because the new root is mounted over the folder that may hold them.
        let sources = PROGRAMS.map(|name| File::open(own_folder()?.join(name)));
        let uid = getuid();
        let gid = getgid();
        let root = std::env::temp_dir();
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("0 {uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("0 {gid} 1"))?;
        mount(
            None::<&str>,
            "/",
            None::<&str>,
            MsFlags::MS_REC | MsFlags::MS_PRIVATE,
            None::<&str>,
        )?;
        mount(
            Some("tmpfs"),
            &root,
            Some("tmpfs"),
            MsFlags::empty(),
            Some("mode=755"),
        )?;

        for name in ["usr", "lib", "lib64", "bin", "sbin", "nix", "proc", "dev"] {
            let outside = Path::new("/").join(name);
            let inside = root.join(name);
            if let Ok(target) = outside.read_link() {
                symlink(target, inside)?;
            } else if outside.exists() {
                fs::create_dir(&inside)?;
                mount(
                    Some(&outside),
                    &inside,
                    None::<&str>,
                    MsFlags::MS_BIND | MsFlags::MS_REC,
                    None::<&str>,
                )?;
            }
        }
        chroot(&root)?;
        std::env::set_current_dir("/")?;
        fs::create_dir("/opt")?;
        for (name, source) in PROGRAMS.into_iter().zip(sources) {
            io::copy(
                &mut source?,
                &mut File::options()
                    .write(true)
                    .create_new(true)
                    .mode(0o755)
                    .open(format!("/opt/{name}"))?,
            )?;
        }
        Self {
            root: "/".into(),
            programs: "/opt".into(),
        }
        .furnished()
    }

    fn furnished(self) -> io::Result<Self> {
        fs::create_dir_all(self.root.join("etc/shop"))?;
        let settings = toml::Table::from_iter(
            [
                ("socket", self.socket()),
                ("state_dir", self.root.join("state")),
            ]
            .map(|(key, path)| (key.into(), path.to_string_lossy().into_owned().into())),
        );
        for (path, content) in [
            ("daemon.toml", &*settings.to_string()),
            ("etc/passwd", "root:x:0:0::/:/bin/sh\n"),
            ("etc/group", "root:x:0:\n"),
            (
                "etc/shop/shop.conf",
                "listen = 8080\nworkers = 2\nlog = info\n",
            ),
        ] {
            fs::write(self.root.join(path), content)?;
        }
        Ok(self)
    }

    pub fn is_namespace(&self) -> bool {
        self.root == Path::new("/")
    }

    fn socket(&self) -> PathBuf {
        self.root.join("socket")
    }

    pub fn sysknife(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.programs.join("sysknife"));
        command
            .args(args)
            .env("SYSKNIFE_SOCKET", self.socket())
            .current_dir(&self.root);
        command
            .env("HOME", self.root.join("home"))
            .env_remove("XDG_STATE_HOME")
            .env_remove("XDG_CONFIG_HOME");
        command
    }

    pub fn start_daemon(&self) -> io::Result<Running> {
        let program = self.programs.join("sysknifed");
        let log = self.root.join("daemon.log");
        let mut command = Command::new(&program);
        command
            .arg("--config")
            .arg(self.root.join("daemon.toml"))
            .stdin(Stdio::null())
            .stderr(File::create(&log)?);
        let started = command
            .spawn()
            .map_err(|error| io::Error::other(format!("{}: {error}", program.display())));
        let mut daemon = Running(started?);
        while std::os::unix::net::UnixStream::connect(self.socket()).is_err() {
            if daemon.0.try_wait()?.is_some() {
                return Err(io::Error::other(fs::read_to_string(log)?));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(daemon)
    }
}

fn own_folder() -> io::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(""))
}
