//! For the virtual machine that enforces SELinux.

use serde_json::json;

use super::{Table, case};

#[rustfmt::skip]
pub fn tables() -> Vec<Table> {
    let setup = "getenforce | grep Enforcing; mkdir -p '/srv/a shop/images'; touch '/srv/a shop/images/logo'; restorecon -RF /srv/a*";
    let snapshot = "getsebool httpd_can_network_connect; ls -RZ /srv/a*; cd /var/lib/selinux/default/active
        cat ports.local file_contexts.local 2>/dev/null | grep '^[/p]'; ! grep =1 booleans.local";
    vec![Table { setup, snapshot, cases: vec![
        case("", "selinux.set_boolean", json!({"name": "httpd_can_network_connect", "value": true}), "off → on",
            "getsebool httpd_can_network_connect | grep ' on' && grep connect=1 /var/lib/selinux/default/active/booleans.local")
            .broken_by("setsebool httpd_can_network_connect off", "setsebool httpd_can_network_connect on"),
        case("", "selinux.label_port", json!({"port": 8099, "type": "http_port_t"}), "port 8099/tcp",
            "grep 'tcp 8099 .*http_port_t' /var/lib/selinux/default/active/ports.local")
            .broken_by("semanage port -d -p tcp 8099", "semanage port -a -t http_port_t -p tcp 8099"),
        case("", "selinux.label_path", json!({"path": "/srv/a shop", "type": "httpd_sys_content_t"}), "→ httpd_sys_content_t",
            "ls -Z /srv/a*/images | grep httpd_sys_content_t")
            .broken_by("chcon -t tmp_t /srv/a*/images/logo", "restorecon -RF /srv/a*"),
    ] }]
}
