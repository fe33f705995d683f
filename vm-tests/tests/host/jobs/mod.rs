//! An administrator's ordinary jobs, each as the calls that an agent would make: some reads, one plan, one approval.

mod accounts;
mod files;
mod network;
mod packages;
mod plumbing;
mod programs;
mod services;
mod software;
