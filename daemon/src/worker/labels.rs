//! Giving what a step has made the SELinux label that the policy has for its path.
//!
//! A new file gets its folder's label from the kernel, and a moved one keeps its old label. A confined service may be
//! allowed to use neither.

use std::path::Path;

use sysknife_base::Result;
use sysknife_catalogue::Program;

use super::Worker;
use crate::host::domain::has_selinux;

impl Worker<'_> {
    /// For a file, a folder or a link that is new at `path`.
    pub(super) fn label_new(&self, path: &str) -> Result<()> {
        // A way back brings its own label.
        if !has_selinux() || self.reversing || self.calls.is_empty() {
            return Ok(());
        }
        let folder = Path::new(path).parent().unwrap_or(Path::new("/"));
        // Whoever has labelled the folder by hand, as Podman does with a volume, means its new files too.
        if type_of(folder) == type_of(Path::new(path)) && self.is_labelled_by_hand(folder)? {
            return Ok(());
        }
        self.label_moved(path)
    }

    /// For what has been moved to `path`, with all that is in it. restorecon follows no link.
    pub(super) fn label_moved(&self, path: &str) -> Result<()> {
        if !has_selinux() {
            return Ok(());
        }
        self.run(&Program::Restorecon.with(["-R", "-F", "--", path]))
    }

    fn is_labelled_by_hand(&self, folder: &Path) -> Result<bool> {
        let check = Program::Restorecon
            .with(["-n", "-v", "--"])
            .arg(folder.display());
        // It says that it would relabel the folder, or that an administrator has chosen the label.
        let report = self.start(&check, "")?.stdout;
        Ok(report.contains("Would relabel") || report.contains("customized by admin"))
    }
}

/// A label is `user:role:type:level`. A new file has its folder's type, but the user of whoever made it.
fn type_of(path: &Path) -> Option<Vec<u8>> {
    let label = xattr::get(path, "security.selinux").ok()??;
    label.split(|byte| *byte == b':').nth(2).map(Vec::from)
}
