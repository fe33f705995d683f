//! The system, and the programs that the user has installed elsewhere.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sysknife_sandbox::confine::Place;

use super::{RUNTIME_FOLDER, View, Wishes};
use crate::environment::users_path;
use crate::{OWN_FOLDER, PROGRAM};

const SYSTEM: &str = "/usr /etc /opt /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store /snap /home/linuxbrew \
    /var/lib/dpkg /var/lib/rpm /var/lib/ca-certificates /var/cache/fontconfig /run/current-system";
/// Root reads only what anybody can, but a group can give a user more.
const SYSTEM_SECRETS: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /etc/pki/tls/private /etc/letsencrypt \
    /etc/wireguard /etc/kubernetes /etc/rancher /etc/krb5.keytab /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/NetworkManager";
const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", RUNTIME_FOLDER];
/// Each names a folder of tools, or certificates.
const READ_VARIABLES: &str = "JAVA_HOME GOROOT ANDROID_HOME DOTNET_ROOT SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS \
    REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO CARGO_HTTP_CAINFO PIP_CERT PLAYWRIGHT_BROWSERS_PATH TERMINFO";
/// One of these beside `bin` shows that the programs there need the rest of that folder.
const SIGNS_OF_A_TOOLCHAIN: [&str; 5] = [
    "pyvenv.cfg",
    "conda-meta",
    "lib/node_modules",
    "lib/rustlib",
    "pkg/tool",
];

impl View<'_> {
    pub(super) fn add_system(&mut self) {
        for folder in SYSTEM.split_ascii_whitespace().map(Path::new) {
            match folder.canonicalize() {
                Ok(real) if real != folder && self.is_visible(&real) => {
                    self.put(folder, Place::Link(real))
                }
                Ok(_) => drop(self.show(folder, |_| Place::System)),
                Err(_) => {}
            }
        }
        for folder in TEMPORARY {
            self.put(folder.as_ref(), Place::Temporary);
        }
        self.put(OWN_FOLDER.as_ref(), Place::Empty);
        self.layout
            .hidden
            .extend(SYSTEM_SECRETS.split_ascii_whitespace().map(PathBuf::from));

        // Every name goes to the supervisor, which looks it up only once a connection to it is allowed.
        let host = nix::unistd::gethostname().unwrap_or_default();
        let hosts = format!(
            "127.0.0.1 localhost {}\n::1 localhost ip6-localhost\n",
            host.display()
        );
        let services = fs::read_to_string("/etc/nsswitch.conf").unwrap_or_default();
        let others = services
            .lines()
            .filter(|line| !line.trim_start().starts_with("hosts:"));
        let services: String = others
            .chain(["hosts: files dns"])
            .flat_map(|line| [line, "\n"])
            .collect();
        for (file, text) in [
            ("hosts", hosts),
            ("nsswitch.conf", services),
            ("resolv.conf", "nameserver 127.0.0.1\n".into()),
        ] {
            self.layout
                .replaced
                .insert(Path::new("/etc").join(file), text);
        }
        if let Some(accounts) = with_own_account() {
            self.layout.replaced.insert("/etc/passwd".into(), accounts);
        }
    }

    /// Those on the `PATH`, the command itself, and sysknife, which the hooks name by its path.
    pub(super) fn add_programs(&mut self) -> io::Result<()> {
        let folders: Vec<_> = env::split_paths(&users_path())
            .filter(|folder| folder.is_absolute())
            .collect();
        for folder in &folders {
            let prefix = folder.parent().filter(|prefix| {
                SIGNS_OF_A_TOOLCHAIN
                    .iter()
                    .any(|sign| prefix.join(sign).exists())
            });
            self.show_unless_visible(prefix.unwrap_or(folder));
        }
        for path in READ_VARIABLES
            .split_ascii_whitespace()
            .filter_map(env::var_os)
        {
            self.show_unless_visible(path.as_ref());
        }

        let Wishes {
            program, grants, ..
        } = self.wishes;
        let command = if program.components().count() > 1 {
            Some(grants.cwd.join(program))
        } else {
            folders
                .iter()
                .map(|folder| folder.join(program))
                .find(|path| path.is_file())
        };
        // The command could have put a link in the project, to have its target shown to the next run.
        if let Some(command) = command.filter(|command| !grants.is_writable(command))
            && let Ok(real) = command.canonicalize()
        {
            let package = real
                .ancestors()
                .filter(|folder| folder.ends_with("node_modules"))
                .last();
            self.show_unless_visible(package.unwrap_or(&command));
        }

        let sysknife = env::current_exe()?;
        self.show_unless_visible(&sysknife);
        self.pin(&sysknife, Place::Pinned);
        self.put(PROGRAM.as_ref(), Place::Link(sysknife));
        Ok(())
    }

    fn show_unless_visible(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else {
            return;
        };
        // A folder such as the home or /tmp may be on the `PATH` too, and is no toolchain for that.
        let holds_more = self.layout.places.contains_key(&real)
            || self.home.starts_with(&real)
            || self.wishes.grants.project.starts_with(&real);
        let is_plain = real.is_dir() || real.is_file();
        if is_plain
            && !holds_more
            && !self.is_visible(&real)
            && !self.wishes.grants.is_writable(path)
        {
            self.show(path, |_| Place::Readable);
        }
    }
}

/// `/etc/passwd` with a line for a user who is only in a directory service, which cannot be asked from inside.
fn with_own_account() -> Option<String> {
    let accounts = fs::read_to_string("/etc/passwd").ok()?;
    let uid = fs::metadata("/proc/self").ok()?.uid();
    if accounts
        .lines()
        .any(|line| line.split(':').nth(2) == Some(&uid.to_string()))
    {
        return None;
    }
    let user = nix::unistd::User::from_uid(uid.into()).ok()??;
    Some(format!(
        "{accounts}{}:x:{uid}:{}::{}:{}\n",
        user.name,
        user.gid,
        user.dir.display(),
        user.shell.display()
    ))
}
