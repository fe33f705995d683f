//! Hosts as people keep them: with other tools' rules, old faults, odd names and files in any form.

mod accounts;
mod files;
mod firewall;
mod network;
mod packages;
mod services;
mod system;
