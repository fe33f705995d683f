//! Tests that need a kernel and disks of their own. Booting is slow, so they take turns on one virtual machine.
//!
//! | Disks | Used by |
//! |---|---|
//! | vda to vdd | the case tables |
//! | vde, vdf | jobs 12 and 13 |
//! | vdg, vdh | the guards |

mod actions;
mod clients;
mod dry_run;
mod fedora;
mod hooks;
mod install;
mod jobs;
mod limits;
mod power;
mod proxy;
mod run;
mod selinux;

mod prelude {
    use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

    pub use serde_json::{Value, json};
    pub use sysknife_vm_tests::*;

    /// It is switched off when this process ends.
    pub fn vm() -> MutexGuard<'static, TestHost> {
        static VM: LazyLock<Mutex<TestHost>> = LazyLock::new(|| Mutex::new(TestHost::boot_vm()));
        VM.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The item of `list` whose `key` is `value`.
    #[track_caller]
    pub fn item<'l>(list: &'l Value, key: &str, value: &str) -> &'l Value {
        let found = list
            .as_array()
            .unwrap()
            .iter()
            .find(|item| item[key] == value);
        found.unwrap_or_else(|| panic!("no {key} is {value} in {list:#}"))
    }
}
