//! Reading and writing ACLs through an open descriptor, so that no name is looked up again.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use sysknife_catalogue::Owner;
use sysknife_catalogue::tree::acl::{
    ACCESS_ATTRIBUTE, Acl, Acls, DEFAULT_ATTRIBUTE, StoredAcls, Subject,
};

use super::{by_descriptor, files};

/// Empty on a file system without ACLs.
pub fn stored(file: &File, is_folder: bool) -> StoredAcls {
    let read = |name| Acl::decode(&xattr::get_deref(by_descriptor(file), name).ok()??);
    StoredAcls {
        access: read(ACCESS_ATTRIBUTE),
        default: is_folder.then(|| read(DEFAULT_ATTRIBUTE)).flatten(),
    }
}

/// Sets both lists and reads them back. The kernel adjusts the mode, and stores no list that the mode can say.
pub fn store(file: &File, wanted: &Acls) -> io::Result<()> {
    let path = by_descriptor(file);
    let old = present(file)?;
    if old.access != wanted.access {
        xattr::set_deref(&path, ACCESS_ATTRIBUTE, &wanted.access.encode())?;
    }
    match &wanted.default {
        _ if old.default == wanted.default => {}
        Some(acl) => xattr::set_deref(&path, DEFAULT_ATTRIBUTE, &acl.encode())?,
        None => xattr::remove_deref(&path, DEFAULT_ATTRIBUTE)?,
    }
    if present(file)? != *wanted {
        return Err(io::Error::other("its file system does not store the ACL"));
    }
    Ok(())
}

pub fn describe(file: &File) -> io::Result<(Owner, Vec<String>)> {
    let found = file.metadata()?;
    let name = |subject| match subject {
        Subject::User(uid) => files::user_name(uid),
        Subject::Group(gid) => files::group_name(gid),
        _ => String::new(),
    };
    let owner = files::owner(found.uid(), found.gid());
    Ok((owner, present(file)?.entries(&name)))
}

fn present(file: &File) -> io::Result<Acls> {
    let found = file.metadata()?;
    Ok(stored(file, found.is_dir()).with_mode(found.mode()))
}
